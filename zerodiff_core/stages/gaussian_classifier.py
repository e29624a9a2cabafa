"""The classifier that uses the rows' spread: a Gaussian for each class."""

import torch
from torch import Tensor

from zerodiff_core.nets.gaussians import MOST_VALUES, ROWS_A_COLUMN, fit_gaussians, log_densities, moments
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.synthesis import TrainingSet

SHARPNESS = 6  # how much an unseen class prefers the seen ones that are nearest in their semantics
FLOOR = {True: 0.003, False: 0.02}  # of a typical class's variance, for full covariances and for diagonal ones
FEWEST_ROWS = 8  # for a variance of its own. That of fewer rows is noise, and leads to them


def fit_gaussian_classifier(training: TrainingSet, view: str, borrowing: float) -> Tensors:
    """A few classes cannot teach a generator how columns vary together, so an unseen class borrows that."""
    seen = training.stored_moments if training.stored_moments is not None else _seen_moments(training, view)
    full, width = seen.shape[1] > 2, seen.shape[2]
    distances = torch.cdist(training.a, training.a[: len(seen)]).double().square()
    shares = (-SHARPNESS * distances[len(seen) :] / distances[: len(seen)].mean().clamp_min(1e-12)).softmax(1)
    unseen = torch.tensordot(shares, seen, 1)
    if borrowing < 1 and len(unseen):
        rows, labels = training.unseen_rows(max(training.n_syn, 2 * ROWS_A_COLUMN * width) if full else training.n_syn)
        unseen = moments(rows[view], labels - len(seen), full).lerp(unseen, borrowing)
    variances = (seen[:, 1:].diagonal(0, 1, 2) if full else seen[:, 1]) - seen[:, 0].square()
    floor = FLOOR[full] * variances.quantile(0.5, dim=0) + 1e-6
    return fit_gaussians(torch.cat([seen, unseen]), floor) | {"moments": seen}


def gaussian_scores(gaussians: Tensors, x: Tensor) -> Tensor:
    """0 for the likeliest class. The logarithm keeps the others within reach of a penalty and of examples."""
    densities = log_densities(gaussians, x) / (2 * x.shape[1])
    return -(1 + densities.amax(1, keepdim=True) - densities).log()


def _seen_moments(training: TrainingSet, view: str) -> Tensor:
    x, labels = training.real[view], training.task.labels
    counts, width = labels.bincount(), x.shape[1]
    full = int(counts.min()) >= max(ROWS_A_COLUMN * width, FEWEST_ROWS) and len(training.a) * width**2 <= MOST_VALUES
    found = moments(x, labels, full)
    if not full:
        squares = found[:, 0].square()
        pooled = counts.double() @ (found[:, 1] - squares) / len(x)
        found[:, 1] = torch.where(counts[:, None] < FEWEST_ROWS, squares + pooled, found[:, 1])
    return found
