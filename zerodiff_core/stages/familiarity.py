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
MARGINS = 1.2, 1.2, 1  # on those limits


def fit_familiarity(x: Tensor, labels: Tensor) -> Tensors:
    mean, every = x.mean(0), len(x) // MOST_ROWS + 1
    x, labels = (x[::every] - mean).float(), labels[::every]
    whole = _directions(x)
    folds = [(x[labels % GROUPS != k], x[labels % GROUPS == k]) for k in range(GROUPS)]
    held_out = [_distances(_directions(rest), own) for rest, own in folds if len(own) and len(rest) > 1]
    own = _distances(whole, x)
    high = torch.maximum(*(each.quantile(1 - TAIL, dim=0) for each in (own, torch.cat(held_out or [own]))))
    return whole | {"mean": mean, "high": high * high.new_tensor(MARGINS), "low": own[:, 1].amin() / 2}


def is_unfamiliar(fitted: Tensors, x: Tensor) -> Tensor:
    """A row that is emptier than any real one, such as all blanks, is unfamiliar too."""
    distances = _distances(fitted, x)
    return (distances > fitted["high"]).any(1) | (distances[:, 1] < fitted["low"])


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
    """[rows, 3]: T² and Q, each over its mean on the training rows, and Q's share of the row's squared length."""
    z = (x - fitted["mean"]).float().mul_(fitted["scale"]).clamp_(-CLAMP, CLAMP)
    along, total = (z @ fitted["axes"]).square_(), z.norm(dim=1).square()
    q = total - along.sum(1)
    return torch.stack([along @ fitted["weights"], q / fitted["rest"], q / total.clamp_min(1e-12)], 1)
