"""Per-class mean accuracies, in percent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

# Penalties on the scores of seen classes, in a classifier's own unit. See stages/classifier.py.
PENALTIES = np.arange(-40, 201) / 200
NO_PENALTY = 40
CONFUSIONS = 10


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

    # These apply no penalty, for scores that have theirs.

    def scores(self) -> dict[str, float]:
        """Those that the rows can give: U and T1 take rows of unseen classes, and S rows of seen ones."""
        u, s, h = (float(each[NO_PENALTY]) for each in (self.u, self.s, self.h))
        new = self.labels >= self.seen
        if not new.any():
            return {"s": s}
        return {"t1": self.t1, "u": u} if new.all() else {"t1": self.t1, "u": u, "s": s, "h": h}

    def predictions(self) -> Indices:
        return np.where(self.margins < 0, self.best[1], self.best[0])

    def by_class(self) -> dict[str, list[float]]:
        """Of the classes that have rows."""
        classes, index, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        shares = 100 * np.bincount(index, self.predictions() == self.labels) / counts
        return {"seen": shares[classes < self.seen].tolist(), "unseen": shares[classes >= self.seen].tolist()}

    def t1_by_class(self) -> list[float]:
        new = self.labels >= self.seen
        _, index, counts = np.unique(self.labels[new], return_inverse=True, return_counts=True)
        return (100 * np.bincount(index, (self.best[1] == self.labels)[new]) / counts).tolist()

    def of_classes(self, names: Sequence[str]) -> dict[str, Any]:
        """JSON: each class's accuracy, and the worst confusions."""
        shares = [share for side in self.by_class().values() for share in side]
        found = zip(np.unique(self.labels).tolist(), shares, strict=True)
        return {
            "classes": [{"name": names[c], "seen": c < self.seen, "accuracy": share} for c, share in found],
            "confusions": [(names[a], names[b], share) for a, b, share in self.confusions(CONFUSIONS)],
        }

    def confusions(self, count: int) -> list[tuple[int, int, float]]:
        """A class, what it is taken for, and the share of its rows that are, for the largest shares."""
        pairs, counts = np.unique(np.stack([self.labels, self.predictions()]), axis=1, return_counts=True)
        shares = 100 * counts / np.bincount(self.labels)[pairs[0]] * (pairs[0] != pairs[1])
        worst = np.argsort(-shares, kind="stable")[:count]
        return [(int(pairs[0, i]), int(pairs[1, i]), float(shares[i])) for i in worst if shares[i]]

    @property
    def h(self) -> Array:
        return harmonic_mean(self.u, self.s)


def accuracy(scores: Iterable[NDArray[np.floating]], labels: Indices, seen: int) -> Accuracy:
    """Scores come in blocks of [rows, classes], with the `seen` classes first. Labels are column numbers."""
    return accuracy_of_best([best_classes(block, seen) for block in scores], labels, seen)


def accuracy_of_best(blocks: Sequence[tuple[Indices, Array]], labels: Indices, seen: int) -> Accuracy:
    best, of_rows = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
    new = labels >= seen
    worth = 100 * (np.where(new, best[1], best[0]) == labels) / divisors(labels, seen)
    # A row turns from its best seen class to its best unseen one when the penalty passes its margin. A tie stays
    # with the seen class, as in a model's answers.
    margins, turn = np.unique(of_rows, return_inverse=True)
    u, lost = (np.append(0, np.bincount(turn, worth * side).cumsum()) for side in (new, ~new))
    s = lost[-1] - lost
    turned = margins.searchsorted(PENALTIES)
    return Accuracy(float(u[-1]), float(np.trapezoid(s, u) / 100), u[turned], s[turned], labels, best, of_rows, seen)


def divisors(labels: Indices, seen: int) -> Indices:
    """Each row counts one over this in U or S, where all classes weigh the same."""
    counts = np.bincount(labels)
    return counts[labels] * np.where(labels >= seen, np.count_nonzero(counts[seen:]), np.count_nonzero(counts[:seen]))


def best_classes(scores: NDArray[np.floating], seen: int) -> tuple[Indices, Array]:
    """As `Accuracy` has them in `best` and `margins`."""
    if seen in (0, scores.shape[1]):  # the empty side gets a class that never wins
        return np.stack([scores.argmax(1)] * 2), np.full(len(scores), 1e9 if seen else -1e9)
    best = np.stack([scores[:, :seen].argmax(1), scores[:, seen:].argmax(1) + seen])
    top = scores[np.arange(len(scores)), best].astype(float)
    return best, top[0] - top[1]
