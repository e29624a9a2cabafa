"""What examples and unlabelled rows teach a fitted model, with no training. See docs/adaptation.md."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zerodiff_core.adaptation.evidence import Evidence
from zerodiff_core.adaptation.pool import pool_weights
from zerodiff_core.adaptation.prototypes import Prototypes
from zerodiff_core.data.copies import row_hashes
from zerodiff_core.data.dataset import Floats, Indices
from zerodiff_core.predictor import Predictor

UNLABELLED = -1


@dataclass(frozen=True)
class Adapted:
    model: Predictor
    examples: Indices  # that were new to the model, for each class
    pool: NDArray[np.float32] | None  # how many of the pool's rows each class learnt from, if a pool was used
    known: int  # rows that the model had learnt from before
    unfamiliar: int  # rows of the pool that were left out


def adapt(model: Predictor, x: Floats, labels: Indices, hashes: NDArray[np.uint64] | None = None) -> Adapted:
    """Labels are places in `class_names`, or UNLABELLED for a row of the pool. `hashes` identify the rows."""
    hashes = row_hashes(x) if hashes is None else hashes
    order = np.lexsort((-labels, hashes))  # of a row's copies, one with a label comes first
    rows = order[np.unique(hashes[order], return_index=True)[1]]
    x, y, keys = x[rows], torch.from_numpy(labels[rows]), torch.from_numpy(hashes[rows].view(np.int64))
    evidence, classes = Evidence.of(model), len(model.class_names)
    is_example, is_new = y != UNLABELLED, evidence.is_new(keys, y)
    unfamiliar = model.unfamiliar(x) & ~is_example
    examples, pool = is_new & is_example, is_new & ~is_example & ~unfamiliar
    counts = int((~is_new).sum()), int(unfamiliar.sum())
    prototypes = Prototypes.of(model, x, torch.where(is_example, y, _guesses(model, x)))
    if prototypes is None:
        return Adapted(model, np.zeros(classes, np.int64), None, *counts)
    support = None
    if examples.any():
        unit = prototypes.unit_rows(model, x[examples.numpy()])
        evidence = evidence.with_examples(unit, y[examples], keys[examples], model.trust["examples"], prototypes.length)
        model = prototypes.shifted(model, evidence)
    if pool.any() and model.trust["pool"] and model.trained < classes:
        unit = prototypes.unit_rows(model, x := x[pool.numpy()])
        weights = pool_weights(model, prototypes, evidence, x, unit)
        support = weights.sum(0).numpy() / model.trust["pool"]
        model = prototypes.shifted(model, evidence.with_pool(unit, weights, keys[pool]))
    return Adapted(model, y[examples].bincount(minlength=classes).numpy(), support, *counts)


def refreshed(model: Predictor) -> Predictor:
    """After its classes have changed."""
    prototypes = Prototypes.of(model) if "evidence.sums" in model.state else None
    return prototypes.shifted(model, Evidence.of(model)) if prototypes else model


def _guesses(model: Predictor, x: Floats) -> Tensor:
    """Only a model with no training rows needs them, to find its centre."""
    return torch.zeros(len(x), dtype=torch.long) if model.trained else model.score_tensor(x).argmax(1)
