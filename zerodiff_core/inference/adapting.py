"""`zerodiff adapt`: a sample of a stream of any length goes to `adaptation`, and the user hears what came of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from zerodiff_core.adaptation import UNLABELLED, Adapted, adapt
from zerodiff_core.data.dataset import Floats, Indices
from zerodiff_core.errors import some
from zerodiff_core.inference.inputs import Batch
from zerodiff_core.predictor import Predictor

MOST_EXAMPLES = 1000  # of a class. A mean of more is hardly surer
POOL_VALUES = 8_000_000  # scores or features of the pool, which bounds time and memory
POOL_ROWS = 2000, 40_000  # that this is kept between
TO_LABEL = 10
FEW_ROWS = 3


@dataclass(frozen=True)
class Rows:
    x: Floats
    labels: Indices
    hashes: NDArray[np.uint64]
    ids: NDArray[np.object_]

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> Rows:
        return Rows(*(each[rows] for each in vars(self).values()))


def adapt_on(model: Predictor, batches: Iterable[tuple[Batch, Indices]]) -> tuple[Predictor, list[str]]:
    """The new model, and notes for the user."""
    rows, count = _sample(model, batches)
    adapted = adapt(model, rows.x, rows.labels, rows.hashes)
    pool = rows[rows.labels == UNLABELLED]
    notes = [f"Read {count[1]:,} examples and {count[0]:,} unlabelled rows."]
    if len(rows.x) < sum(count):
        notes.append(f"{len(rows.x):,} distinct rows stand for them all.")
    notes += _what_counted(adapted, len(pool.x))
    if len(pool.x):
        before, after = (torch.cat(list(each.score_blocks(pool.x))) for each in (model, adapted.model))
        notes += _what_moved(model.class_names, before.argmax(1).numpy(), after.argmax(1).numpy())
        notes += _worth_labelling(after[familiar := ~model.unfamiliar(pool.x)], pool.ids[familiar.numpy()])
    return adapted.model, notes


def _sample(model: Predictor, batches: Iterable[tuple[Batch, Indices]]) -> tuple[Rows, tuple[int, int]]:
    """The rows with the smallest hashes, of each class and of the pool, and the counts of unlabelled and labelled rows.

    The same rows give the same sample in any order, so adapting on them again finds nothing new.
    """
    pool = int(np.clip(POOL_VALUES // max(len(model.class_names), model.width), *POOL_ROWS))
    sizes = np.array([*[MOST_EXAMPLES] * len(model.class_names), pool])  # UNLABELLED is the last
    limits = np.full(len(sizes), np.iinfo(np.uint64).max)
    parts: list[Rows] = []
    done = labelled = 0
    for batch, labels in batches:
        hashes = batch.hashes
        at = np.flatnonzero(hashes <= limits[labels])
        ids = [f"sample {done + row + 1}" for row in at] if batch.ids is None else batch.ids.take(at).to_pylist()
        parts.append(Rows(batch.x[at], labels[at], hashes[at], np.array(ids, object)))
        done, labelled = done + len(labels), labelled + int((labels != UNLABELLED).sum())
        if sum(len(each.x) for each in parts[1:]) > max(pool, len(parts[0].x)):
            parts = [_smallest(parts, sizes, limits)]
    return _smallest(parts, sizes, limits), (done - labelled, labelled)


def _smallest(parts: Sequence[Rows], sizes: Indices, limits: NDArray[np.uint64]) -> Rows:
    """It lowers the `limits` of the labels that have their fill."""
    rows = Rows(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))
    order = np.lexsort((rows.hashes, rows.labels))
    labels, hashes = rows.labels[order], rows.hashes[order]
    distinct = np.append(True, (labels[1:] != labels[:-1]) | (hashes[1:] != hashes[:-1]))
    order, labels, hashes = order[distinct], labels[distinct], hashes[distinct]
    rank = np.arange(len(labels)) - labels.searchsorted(labels)
    last = rank == sizes[labels] - 1
    limits[labels[last]] = hashes[last]
    return rows[order[rank < sizes[labels]]]


def _what_counted(adapted: Adapted, pool: int) -> Iterator[str]:
    model, names = adapted.model, adapted.model.class_names
    if adapted.known:
        yield f"The model had already learnt from {adapted.known:,} of them, which do not count again."
    if adapted.unfamiliar:
        yield f"{adapted.unfamiliar:,} rows are unlike every class, and were left out."
    if adapted.examples.any():
        yield f"Learnt from examples: {_largest(names, adapted.examples)}."
    if adapted.pool is None:
        if pool and not model.trust["pool"]:
            yield "Unlabelled rows did not help in this model's validation, so they were not used."
    else:
        present = adapted.pool >= FEW_ROWS
        if present.any():
            yield f"Learnt from unlabelled rows: {_largest(names, adapted.pool * present)}."
        if absent := [names[c] for c in range(model.trained, len(names)) if not present[c]]:
            yield f"These seem absent from the unlabelled rows, or rare: {some(absent, 10)}."
    if not model.trained and "shift.bias" not in model.state:
        yield "Nothing was learnt: a model with no training rows first needs samples of two or more classes."


def _largest(names: Sequence[str], counts: NDArray[np.number]) -> str:
    return some([f"{names[c]} ({counts[c]:,.0f})" for c in np.argsort(-counts, kind="stable") if counts[c] >= 0.5], 10)


def _what_moved(names: Sequence[str], before: Indices, after: Indices) -> Iterator[str]:
    changed = before != after
    yield f"{changed.sum():,} of {len(before):,} unlabelled rows get another answer."
    pairs, counts = np.unique(np.stack([before, after])[:, changed], axis=1, return_counts=True)
    for at in np.argsort(-counts, kind="stable")[:3]:
        yield f"  {counts[at]:,} from {names[pairs[0, at]]} to {names[pairs[1, at]]}"


def _worth_labelling(scores: torch.Tensor, ids: NDArray[np.object_]) -> Iterator[str]:
    """The row that is least sure, of each of the classes that have the least sure ones."""
    if len(scores) and scores.shape[1] > 1:
        top = scores.topk(2, dim=1)
        order = (top.values[:, 0] - top.values[:, 1]).argsort(stable=True).numpy()
        first = np.sort(np.unique(top.indices[order, 0].numpy(), return_index=True)[1])
        yield f"Most worth labelling next: {', '.join(ids[order[first[:TO_LABEL]]])}."
