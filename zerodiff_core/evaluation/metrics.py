"""Per-class mean accuracies, in percent."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

# Penalties on the scores of seen classes, in a classifier's own unit. See stages/classifier.py.
PENALTIES = np.arange(-40, 201) / 200
NO_PENALTY = 40


def harmonic_mean(u: Array, s: Array) -> Array:
    return 2 * u * s / np.maximum(u + s, 1e-12)


@dataclass(frozen=True)
class Accuracy:
    t1: float
    ausuc: float
    u: Array  # at each of PENALTIES
    s: Array
    labels: Indices
    best: Indices  # [2, rows]: each row's best seen class, and its best unseen one
    margins: Array  # of the first over the second
    seen: int

    def predictions(self, penalty: float) -> Indices:
        return np.where(self.margins <= penalty, self.best[1], self.best[0])

    def by_class(self, penalty: float) -> dict[str, list[float]]:
        """Of the classes that have rows."""
        classes, index, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        shares = 100 * np.bincount(index, self.predictions(penalty) == self.labels) / counts
        return {"seen": shares[classes < self.seen].tolist(), "unseen": shares[classes >= self.seen].tolist()}

    def confusions(self, penalty: float, count: int) -> list[tuple[int, int, float]]:
        """A class, what it is taken for, and the share of its rows that are, for the largest shares."""
        pairs, counts = np.unique(np.stack([self.labels, self.predictions(penalty)]), axis=1, return_counts=True)
        shares = 100 * counts / np.bincount(self.labels)[pairs[0]] * (pairs[0] != pairs[1])
        worst = np.argsort(-shares, kind="stable")[:count]
        return [(int(pairs[0, i]), int(pairs[1, i]), float(shares[i])) for i in worst if shares[i]]

    @property
    def h(self) -> Array:
        return harmonic_mean(self.u, self.s)


def accuracy(scores: Iterable[NDArray[np.floating]], labels: Indices, seen: int) -> Accuracy:
    """Scores come in blocks of [rows, classes], with the `seen` classes first. Labels are column numbers."""
    blocks = [_best(block, seen) for block in scores]
    best, of_rows = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
    new = labels >= seen
    worth = 100 * (np.where(new, best[1], best[0]) == labels) / divisors(labels, seen)
    # A row turns from its best seen class to its best unseen one when the penalty reaches its margin.
    margins, turn = np.unique(of_rows, return_inverse=True)
    u, lost = (np.append(0, np.bincount(turn, worth * side).cumsum()) for side in (new, ~new))
    s = lost[-1] - lost
    turned = margins.searchsorted(PENALTIES, side="right")
    return Accuracy(float(u[-1]), float(np.trapezoid(s, u) / 100), u[turned], s[turned], labels, best, of_rows, seen)


def divisors(labels: Indices, seen: int) -> Indices:
    """Each row counts one over this in U or S, where all classes weigh the same."""
    counts = np.bincount(labels)
    return counts[labels] * np.where(labels >= seen, np.count_nonzero(counts[seen:]), np.count_nonzero(counts[:seen]))


def _best(scores: NDArray[np.floating], seen: int) -> tuple[Indices, Array]:
    best = np.stack([scores[:, :seen].argmax(1), scores[:, seen:].argmax(1) + seen])
    top = scores[np.arange(len(scores)), best].astype(float)
    return best, top[0] - top[1]
