"""Joins samples to classes by name, into a data set that the order of rows does not change."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zerodiff_core.data.copies import row_hashes
from zerodiff_core.data.dataset import Dataset, Floats, Indices
from zerodiff_core.data.splits import without_leaks
from zerodiff_core.data.tables import reading, semantics
from zerodiff_core.data.tables.attributes import describe, infer_attributes
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.phrases import checked_prompt, default_text_model, has_words, phrases
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError, refuse, some
from zerodiff_core.limits import matrix_within

IS_TEST = {"train": False, "trainval": False, "val": False, "valid": False, "validation": False, "test": True}
STEPS = 10_000  # float32 serves where it has this many values within each column's range
SHOWN = 3  # faults of a column
Mask = NDArray[np.bool_]


@dataclass
class Rows:
    source: str
    numbers: Floats  # NaN where a cell is blank
    labels: pa.Array
    splits: pa.Array | None
    place: Callable[[int, str], str]  # of a row's cell in a column
    columns: Sequence[str] = ()  # of the numbers
    cells: dict[str, pa.Array] = field(default_factory=dict)  # the other columns of features
    entries: list[reading.Column] = field(default_factory=list)  # of the columns that the user gave a role
    fingerprints: Sequence[bytes] | None = None  # of images
    faults: list[str] = field(default_factory=list)


def join(rows: Rows, table: ClassTable, text_model: str = "", prompt: str = "") -> tuple[Dataset, Indices, list[str]]:
    """The data set, the order in which it has the rows, and notes for the user."""
    faults = list(rows.faults)
    labels = _looked_up(rows, "label", rows.labels, table.index.find, lambda name: _no_class(name, table), faults)
    test = _test_rows(rows, faults)
    features, entries, texts = _read_columns(rows, test, faults)
    takes = "images" if rows.fingerprints is not None else "texts" if texts is not None else "features"
    prompt, seen = checked_prompt(prompt, takes), np.unique(labels[~test])
    text_model = text_model or default_text_model(table, takes, texts or ())
    attributes = infer_attributes(table, text_model)
    named = takes != "features" and has_words(table, attributes)
    if not faults:
        faults = _design_faults(rows, features, len(seen), named, takes) + _suspects(rows, entries, labels)
    described = semantics.encode(table, attributes, prompt, faults)
    if not named and (described[seen] == described[seen[0]]).all():
        refuse([f"{table.sheet.path} describes all seen classes alike"])
    notes = [f"Column {line}." for line in reading.describe(rows.columns, entries)] + _fill_blanks(features, ~test)
    prints = rows.fingerprints or [hashlib.sha1(text.encode()).digest() for text in texts or ()] or row_hashes(features)
    order = np.lexsort((np.array(prints)[: len(labels)], _remoteness(features, ~test), test, labels))
    labels, test = labels[order], test[order]
    known = np.isin(labels, seen)
    data = Dataset(
        "data",
        "att",
        _narrowed(features)[order],
        labels,
        described,
        tuple(table.names),
        trainval=np.flatnonzero(~test),
        test_seen=np.flatnonzero(test & known),
        test_unseen=np.flatnonzero(test & ~known),
        columns=tuple(rows.columns),
        attributes=attributes,
        reading=entries,
        class_texts=phrases(table, attributes, prompt) if named else (),
        prompt=prompt,
        sampleless=tuple(np.setdiff1d(np.arange(len(described)), labels).tolist()),
    )
    if texts is not None:
        data = replace(data, texts=tuple(texts[i] for i in order), text_model=text_model)
    unseen = [table.names[c] for c in data.unseen]
    notes += [f"Classes: read {describe(attributes)}.", f"Unseen: {some(unseen, 20) or 'none'}."]
    notes += semantics.unknown_values(table, attributes) + semantics.look_alikes(table.names, described)
    if len(seen):
        notes += semantics.unlearnable(table, attributes, seen.tolist())
    return without_leaks(data), order, notes


def _looked_up(
    rows: Rows,
    column: str,
    cells: pa.Array,
    find: Callable[[str], int | None],
    fault: Callable[[str], str],
    faults: list[str],
) -> Indices:
    coded = cells.dictionary_encode()
    names, index = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    found = [find(name) for name in names]
    missing = [at for at, each in enumerate(found) if each is None]
    for at in missing[:100]:
        first, *rest = np.flatnonzero(index == at).tolist()
        others = f" (and {len(rest):,} more rows)" if rest else ""
        faults.append(f"{rows.place(first, column)}{others}: {fault(names[at])}")
    if len(missing) > 100:
        faults.append(f"{rows.source}: {len(missing) - 100:,} more values of '{column}' like those")
    return np.array([-1 if each is None else each for each in found], np.int64)[index]


def _read_columns(rows: Rows, test: Mask, faults: list[str]) -> tuple[Floats, list[reading.Column], list[str] | None]:
    """All features, how each column was read, and the samples' texts if there are any."""
    parts, entries, texts = [rows.numbers], [], None
    alone = len(rows.cells) == 1 and not rows.numbers.shape[1]
    for name, column in rows.cells.items():
        try:
            entry = reading.infer_column(name, column if test.all() else column.filter(pa.array(~test)), alone)
        except InputError as error:
            faults.append(f"{rows.source}, {error}")
            continue
        entries.append(entry)
        if entry["kind"] == "text":
            texts = column.to_pylist()
        elif entry["kind"] in reading.FEATURES:
            found, bad = reading.features(entry, column)
            faults += [f"{rows.place(row, name)}: {text}" for row, text in bad[:SHOWN]]
            parts.append(found)
    matrix_within(rows.source, len(test), sum(part.shape[1] for part in parts))
    return np.hstack(parts) if len(parts) > 1 else rows.numbers, entries + rows.entries, texts


def _fill_blanks(x: Floats, train: Mask) -> list[str]:
    """In place, with each column's mean over the training rows."""
    columns = np.flatnonzero(np.isnan(x.sum(0))).tolist()
    for i in columns:
        blank = np.isnan(x[:, i])
        values = x[train & ~blank, i]
        x[blank, i] = values.mean() if len(values) else 0
    return ["Blank cells have the mean of their column's training rows."] if columns else []


def _narrowed(x: Floats) -> Floats:
    """In float32, unless that blurs a column that varies little for its size, as a timestamp does."""
    low, high = x.min(0, initial=np.inf), x.max(0, initial=-np.inf)
    step = np.spacing(np.maximum(-low, high).clip(0).astype(np.float32))
    blurred = (high > low) & (step > high / STEPS - low / STEPS)
    return x if blurred.any() else x.astype(np.float32, copy=False)


def _remoteness(x: Floats, train: Mask) -> NDArray[np.float64]:
    """A number to sort rows by that no column's unit changes. Splits follow the order, so they do not change either."""
    weights = np.array(np.random.default_rng(0).uniform(1, 2, x.shape[1]))  # unequal, so that discrete rows do not tie
    total = np.zeros(len(x))
    for start in range(0, x.shape[1] if train.any() else 0, 64):
        columns: NDArray[np.float64] = x[:, start : start + 64].astype(np.float64)
        fitted = columns if train.all() else columns[train]
        variance = np.where(np.ptp(fitted, axis=0) > 0, fitted.var(0), np.inf)
        columns -= fitted.mean(0)
        total += np.square(columns, out=columns) @ (weights[start : start + 64] / variance)
    return total


def _test_rows(rows: Rows, faults: list[str]) -> Mask:
    """Where only the test rows are marked, the others train. Otherwise an empty cell could hide a test row."""
    if rows.splits is None:
        return np.zeros(len(rows.labels), bool)
    only_test_marked = set(map(key, rows.splits.unique().to_pylist())) <= {"", "test"}
    meanings = IS_TEST | {"": False} if only_test_marked else IS_TEST

    def fault(cell: str) -> str:
        return f"'{cell}' is not train or test" if cell else "it says neither train nor test, as other rows do"

    return _looked_up(rows, "split", rows.splits, lambda cell: meanings.get(key(cell)), fault, faults) > 0


def _no_class(name: str, table: ClassTable) -> str:
    return f"'{name}' is not in {table.sheet.path}{table.index.hint(name)}" if name else "the sample has no class"


def _design_faults(rows: Rows, features: Floats, seen: int, named: bool, takes: str) -> list[str]:
    """With names that its encoder can read, a model needs no training row."""
    if seen < 2 and not named:
        return [f"{rows.source} has training rows of {seen} class, and two classes are the fewest to learn from"]
    if takes == "features" and not features.shape[1]:
        return [f"{rows.source} has no columns of features"]
    if takes == "features" and (features == features[0]).all():
        return [f"{rows.source}: all its rows are the same"]
    return []


def _suspects(rows: Rows, entries: Sequence[reading.Column], labels: Indices) -> list[str]:
    """Columns that number the rows or name the classes. They would score well in validation, and then be of no use."""
    x, faults, classes = rows.numbers, [], len(np.unique(labels))
    if classes < 4 or len(x) < 2 * classes:  # too few to tell from chance
        return []
    whole_numbers = np.flatnonzero((x[:1000] % 1 == 0).all(0)).tolist() if rows.columns else []
    columns = {rows.columns[i]: x[:, i] for i in whole_numbers}
    for name in (each["name"] for each in entries if each["kind"] == "category"):
        columns[name] = rows.cells[name].dictionary_encode().indices.to_numpy()
    for name, column in columns.items():
        values = np.unique(column)
        counting = len(set(np.diff(values))) == 1 or (np.diff(column) > 0).all()
        numbering = counting or re.search(r"(\b|_)(id|index|number|nr)$", key(name))
        if len(values) == len(x) and numbering:
            faults.append(f"{rows.source}, column '{name}': it numbers the rows. Name it in --id-column or --ignore")
        elif len(values) == classes == len(np.unique(values.searchsorted(column) + classes * labels)):
            faults.append(f"{rows.source}, column '{name}': it numbers the classes. Name it in --ignore")
    return faults
