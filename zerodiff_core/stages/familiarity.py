"""Tells rows that are unlike every class, by the two statistics of PCA process monitoring.

T² is a row's distance along the training rows' main directions, and Q its distance from their span. A new class lies
further out than the known ones, so the limits come from classes that are held out in turn.
"""

import torch
from torch import Tensor

from zerodiff_core.runtime.tensors import Tensors

MOST_ROWS = 2048
RANK = 32
ROWS_A_DIRECTION = 8  # at least, lest a direction lead to a row
CLAMP = 6  # deviations. A new class may light up a feature that is almost always 0
GROUPS = 4
TAIL = 0.02  # the share of held-out rows beyond each upper limit
MARGIN = 1.1  # on those limits, and a wider one below the smallest values


def fit_familiarity(x: Tensor, labels: Tensor) -> Tensors:
    mean, every = x.mean(0), len(x) // MOST_ROWS + 1
    x, labels = (x[::every] - mean).float(), labels[::every]
    whole = _directions(x)
    folds = [(x[labels % GROUPS != k], x[labels % GROUPS == k]) for k in range(GROUPS)]
    held_out = [_distances(_directions(rest), own) for rest, own in folds if len(own) and len(rest) > 1]
    high = torch.cat(held_out or [_distances(whole, x)]).quantile(1 - TAIL, dim=0)
    low = _distances(whole, x).sum(1).amin() / 4
    return whole | {"mean": mean, "high": MARGIN * high, "low": low}


def is_unfamiliar(fitted: Tensors, x: Tensor) -> Tensor:
    distances = _distances(fitted, x)
    return (distances > fitted["high"]).any(1) | (distances.sum(1) < fitted["low"])


def _directions(x: Tensor) -> Tensors:
    mean, deviation = x.mean(0), x.std(0)
    scale = torch.where(deviation > 0, 1 / deviation, 0)
    z = ((x - mean) * scale).clamp_(-CLAMP, CLAMP) / len(x) ** 0.5
    rank = max(1, min(RANK, int((deviation > 0).sum()) // 2, len(x) // ROWS_A_DIRECTION))
    _, spread, axes = torch.svd_lowrank(z, min(rank + 8, *z.shape))
    rest = (z.square().sum() - spread[:rank].square().sum()).clamp_min(1e-3)
    weights = 1 / (rank * spread[:rank].square().clamp_min(1e-3))
    return {"mean": mean, "scale": scale, "axes": axes[:, :rank], "weights": weights, "rest": rest}


def _distances(fitted: Tensors, x: Tensor) -> Tensor:
    """[rows, 2]: T² and Q, each over its mean on the training rows."""
    z = (x - fitted["mean"]).float().mul_(fitted["scale"]).clamp_(-CLAMP, CLAMP)
    along = (z @ fitted["axes"]).square_()
    return torch.stack([along @ fitted["weights"], (z.norm(dim=1).square() - along.sum(1)) / fitted["rest"]], 1)
