"""A model's answers, a batch at a time."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.sheet import WORKBOOKS
from zerodiff_core.errors import InputError
from zerodiff_core.inference.inputs import Batch, Source
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.files import FORMULA, writing
from zerodiff_core.runtime.threads import in_order

HEADER = rb"((id,)?prediction,score(,prediction_\d+,score_\d+)*(,unfamiliar)?\n)?"


@dataclass(frozen=True)
class Question:
    among: str = "all"
    top: int = 1  # answers for each row
    new_share: float = 0.5  # of the samples, that are of unseen classes


def write_predictions(model: Predictor, source: Source, out: Path, question: Question) -> tuple[int, int]:
    """Returns the number of rows, and of unfamiliar ones. After any fault, `out` is as it was."""
    if out.suffix.lower() in (*WORKBOOKS, ".parquet", ".npy", ".tsv", ".json"):
        raise InputError(f"predictions are written as CSV: give --out {out.stem}.csv")
    if out.is_dir() or (out.exists() and not _holds_predictions(out)):
        raise InputError(f"{out} exists, and holds more than predictions: give --out another name")
    names, count, unfamiliar = _inert(pa.array(model.names(question.among))), 0, 0
    answer(model, np.zeros((1, model.width), np.float32), question, names)  # a bad question shows before any work
    if model.takes == "features":
        torch.set_num_threads(1)  # the cores take a batch each

    def answers(batch: Batch) -> tuple[pa.Table, pa.Buffer]:
        ids = {} if batch.ids is None else {"id": _inert(batch.ids)}
        table, text = pa.table(ids | answer(model, batch.x, question, names)), pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
        return table, text.getvalue()

    with writing(out) as file:
        for table, text in in_order(answers, source.batches(model)):
            if not count:
                file.write(f"{','.join(table.column_names)}\n".encode())
            file.write(text)
            count, unfamiliar = count + len(table), unfamiliar + pc.sum(table["unfamiliar"]).as_py()
    return count, unfamiliar


def answer(model: Predictor, x: Floats, question: Question, names: pa.Array) -> dict[str, Any]:
    """`prediction` and `score`, then `prediction_2`, `score_2` and so on, and `unfamiliar`."""
    if question.top < 1:
        raise InputError("top must be at least 1")
    top, parts = min(question.top, len(names)), []
    for block in model.blocks(x):
        probabilities = model.probabilities(block, question.among, question.new_share).numpy()
        parts.append((*_top(probabilities, top), model.unfamiliar(block).numpy()))
    scores, best, unfamiliar = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    if not np.isfinite(scores).all():
        raise InputError("a row's values are too large for this model to score")
    columns: dict[str, Any] = {}
    for rank, suffix in enumerate(["", *(f"_{n}" for n in range(2, top + 1))]):
        columns |= {f"prediction{suffix}": names.take(best[rank]), f"score{suffix}": scores[rank].round(6)}
    return columns | {"unfamiliar": unfamiliar}


def _top(probabilities: Floats, count: int) -> tuple[Floats, Any]:
    """Both are [count, rows]. For a few, repeated maxima are quicker than sorting."""
    rows, scores, best = np.arange(len(probabilities)), [], []
    for _ in range(count):
        best.append(probabilities.argmax(1))
        scores.append(probabilities[rows, best[-1]])
        probabilities[rows, best[-1]] = -1
    return np.stack(scores), np.stack(best)


def _inert(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, FORMULA, r"'\1", max_replacements=1)


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.fullmatch(HEADER, file.readline(1 << 20)))
