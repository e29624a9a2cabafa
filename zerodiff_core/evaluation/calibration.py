"""Probabilities are a softmax of scores over a temperature, which is fitted on the folds' held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.evaluation.metrics import Array, Indices, divisors

TEMPERATURES = np.geomspace(0.005, 1, 41)


class Sample(NamedTuple):
    scores: NDArray[np.floating]  # [rows, classes], before the penalty
    labels: Indices
    seen: int
    t1: float  # of all the fold's rows


def sample_rows(labels: Indices, seen: int, classes: int) -> Indices:
    """Few enough to keep for every checkpoint and option, and drawn as H weighs them: by side, and then by class."""
    weights = 1 / divisors(labels, seen)
    count = min(max(100_000 // classes, 50), 500)
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())


def fit_temperatures(samples: Sequence[Sample], penalty: float) -> dict[str, float]:
    """For a choice among all classes, and among the unseen ones only."""
    losses = {"all": np.zeros(len(TEMPERATURES)), "unseen": np.zeros(len(TEMPERATURES))}
    for scores, labels, seen, _ in samples:
        new, penalties = labels >= seen, np.float32(penalty) * (np.arange(scores.shape[1]) < seen)
        losses["all"] += _losses(scores - penalties, labels)
        losses["unseen"] += _losses(scores[new, seen:], labels[new] - seen)
    if all(each.scores.shape[1] - each.seen == 1 for each in samples):  # one class is no choice
        losses["unseen"] = losses["all"]
    return {among: float(TEMPERATURES[loss.argmin()]) for among, loss in losses.items()}


def _losses(scores: NDArray[np.floating], labels: Indices) -> Array:
    """The log loss of the claim that the best class is right, at each temperature. That is the figure users read."""
    right, gaps = scores.argmax(1) == labels, scores - scores.max(1, keepdims=True)
    claims = np.stack([1 / np.exp(gaps / np.float32(each)).sum(1) for each in TEMPERATURES]).astype(float)
    # Platt's smoothing, without which folds with no mistake would give certainty.
    target = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    return -(target * np.log(claims) + (1 - target) * np.log1p(1e-9 - claims)).sum(1)
