"""Whether two methods differ: a paired bootstrap over classes and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from zerodiff_core.evaluation.metrics import Array, harmonic_mean

DRAWS = 2000
SIDES = "unseen", "seen"
FEWEST_SEEDS = 3  # with fewer, their spread is unknown
ByClass = Mapping[str, Sequence[float]]  # one seed's accuracy on each "seen" and each "unseen" class


@dataclass(frozen=True)
class Difference:
    """In points of H or T1, with a 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int

    @property
    def clear(self) -> bool:
        return self.seeds >= FEWEST_SEEDS and (self.low > 0 or self.high < 0)


def difference(
    first: Mapping[int, ByClass], second: Mapping[int, ByClass], sides: Sequence[str] = SIDES
) -> Difference | None:
    """`first` less `second`, on the seeds that both have. A draw takes the same seeds and classes for both.

    Two `sides` give H, and one gives its own mean.
    """
    seeds = sorted(first.keys() & second.keys())
    if not seeds:
        return None
    accuracies = [np.array([[method[seed][side] for seed in seeds] for method in (first, second)]) for side in sides]
    *of_classes, of_seeds = _weights(*(each.shape[2] for each in accuracies), len(seeds))
    means = [each @ weights.T for each, weights in zip(accuracies, of_classes, strict=True)]
    h = harmonic_mean(*means) if len(sides) > 1 else means[0]
    gaps = ((h[0] - h[1]) * of_seeds.T).sum(0)  # h is [method, seed, draw]
    low, high = np.percentile(gaps[1:], [2.5, 97.5])
    return Difference(float(gaps[0]), float(low), float(high), len(seeds))


def h_range(seeds: Mapping[int, ByClass]) -> Difference | None:
    """H itself, with an interval that also covers the choice of classes."""
    return difference(seeds, {seed: {side: [0] * len(each[side]) for side in SIDES} for seed, each in seeds.items()})


@lru_cache(maxsize=4)
def _weights(*counts: int) -> list[Array]:
    """For each count, a row for each draw, after one that is the sample itself. One fewer unbiases the variance."""
    rng, found = np.random.default_rng(0), []
    for count in counts:
        even, size = np.full(count, 1 / count), max(1, count - 1)
        found.append(np.vstack([even, rng.multinomial(size, even, DRAWS) / size]))
    return found
