"""A mean over seeds, with its 95% interval."""

import statistics
from collections.abc import Sequence

from scipy.special import stdtrit


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The margin is half the width of Student's 95% interval, and 0 for one value."""
    count = len(values)
    margin = stdtrit(count - 1, 0.975) * statistics.stdev(values) / count**0.5 if count > 1 else 0
    return statistics.fmean(values), margin


def interval(values: Sequence[float], decimals: int = 1) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:z.{decimals}f} ±{margin:.{decimals}f}" if len(values) > 1 else f"{mean:z.{decimals}f}"
