"""Scores after adaptation, always on rows that the model did not adapt on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zerodiff_core.adaptation import UNLABELLED, adapt
from zerodiff_core.data.copies import row_hashes
from zerodiff_core.data.dataset import Floats, Indices
from zerodiff_core.evaluation.metrics import NO_PENALTY, Accuracy, accuracy
from zerodiff_core.predictor import USUAL_TRUST, Predictor

TRUSTS = {"examples": (2, 1 / 2, 1 / 8, 1 / 32), "pool": (1 / 2, 1 / 8, 1 / 32, 0)}
NOISE = 0.5  # points of H by which another weight has to beat the usual one
MOST_ROWS = 4000  # of a fold that the weights are tried on
EXAMPLES = 1, 5  # a class, that they are tried with
POOL_SIZES, EXAMPLE_COUNTS = (0, 30, 100, 300, 1000, 3000), (0, 1, 3, 5, 10)


@dataclass(frozen=True)
class HeldOut:
    """A model's inputs, and their labels as places in its `class_names`."""

    x: Floats
    labels: Indices

    def halves(self) -> tuple[HeldOut, HeldOut]:
        """By each row's hash, which takes no label, and keeps copies together. Each half is in a random order."""
        hashes = row_hashes(self.x)
        order = hashes.argsort(kind="stable")
        middle = hashes[order].searchsorted(hashes[order[len(order) // 2]]) or len(order) // 2
        return self[order[:middle]], self[order[middle:]]

    def __getitem__(self, rows: Any) -> HeldOut:
        return HeldOut(self.x[rows], self.labels[rows])

    def accuracy(self, model: Predictor) -> Accuracy:
        """The model's penalty is in its scores, so read this at NO_PENALTY."""
        return accuracy((each.numpy() for each in model.score_blocks(self.x)), self.labels, model.seen)

    def h(self, model: Predictor) -> float:
        return float(self.accuracy(model).h[NO_PENALTY])

    def as_pool(self, model: Predictor) -> Predictor:
        return adapt(model, self.x, np.full(len(self.x), UNLABELLED)).model if len(self.x) else model

    def as_examples(self, model: Predictor, count: int) -> Predictor:
        """So many of each unseen class."""
        rows = [
            row for c in range(model.seen, len(model.class_names)) for row in np.flatnonzero(self.labels == c)[:count]
        ]
        return adapt(model, self.x[rows], self.labels[rows]).model if rows else model


def adapted_accuracy(model: Predictor, rows: HeldOut) -> Accuracy:
    """Each half is scored by the model that had the other half as its pool."""
    first, second = rows.halves()
    pairs = (first.as_pool(model), second), (second.as_pool(model), first)
    scores = (block.numpy() for adapted, half in pairs for block in adapted.score_blocks(half.x))
    return accuracy(scores, np.concatenate([second.labels, first.labels]), model.seen)


def trust_grid(model: Predictor, rows: HeldOut) -> list[list[float]]:
    """H with each of TRUSTS."""
    given, scored = (half[: MOST_ROWS // 2] for half in rows.halves())

    pools = given, given[(given.labels < model.seen) | (given.labels % 2 == 0)]  # real pools lack some classes

    def h(source: str, weight: float) -> float:
        trusting = replace(model, trust=USUAL_TRUST | {source: weight})
        if source == "pool":
            return float(np.mean([scored.h(pool.as_pool(trusting)) for pool in pools]))
        return float(np.mean([scored.h(given.as_examples(trusting, count)) for count in EXAMPLES]))

    return [[h(source, weight) for weight in weights] for source, weights in TRUSTS.items()]


def choose_trust(grids: Sequence[Any]) -> dict[str, float]:
    chosen = {}
    for (source, weights), h in zip(TRUSTS.items(), np.mean(grids, axis=0), strict=True):
        chosen[source] = weights[(h + NOISE * np.equal(weights, USUAL_TRUST[source])).argmax()]
    return chosen


def learning_curves(model: Predictor, rows: HeldOut) -> dict[str, Any]:
    """H on one half, against how much of the other half the model is given."""
    given, scored = rows.halves()
    sizes = [*(size for size in POOL_SIZES if size < len(given.x)), len(given.x)]
    most = np.bincount(given.labels)[model.seen :].max(initial=0)
    return {
        "pool": [[size, scored.h(given[:size].as_pool(model))] for size in sizes],
        "examples": [[count, scored.h(given.as_examples(model, count))] for count in EXAMPLE_COUNTS if count <= most],
    }
