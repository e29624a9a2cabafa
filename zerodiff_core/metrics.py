"""Per-class mean accuracies, in percent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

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
    rows: tuple[NDArray[np.int64], NDArray[np.bool_], Array, int]  # labels, right on their own side, margins, seen

    def by_class(self, penalty: float) -> dict[str, list[float]]:
        """Of the classes that have rows."""
        labels, right, margins, seen = self.rows
        classes, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
        shares = 100 * np.bincount(index, right & ((margins <= penalty) == (labels >= seen))) / counts
        return {"seen": shares[classes < seen].tolist(), "unseen": shares[classes >= seen].tolist()}

    @property
    def h(self) -> Array:
        return harmonic_mean(self.u, self.s)


def accuracy(scores: NDArray[np.floating], labels: NDArray[np.int64], seen: int) -> Accuracy:
    """Scores are [rows, classes], with the `seen` classes first. Labels are column numbers."""
    of_seen, of_unseen = scores[:, :seen], scores[:, seen:]
    new = labels >= seen
    right = np.where(new, of_unseen.argmax(1) + seen, of_seen.argmax(1)) == labels
    counts = np.bincount(labels)
    classes = np.where(new, np.count_nonzero(counts[seen:]), np.count_nonzero(counts[:seen]))
    worth = 100 * right / (counts[labels] * classes)
    # A row turns from its best seen class to its best unseen one when the penalty reaches its margin.
    of_rows = of_seen.max(1).astype(float) - of_unseen.max(1)
    margins, turn = np.unique(of_rows, return_inverse=True)
    u, lost = (np.append(0, np.bincount(turn, worth * side).cumsum()) for side in (new, ~new))
    s = lost[-1] - lost
    turned = margins.searchsorted(PENALTIES, side="right")
    return Accuracy(float(u[-1]), float(np.trapezoid(s, u) / 100), u[turned], s[turned], (labels, right, of_rows, seen))
