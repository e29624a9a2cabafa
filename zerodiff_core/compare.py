"""Whether two methods differ: a paired bootstrap over classes and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zerodiff_core.metrics import Array, harmonic_mean

DRAWS = 2000
FEWEST_SEEDS = 3  # with fewer, their spread is unknown
ByClass = Mapping[str, Sequence[float]]  # one seed's accuracy on each "seen" and each "unseen" class


@dataclass(frozen=True)
class Difference:
    """In points of H, with a 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int

    @property
    def clear(self) -> bool:
        return self.seeds >= FEWEST_SEEDS and (self.low > 0 or self.high < 0)


def difference(first: Mapping[int, ByClass], second: Mapping[int, ByClass]) -> Difference | None:
    """`first` less `second`, on the seeds that both have. A draw takes the same seeds and classes for both."""
    seeds = sorted(first.keys() & second.keys())
    if not seeds:
        return None
    rng = np.random.default_rng(0)

    def weights(count: int) -> Array:
        """A row for each draw, after one that is the sample itself. Drawing one fewer unbiases the variance."""
        even, size = np.full(count, 1 / count), max(1, count - 1)
        return np.vstack([even, rng.multinomial(size, even, DRAWS) / size])

    sides = []
    for side in ("unseen", "seen"):
        accuracies = np.array([[method[seed][side] for seed in seeds] for method in (first, second)])
        sides.append(accuracies @ weights(accuracies.shape[2]).T)  # [method, seed, draw]
    h = harmonic_mean(*sides)
    gaps = ((h[0] - h[1]) * weights(len(seeds)).T).sum(0)
    low, high = np.percentile(gaps[1:], [2.5, 97.5])
    return Difference(float(gaps[0]), float(low), float(high), len(seeds))
