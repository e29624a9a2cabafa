"""Measures each column in a unit that the training rows give it, so that the unit it came in does not matter."""

import torch
from torch import Tensor

SKEWED = 1  # the median skewness above which a root helps
MANY = 200  # columns that tell classes apart, from which on a table may be a network's output
TREND = 0.3  # the correlation that marks it as one. ResNets, DINOv2 and SigLIP show 0.4 to 0.8
ALIKE = 3  # even then, a column counts as at most this much larger or smaller than the median one
TINY = 1e-30


def zero_to_one(x: Tensor) -> tuple[Tensor, Tensor, bool]:
    """The origin and unit that put each column in 0..1 with its long tail upwards, and whether most tails are long."""
    low, high = x.amin(0), x.amax(0)
    span = torch.where(high > low, high - low, torch.inf)
    centred = (x - low).div_(span)
    centred -= centred.mean(0)
    squares = centred.square()
    skewness = centred.mul_(squares).mean(0) / squares.mean(0).pow(1.5).clamp_min(TINY)
    mirrored = skewness < -0.01  # with a margin, so that rounding cannot turn a symmetric column round
    skewed = skewness[high > low].abs().median() > SKEWED
    return torch.where(mirrored, high, low), torch.where(mirrored, -span, span), bool(skewed)


def column_weights(residual: Tensor, means: Tensor, counts: Tensor, span: Tensor) -> Tensor:
    """A factor for each column, from centred class means, the rows' residuals, and the columns' spans as they came.

    It is larger the less a column varies within classes, and the more of its variance lies between them.
    """
    squares = residual.square()
    within, between = squares.sum(0), counts.to(means) @ means.square()
    total = (within + between).clamp_min(TINY)
    # The size of a deviation where there is one. The standard deviation would magnify a column that is mostly 0.
    spread = (squares.square_().sum(0) / within.clamp_min(TINY)).sqrt()
    spread = spread.maximum((total / len(residual)).sqrt() / 10)
    f_ratio = (between * (len(residual) - len(means))) / (within * (len(means) - 1)).clamp_min(TINY)
    telling = f_ratio > 2
    if not _from_a_network((total.sqrt() * span)[telling], f_ratio[telling]):
        return (between / total).sqrt() / spread
    size = (spread * span / (spread * span)[telling].median()).clamp(1 / ALIKE, ALIKE).to(spread)
    return torch.where(span.isfinite(), size / spread, 0)


def _from_a_network(sizes: Tensor, f_ratio: Tensor) -> bool:
    """A network's many columns share one unit, and the larger ones tell classes apart better.

    Their sizes then hold what few rows cannot teach, and are kept. Columns in arbitrary units show no such trend.
    """
    if len(sizes) < MANY:
        return False
    return bool(torch.stack([sizes.log(), f_ratio.log()]).corrcoef()[0, 1] > TREND)
