"""A model's answers for a table or for images, a block at a time."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.images import ImageFiles, pixels
from zerodiff_core.data.tables.formats import open_samples
from zerodiff_core.data.tables.samples import Block, Samples
from zerodiff_core.data.tables.sheet import WORKBOOKS
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.files import FORMULA, writing
from zerodiff_core.runtime.threads import in_order

HEIGHT = 1 << 18  # features or scores at a time, which keeps them in the processor's cache


def write_predictions(model: Predictor, source: Path, out: Path, among: str = "all", top: int = 1) -> int:
    """Returns the number of rows. After any fault, `out` is as it was."""
    if out.suffix.lower() in (*WORKBOOKS, ".parquet", ".npy", ".tsv", ".json"):
        raise InputError(f"predictions are written as CSV: give --out {out.stem}.csv")
    if out.is_dir() or (out.exists() and not _holds_predictions(out)):
        raise InputError(f"{out} exists, and holds more than predictions: give --out another name")
    if model.image_extractors:
        blocks = image_blocks(model, ImageFiles.at(source))
    else:
        blocks = _table_blocks(model, source)
        torch.set_num_threads(1)  # the cores take a block each
    names, count = _inert(pa.array(model.names(among))), 0

    def answers(block: Block) -> pa.Table:
        ids = {"id": _inert(block.text["id"])} if "id" in block.text else {}
        return pa.table(ids | ranked(model, block.x, among, top, names))

    with writing(out) as file:
        for table in in_order(answers, blocks):
            if not count:
                file.write(f"{','.join(table.column_names)}\n".encode())
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
            count += len(table)
    return count


def ranked(model: Predictor, x: Floats, among: str, top: int, names: pa.Array) -> dict[str, Any]:
    """`prediction` and `score`, then `prediction_2`, `score_2` and so on."""
    if top < 1:
        raise InputError("top must be at least 1")
    height, top = max(256, HEIGHT // max(len(names), x.shape[1])), min(top, len(names))
    blocks = (model.probabilities(x[i : i + height], among).numpy() for i in range(0, len(x), height))
    scores, best = (np.concatenate(each, axis=1) for each in zip(*(_top(p, top) for p in blocks), strict=True))
    if not np.isfinite(scores).all():
        raise InputError("a row's values are too large for this model to score")
    columns: dict[str, Any] = {}
    for rank, suffix in enumerate(["", *(f"_{n}" for n in range(2, top + 1))]):
        columns |= {f"prediction{suffix}": names.take(best[rank]), f"score{suffix}": scores[rank].round(6)}
    return columns


def image_blocks(model: Predictor, files: ImageFiles) -> Iterator[Block]:
    extractors, names = model.image_extractors, iter(files.names)
    assert extractors
    for images in files.map(partial(pixels, size=extractors.size)):
        yield Block(extractors(images), {"id": pa.array(itertools.islice(names, len(images)), pa.string())})


def matrix_of(model: Predictor, table: Any) -> Floats:
    """The inputs side by side, from an array, from a data frame by its columns' names, or from images' paths."""
    if model.image_extractors:
        return np.concatenate([block.x for block in image_blocks(model, ImageFiles.listed(table))])
    if hasattr(table, "columns"):
        table = table.iloc[:, Samples(Path("X"), list(map(str, table.columns))).matching(model.columns, model.width)]
    x = finite_rows(table)
    if x.shape[1] != model.width:
        raise InputError(f"X has {x.shape[1]:,} columns of features, and needs {model.width:,}")
    return x


def finite_rows(table: Any) -> Floats:
    try:
        with np.errstate(over="ignore"):
            x = np.array(table, np.float32, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be rows of numbers ({error})") from None
    if x.ndim != 2 or not x.size:
        raise InputError(f"X must be rows of numbers, and has the shape {x.shape}")
    if not np.isfinite(x).all():
        refuse([f"X[{i}, {j}] is missing, or not finite" for i, j in np.argwhere(~np.isfinite(x))[:1000]])
    return x


def _top(probabilities: Floats, count: int) -> tuple[Floats, Any]:
    """Both are [count, rows]. For a few, repeated maxima are quicker than sorting."""
    rows, scores, best = np.arange(len(probabilities)), [], []
    for _ in range(count):
        best.append(probabilities.argmax(1))
        scores.append(probabilities[rows, best[-1]])
        probabilities[rows, best[-1]] = -1
    return np.stack(scores), np.stack(best)


def _table_blocks(model: Predictor, source: Path) -> Iterator[Block]:
    if source.is_dir() or source.suffix.lower() in (".zip", ".jpg", ".jpeg", ".png"):
        raise InputError(f"this model was trained on features, and {source} is no table of them")
    samples = open_samples(source)
    yield from samples.blocks(samples.matching(model.columns, model.width))
    refuse(samples.faults)


def _inert(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, FORMULA, r"'\1", max_replacements=1)


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.fullmatch(rb"((id,)?prediction,score(,prediction_\d+,score_\d+)*\n)?", file.readline(1 << 20)))
