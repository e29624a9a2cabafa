"""`zerodiff data import`: a data set from a table of samples or from images, and a table of classes."""

import hashlib
import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from zerodiff_core.data import image_labels, locate
from zerodiff_core.data.dataset import Dataset, Floats
from zerodiff_core.data.image_store import ImageStore, pack
from zerodiff_core.data.images import IMAGE_ENDINGS, ImageFiles, shown
from zerodiff_core.data.splits import without_leaks
from zerodiff_core.data.tables.cells import are_words
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.columns import Roles
from zerodiff_core.data.tables.formats import first_item, open_samples
from zerodiff_core.data.tables.formats.arrays import load_array, texts
from zerodiff_core.data.tables.joining import Rows, join
from zerodiff_core.data.tables.phrases import checked_prompt, spoken
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.data.xlsa import image_files, read_xlsa
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import matrix_within
from zerodiff_core.runtime.keys import digest

Imported = tuple[Dataset, list[str]]  # with notes for the user


@dataclass(frozen=True)
class ImportOptions:
    labels: Path | None = None  # a file with each sample's class
    roles: Roles = field(default_factory=Roles)
    text_model: str = ""
    prompt: str = ""


def from_table(features: Path, classes: str | Path, options: ImportOptions) -> Imported:
    faults: list[str] = []
    try:
        rows, notes = _rows(open_samples(features), options.labels, options.roles)
    except InputError as error:
        faults += error.args
    try:
        table = ClassTable(classes)
    except InputError as error:
        faults += error.args
    refuse(faults)
    data, _, more = join(rows, table, options.text_model, options.prompt)
    return data, more + notes


def from_images(root: Path, classes: str, folder: Path, options: ImportOptions) -> Imported:
    """`classes` is a table, or an xlsa17 folder. The images are copied into `folder`."""
    files = ImageFiles.at(root)
    if not (Path(classes).is_file() or Path(classes).suffix.lower() in (".csv", ".tsv", ".xlsx")):
        return _from_xlsa(files, root, classes, folder, checked_prompt(options.prompt, "images")), []
    table = ClassTable(classes)
    if options.labels:
        labels, splits = image_labels.by_table(files.names, options.labels, options.roles, root)
    else:
        labels, splits = image_labels.by_folders(files.names, table.index)
    kept = [i for i, label in enumerate(labels) if label]
    names, labels, splits = ([each[i] for i in kept] for each in (files.names, labels, splits))
    data, notes = _join_images(replace(files, names=names), labels, splits, table, folder, options)
    return data, notes + _unlabelled(len(files.names) - len(kept))


def from_memory(X: Any, y: Any, table: ClassTable, scratch: Path, options: ImportOptions) -> Imported:
    """X is a matrix, a data frame, or a list of images' paths or of texts. Images are copied into `scratch`."""
    labels, first = texts(y), first_item(X)
    if isinstance(first, os.PathLike) or (isinstance(first, str) and _is_image(first)):
        files = ImageFiles.listed(X)
        _check_lengths(len(files.names), len(labels))
        return _join_images(files, labels.to_pylist(), [""] * len(labels), table, scratch, options)
    samples = open_samples(X)
    numbers, cells, text = _whole(samples)
    _check_lengths(len(numbers), len(labels))

    def place(row: int, column: str) -> str:
        return f"y[{row}]" if column == "label" else f"X, row {row + 1}, column '{column}'"

    rows = Rows("X", numbers, labels, text.get("split"), place, _names(samples, cells), cells, faults=samples.faults)
    data, _, notes = join(rows, table, options.text_model, options.prompt)
    return data, notes


def _is_image(text: str) -> bool:
    return os.path.isfile(text) or (text.lower().endswith(IMAGE_ENDINGS) and " " not in text)  # noqa: PTH113


def _check_lengths(rows: int, labels: int) -> None:
    if rows != labels or not labels:
        raise InputError(f"X has {rows:,} rows, and y has {labels:,}")


def _unlabelled(count: int) -> list[str]:
    note = f"{count:,} samples have no class, and are left out. `zerodiff adapt` can improve a model with them."
    return [note] if count else []


def _join_images(
    files: ImageFiles, labels: list[str], splits: list[str], table: ClassTable, folder: Path, options: ImportOptions
) -> Imported:
    as_arrow = pa.array(labels, pa.string()), pa.array(splits, pa.string())
    rows = Rows("the images", np.empty((len(labels), 0), np.float32), *as_arrow, lambda i, _: files.names[i])
    try:
        prints, side = _inspected(files)
    except InputError as error:
        prints, rows.faults = [], list(error.args)
    data, order, notes = join(replace(rows, fingerprints=prints), table, options.text_model, options.prompt)
    ordered = replace(files, names=[files.names[i] for i in order])
    images = _stored_images(ordered, [prints[i] for i in order], side, folder)
    return without_leaks(replace(data, images=images)), notes


def _from_xlsa(files: ImageFiles, root: Path, classes: str, folder: Path, prompt: str) -> Dataset:
    data = read_xlsa(*locate(classes), with_features=False)
    names = image_labels.find_files(image_files(locate(classes)[0]), files.names, root)
    if len(names) != len(data.labels):
        raise InputError(f"{classes} has {len(names):,} `image_files`, and {len(data.labels):,} labels")
    files = replace(files, names=names)
    if are_words(data.class_names):
        data = replace(data, class_texts=tuple((prompt.replace("{}", spoken(name)),) for name in data.class_names))
    return without_leaks(replace(data, images=_stored_images(files, *_inspected(files), folder), prompt=prompt))


def _rows(samples: Samples, labels: Path | None, roles: Roles) -> tuple[Rows, list[str]]:
    if labels and labels.suffix.lower() == ".npy":
        labelled = Samples(labels, ["label"])
    else:
        labelled = open_samples(labels) if labels else samples
    roles.check(samples, labelled)
    for each in {samples, labelled}:
        each.assign(roles.entries)
    only_text = len(samples.features) == 1 and not samples.holds_numbers(samples.features[0])
    if "label" not in labelled.roles and (labels or not only_text):
        first = labelled.header if len(labelled.header) <= 4 else [*labelled.header[:4], "..."]
        has = f" (its header is {', '.join(first)})" if labelled.named else ""
        raise InputError(f"{labelled.path} has no column called label{has}: give --label-column or --labels")
    numbers, cells, text = _whole(samples)
    order: Sequence[int] = range(len(numbers))
    if labels:
        is_array = labels.suffix.lower() == ".npy"
        given = {"label": texts(load_array(labels).ravel())} if is_array else _whole(labelled, features=False)[2]
        order = _matched(samples, labelled, text, given, len(numbers))
        text |= {role: column.take(np.array(order)) for role, column in given.items()}
    row_numbers = cache(lambda table: table.row_numbers())

    def place(row: int, column: str) -> str:
        if column in cells:
            return f"{samples.path}, row {row_numbers(samples)[row]}, column '{column}'"
        return f"{labelled.path}, row {row_numbers(labelled)[order[row]]}, column '{column}'"

    faults = samples.faults + (labelled.faults if labels else [])
    entries = [each for each in roles.entries if key(each["name"]) in map(key, samples.header)]
    if "label" not in text:  # the encoder's own classifier needs no row
        [column], none = cells.values(), pa.array([], pa.string())
        rows = Rows(str(samples.path), numbers[:0], none, None, place, (), {"text": column}, entries, faults=faults)
        return rows, _unlabelled(len(numbers))
    columns = _names(samples, cells)
    return Rows(
        str(samples.path), numbers, text["label"], text.get("split"), place, columns, cells, entries, faults=faults
    ), []


def _matched(samples: Samples, labelled: Samples, text: Any, given: Any, count: int) -> Sequence[int]:
    """For each sample, its row among the labels: by id where both have ids, and otherwise by position."""
    if len(given["label"]) != count:
        raise InputError(f"{labelled.path} has {len(given['label']):,} labels, and {samples.path} has {count:,} rows")
    if "id" in text and "id" not in given and labelled.features:
        raise InputError(
            f"{samples.path} has ids, and {labelled.path} has no column called id. Call one so, "
            "or keep only `label` if the rows are in the same order"
        )
    if "id" not in text or "id" not in given or text["id"] == given["id"]:
        return range(count)
    at, ids = {name: row for row, name in enumerate(given["id"].to_pylist())}, text["id"].to_pylist()
    if len(at) != count or at.keys() != set(ids):
        raise InputError(f"{labelled.path} and {samples.path} do not have the same ids, once each")
    return [at[name] for name in ids]


def _whole(samples: Samples, features: bool = True) -> tuple[Floats, dict[str, pa.Array], dict[str, pa.Array]]:
    """Its numbers, its other columns of features by name, and its columns with a role."""
    columns = samples.features if features else []
    others = [i for i in columns if not samples.holds_numbers(i)]
    samples.roles |= {f"column {i}": i for i in others}
    blocks, count, parts = [], 0, defaultdict(list)
    for block in samples.blocks([i for i in columns if i not in others]):
        count += len(block.x)
        matrix_within(samples.path, count, len(columns))
        blocks.append(block.x)
        for role, cells in block.text.items():
            parts[role].append(cells)
    text = {role: pa.concat_arrays(each) for role, each in parts.items()}
    return np.concatenate(blocks), {samples.header[i]: text.pop(f"column {i}") for i in others}, text


def _names(samples: Samples, others: dict[str, pa.Array]) -> list[str]:
    """Of the columns of numbers."""
    return [samples.header[i] for i in samples.features if samples.header[i] not in others] if samples.named else []


def _inspected(files: ImageFiles) -> tuple[list[bytes], int]:
    """Each file's hash, and the median short side. Every file is decoded, so that none fails in training."""
    blocks = files.map(lambda content: (hashlib.sha1(content).digest(), min(shown(content).size)))
    found = [each for block in blocks for each in block]
    return [each for each, _ in found], statistics.median_low([side for _, side in found] or [0])


def _stored_images(files: ImageFiles, prints: Sequence[bytes], side: int, folder: Path) -> ImageStore:
    return ImageStore(folder, pack(folder, map(files.read, files.names)), side, digest([each.hex() for each in prints]))
