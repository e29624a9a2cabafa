"""Blurs the training rows that a model would give away, before anything is fitted on them.

A model keeps class means, directions of spread, and perhaps each column's bounds. A mean shows a row where its class
has hardly any other, and the rest show a row that lies far out. Distances here are in within-class deviations, as a
root mean square over the columns.
"""

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.runtime.keys import derive_seed
from zerodiff_core.stages.feature_space import class_means

BLUR = 0.8  # how far such a row is moved
NEAR, FAR = 0.5, 3  # from its class's mean
FEW = 3  # rows in a class
ROUNDING = 1e-11  # a smaller variance of values in 0..1 is none
SECRET_BITS = 256


def blur_exposed(x: Tensor, labels: Tensor) -> Tensor:
    """The other rows stay as they are."""
    low, high = x.amin(0), x.amax(0)
    varies, counts = high > low, labels.bincount()
    span = torch.where(varies, high - low, 1)
    squares, variance, lone = _spread((x - low).div_(span), labels)
    distance = (squares.sum(1) / varies.sum()).sqrt()
    shown = lone.clone()  # the classes whose mean shows a row
    shown[labels[(distance < NEAR) & (counts[labels] <= FEW)]] = True
    exposed = shown[labels] | (distance > FAR)
    if not exposed.any():
        return x

    # The rows of such a class take one step together, or their mean would average the noise away.
    own = len(counts) + torch.arange(len(x), device=x.device)
    movers, index = torch.where(shown[labels], labels, own)[exposed].unique(return_inverse=True)
    rng = _secret_stream(squares if lone.all() else squares[~lone[labels]])
    noise = torch.from_numpy(rng.normal(size=(len(movers), x.shape[1]))).to(x) * varies
    noise *= BLUR * (varies.sum() / noise.square().sum(1, keepdim=True)).sqrt()
    step = noise[index] * variance.sqrt() * span
    # Where a step would leave the column's range, it goes the other way: a column that is never negative stays so.
    rows, blurred = x[exposed], x.clone()
    inside = (rows + step >= low) & (rows + step <= high)
    blurred[exposed] = torch.where(inside, rows + step, rows - step).clamp(low, high)
    return blurred


def _spread(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's squared deviation over its column's variance, that variance, and the classes of one distinct row."""
    squares = class_means(x, labels)[labels].sub_(x).square_()
    lone = class_means(squares.mean(1, keepdim=True), labels)[:, 0] < ROUNDING
    if lone.all():  # the spread between classes is all that there is to go by
        squares = (x - x.mean(0)).square_()
        variance = squares.mean(0) / 4
    else:
        variance = squares.sum(0) / (labels.bincount()[~lone] - 1).sum()
    return squares.div_(variance.clamp_min(ROUNDING)), variance, lone


def _secret_stream(squares: Tensor) -> np.random.Generator:
    """Seeded by which of some cells lie far from their mean. That takes the rows to know, and no unit changes it."""
    cells = squares.flatten()[:: max(1, squares.numel() // SECRET_BITS)]
    return np.random.default_rng(derive_seed((cells > 0.45).cpu().numpy()))
