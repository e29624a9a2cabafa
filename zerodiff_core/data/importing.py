"""`zerodiff data import`: a data set from a table of features or from images, and a table of classes."""

import hashlib
import itertools
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from zerodiff_core.data import locate
from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.image_store import ImageStore, pack
from zerodiff_core.data.images import ImageFiles, shown
from zerodiff_core.data.splits import without_leaks
from zerodiff_core.data.tables.attributes import TEXT_MODEL
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.formats import open_samples
from zerodiff_core.data.tables.formats.arrays import load_array, texts
from zerodiff_core.data.tables.joining import Rows, join
from zerodiff_core.data.tables.phrases import PROMPTS, phrases
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.data.tables.sheet import as_text, key
from zerodiff_core.data.xlsa import image_files, read_xlsa
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import matrix_within
from zerodiff_core.runtime.keys import digest

Imported = tuple[Dataset, list[str]]  # with notes for the user
SPLIT_WORD = re.compile(r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))((?i:train|val|test))")  # as in seg_test or imagesTest


def from_table(features: Path, labels: Path | None, classes: str | Path, text_model: str = TEXT_MODEL) -> Imported:
    faults: list[str] = []
    try:
        rows = _rows(features, labels)
    except InputError as error:
        faults += error.args
    try:
        table = ClassTable(classes)
    except InputError as error:
        faults += error.args
    refuse(faults)
    data, _, notes = join(rows, table, text_model)
    return data, notes


def from_images(root: Path, classes: str, folder: Path, text_model: str = TEXT_MODEL) -> Imported:
    """`classes` is a table, or an xlsa17 folder. The images are copied into `folder`."""
    files = ImageFiles.at(root)
    if Path(classes).is_file() or Path(classes).suffix.lower() in (".csv", ".tsv", ".xlsx"):
        table = ClassTable(classes)
        labels, splits = _places(files.names, table)
        return join_images(files, labels, splits, table, folder, text_model)
    data = read_xlsa(*locate(classes), with_features=False)
    names = _found(image_files(locate(classes)[0]), files.names, root)
    if len(names) != len(data.labels):
        raise InputError(f"{classes} has {len(names):,} `image_files`, and {len(data.labels):,} labels")
    files = replace(files, names=names)
    return without_leaks(replace(data, images=_stored_images(files, *_inspected(files), folder))), []


def from_memory(X: Any, y: Any, classes: Any, scratch: Path, text_model: str = "", prompt: str = "") -> Imported:
    """X is an array, a data frame, or a list of images' paths or of texts. Images are copied into `scratch`."""
    table, labels, text_model = ClassTable(classes), list(map(as_text, np.ravel(y).tolist())), text_model or TEXT_MODEL
    if len(X) != len(labels) or not labels:
        raise InputError(f"X has {len(X):,} rows, and y has {len(labels):,}")
    rows = Rows("X", np.empty((len(X), 0), np.float32), labels, [], lambda row, column: f"{column} {row}")
    if not hasattr(X, "columns") and isinstance(next(iter(X)), str | os.PathLike):
        if os.path.isfile(next(iter(X))):  # noqa: PTH113
            return join_images(ImageFiles.listed(X), labels, [], table, scratch, text_model, prompt)
        data, order, notes = join(rows, table, text_model)
        texts, prompt = tuple(X[i] for i in order), prompt or PROMPTS["texts"]
        return replace(
            data, texts=texts, text_model=text_model, prompt=prompt, class_texts=phrases(table, prompt)
        ), notes
    if hasattr(X, "columns"):
        samples = Samples(Path("X"), list(map(str, X.columns)))
        rows.splits = list(map(as_text, X.iloc[:, samples.roles["split"]])) if "split" in samples.roles else []
        X, rows.columns = X.iloc[:, samples.features], [samples.header[i] for i in samples.features]
    rows.features = np.array(X, np.float32)
    data, _, notes = join(rows, table, text_model)
    return data, notes


def join_images(
    files: ImageFiles,
    labels: Sequence[str],
    splits: Sequence[str],
    table: ClassTable,
    folder: Path,
    text_model: str,
    prompt: str = "",
) -> Imported:
    rows = Rows("the images", np.empty((len(labels), 0), np.float32), labels, splits, lambda i, _: files.names[i])
    try:
        rows.fingerprints, side = _inspected(files)
    except InputError as error:
        rows.faults += error.args
    data, order, notes = join(rows, table, text_model)
    ordered = replace(files, names=[files.names[i] for i in order])
    images = _stored_images(ordered, [rows.fingerprints[i] for i in order], side, folder)
    prompt = prompt or PROMPTS["images"]
    return without_leaks(replace(data, images=images, prompt=prompt, class_texts=phrases(table, prompt))), notes


def _places(names: Sequence[str], table: ClassTable) -> tuple[list[str], list[str]]:
    """Each image's class and split, from its folders."""
    paths = [PurePosixPath(name).parent.parts for name in names]
    # Such as a zip's own top folder.
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*set(paths), strict=False))))
    found, faults = {}, []
    for parts in dict.fromkeys(paths):
        classes = [each for each in parts[shared:] if table.index.find(each) is not None]
        if len(set(map(table.index.find, classes))) > 1:
            faults.append(f"the images in {'/'.join(parts)} could be of the class {' or '.join(classes)}")
        others = " ".join(each for each in parts[shared:] if each not in classes)
        split = {"test" if word.lower() == "test" else "train" for word in SPLIT_WORD.findall(others)}
        if len(split) > 1:
            faults.append(f"the images in {'/'.join(parts)} could be for training or for testing")
        innermost = parts[-1] if parts else ""
        found[parts] = classes[0] if classes else innermost, min(split, default="")
    if any(split for _, split in found.values()):
        stray = [parts for parts, (label, split) in found.items() if not split and table.index.find(label) is not None]
        faults += [f"{'/'.join(parts)} is in no folder for train or test, as other images are" for parts in stray[:3]]
    refuse(faults)
    return [found[parts][0] for parts in paths], [found[parts][1] for parts in paths]


def _rows(features: Path, labels: Path | None) -> Rows:
    samples = labelled = open_samples(features)
    if not samples.features:
        raise InputError(f"{features} has no columns of features")
    if not labels:
        _need_labels(samples)
    x, text = _whole(samples, samples.features)
    if labels and labels.suffix.lower() == ".npy":
        labelled, given = Samples(labels, []), {"label": texts(load_array(labels).ravel()).to_pylist()}
    elif labels:
        labelled = open_samples(labels)
        _need_labels(labelled)
        given = _whole(labelled, [])[1]
    order: Sequence[int] = range(len(x))
    if labels:
        if len(given["label"]) != len(x):
            raise InputError(f"{labels} has {len(given['label']):,} labels, and {features} has {len(x):,} rows")
        if "id" in text and "id" not in given and labelled.features:
            raise InputError(
                f"{features} has ids, and {labels} has no column called id. Call one so, "
                "or keep only `label` if the rows are in the same order"
            )
        if "id" in text and "id" in given and text["id"] != given["id"]:
            at = {name: row for row, name in enumerate(given["id"])}
            if len(at) != len(x) or at.keys() != set(text["id"]):
                raise InputError(f"{labels} and {features} do not have the same ids, once each")
            order = [at[name] for name in text["id"]]
        text |= {role: [cells[row] for row in order] for role, cells in given.items()}
    numbers = cache(labelled.row_numbers)

    def place(row: int, column: str) -> str:
        return f"{labelled.path}, row {numbers()[order[row]]}, column '{column}'"

    columns = [samples.header[i] for i in samples.features] if samples.named else []
    faults = samples.faults + (labelled.faults if labels else [])
    return Rows(str(features), x, text["label"], text.get("split", []), place, columns, faults=faults)


def _need_labels(samples: Samples) -> None:
    if "label" not in samples.roles:
        first = samples.header if len(samples.header) <= 4 else [*samples.header[:4], "..."]
        has = f" (its header is {', '.join(first)})" if samples.named else ""
        raise InputError(f"{samples.path} has no column called label{has}: name each row's class there, or in --labels")


def _whole(samples: Samples, columns: Sequence[int]) -> tuple[np.ndarray, dict[str, list[str]]]:
    text: dict[str, list[str]] = defaultdict(list)
    blocks, count = [], 0
    for block in samples.blocks(columns):
        count += len(block.x)
        matrix_within(samples.path, count, len(columns))
        blocks.append(block.x)
        for role, cells in block.text.items():
            text[role] += cells.to_pylist()
    return np.concatenate(blocks), text


def _inspected(files: ImageFiles) -> tuple[list[bytes], int]:
    """Each file's hash, and the median short side. Every file is decoded, so that none fails in training."""
    blocks = files.map(lambda content: (hashlib.sha1(content).digest(), min(shown(content).size)))
    prints, sides = zip(*(each for block in blocks for each in block), strict=True)
    return list(prints), statistics.median_low(sides)


def _stored_images(files: ImageFiles, prints: Sequence[bytes], side: int, folder: Path) -> ImageStore:
    return ImageStore(folder, pack(folder, map(files.read, files.names)), side, digest([each.hex() for each in prints]))


def _found(wanted: Sequence[str], present: Sequence[str], root: Path) -> list[str]:
    """For each path on another machine, the one file here that shares the longest ending with it."""
    endings = defaultdict(list)
    for name in present:
        parts = PurePosixPath(key(name)).parts
        for start in range(len(parts)):
            endings[parts[start:]].append(name)
    names, faults = [], []
    for path in wanted:
        parts = PureWindowsPath(key(path)).parts  # which takes either slash
        matches = next((endings[parts[i:]] for i in range(len(parts)) if parts[i:] in endings), [])
        names += matches
        if len(matches) != 1:
            faults.append(f"{root} has {len(matches) or 'no'} files that could be {path}")
    refuse(faults)
    takers = dict(zip(names, wanted, strict=True))
    for name, path in zip(names, wanted, strict=True):
        if takers[name] != path:
            faults.append(f"{root} has only {name} for both {path} and {takers[name]}")
    refuse(faults)
    return names
