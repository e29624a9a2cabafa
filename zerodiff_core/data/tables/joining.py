"""Joins samples to classes by name, into a data set that the order of rows does not change."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset, Floats, Indices
from zerodiff_core.data.splits import without_leaks
from zerodiff_core.data.tables.attributes import (
    TEXT_MODEL,
    describe,
    encode,
    infer_attributes,
    look_alikes,
    unlearnable,
)
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import refuse, some

IS_TEST = {"train": False, "trainval": False, "val": False, "valid": False, "validation": False, "test": True}
STEPS = 10_000  # float32 serves where it has this many values within each column's range


@dataclass
class Rows:
    source: str
    features: Floats  # with no columns for images
    labels: Sequence[str]
    splits: Sequence[str]  # or none
    place: Callable[[int, str], str]  # of a row's cell in a column
    columns: Sequence[str] = ()
    fingerprints: Sequence[bytes] = ()  # of images
    faults: list[str] = field(default_factory=list)


def join(rows: Rows, table: ClassTable, text_model: str = TEXT_MODEL) -> tuple[Dataset, Indices, list[str]]:
    """The data set, the order in which it has the rows, and notes for the user."""
    faults = list(rows.faults)
    labels = _looked_up(rows, "label", rows.labels, table.index.find, lambda name: _no_class(name, table), faults)
    test = _test_rows(rows, faults)
    seen = np.unique(labels[~test])
    if not faults:
        faults = _design_faults(rows, table, labels, test) + _suspects(rows, labels)
    attributes = infer_attributes(table, text_model)
    semantics = encode(table, attributes, faults)
    if (semantics[seen] == semantics[seen[0]]).all():
        refuse([f"{table.sheet.path} describes all seen classes alike"])
    features = _narrowed(rows.features)
    prints = rows.fingerprints or [hashlib.sha1((row + 0).tobytes()).digest() for row in features]
    order = np.lexsort((np.array(prints), _remoteness(rows.features, ~test), test, labels))
    labels, test = labels[order], test[order]
    known = np.isin(labels, seen)
    data = Dataset(
        "data",
        "att",
        features[order],
        labels,
        semantics,
        tuple(table.names),
        trainval=np.flatnonzero(~test),
        test_seen=np.flatnonzero(test & known),
        test_unseen=np.flatnonzero(test & ~known),
        columns=tuple(rows.columns),
        attributes=attributes,
        sampleless=tuple(np.setdiff1d(np.arange(len(semantics)), labels).tolist()),
    )
    unseen = [table.names[c] for c in data.unseen]
    notes = [f"Read {describe(attributes)}.", f"Unseen: {some(unseen, 20)}."]
    notes += look_alikes(table.names, semantics) + unlearnable(table, attributes, seen.tolist())
    return without_leaks(data), order, notes


def _narrowed(x: Floats) -> Floats:
    """In float32, unless that blurs a column that varies little for its size, as a timestamp does."""
    low, high = x.min(0), x.max(0)
    step = np.spacing(np.maximum(-low, high).astype(np.float32))
    blurred = (high > low) & (step > high / STEPS - low / STEPS)
    return x if blurred.any() else x.astype(np.float32, copy=False)


def _remoteness(x: Floats, train: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A number to sort rows by that no column's unit changes. Splits follow the order, so they do not change either."""
    weights = np.random.default_rng(0).uniform(1, 2, x.shape[1])  # unequal, so that discrete rows do not tie
    total = np.zeros(len(x))
    for start in range(0, x.shape[1], 64):
        columns = x[:, start : start + 64].astype(np.float64)
        fitted = columns[train]
        deviation = np.where(np.ptp(fitted, axis=0) > 0, fitted.std(0), np.inf)
        total += np.square((columns - fitted.mean(0)) / deviation) @ weights[start : start + 64]
    return total


def _test_rows(rows: Rows, faults: list[str]) -> NDArray[np.bool_]:
    """Where only the test rows are marked, the others train. Otherwise an empty cell could hide a test row."""
    splits = rows.splits or [""] * len(rows.labels)
    only_test_marked = set(map(key, set(splits))) <= {"", "test"}
    meanings = IS_TEST | {"": False} if only_test_marked else IS_TEST

    def fault(cell: str) -> str:
        return f"'{cell}' is not train or test" if cell else "it says neither train nor test, as other rows do"

    return _looked_up(rows, "split", splits, lambda cell: meanings.get(key(cell)), fault, faults) > 0


def _looked_up(
    rows: Rows,
    column: str,
    cells: Sequence[str],
    find: Callable[[str], int | None],
    fault: Callable[[str], str],
    faults: list[str],
) -> Indices:
    names, first, index, counts = np.unique(
        np.array(cells, object), return_index=True, return_inverse=True, return_counts=True
    )
    found = [find(name) for name in names]
    missing = [at for at in first.argsort() if found[at] is None]
    for at in missing[:100]:
        others = f" (and {counts[at] - 1:,} more rows)" if counts[at] > 1 else ""
        faults.append(f"{rows.place(int(first[at]), column)}{others}: {fault(names[at])}")
    if len(missing) > 100:
        faults.append(f"{rows.source}: {len(missing) - 100:,} more values of '{column}' like those")
    return np.array([-1 if each is None else each for each in found], np.int64)[index]


def _no_class(name: str, table: ClassTable) -> str:
    return f"'{name}' is not in {table.sheet.path}{table.index.hint(name)}" if name else "the sample has no class"


def _design_faults(rows: Rows, table: ClassTable, labels: Indices, test: NDArray[np.bool_]) -> list[str]:
    seen = np.unique(labels[~test])
    if len(seen) == len(table.names):
        return [f"every class in {table.sheet.path} has training samples: add a row for each class that has none"]
    if not len(seen):
        return [f"{rows.source} has no training rows"]
    if test.any() and len(set(np.isin(labels[test], seen).tolist())) < 2:
        return [
            f"{rows.source}: test rows must include classes with training rows and classes without. "
            "With none marked test, accuracy is estimated from held-out classes"
        ]
    if rows.features.size and (rows.features == rows.features[0]).all():
        return [f"{rows.source}: all its rows are the same"]
    return []


def _suspects(rows: Rows, labels: Indices) -> list[str]:
    """Columns that number the rows or the classes. They would score well in validation, and then be of no use."""
    x, faults, classes = rows.features, [], len(np.unique(labels))
    if not rows.columns or classes < 4 or len(x) < 2 * classes:  # too few to tell from chance
        return []
    whole_numbers = (x[:1000] % 1 == 0).all(0)
    for i in np.flatnonzero(whole_numbers).tolist():
        name, values = rows.columns[i], np.unique(x[:, i])
        counting = len(set(np.diff(values))) == 1 or (np.diff(x[:, i]) > 0).all()
        numbering = counting or re.search(r"(\b|_)(id|index|number|nr)$", key(name))
        if len(values) == len(x) and numbering:
            faults.append(f"{rows.source}, column '{name}': it numbers the rows. Remove it, or call it id")
        elif len(values) == classes == np.unique(np.stack([x[:, i], labels]), axis=1).shape[1]:
            faults.append(f"{rows.source}, column '{name}': it numbers the classes. Remove it")
    return faults
