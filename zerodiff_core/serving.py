"""What MLflow loads for a model's folder. It needs no import of MLflow."""

import base64
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from zerodiff_core.data.images import ImageFiles
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError
from zerodiff_core.inference.inputs import matrix_of
from zerodiff_core.inference.predictions import Question, answer
from zerodiff_core.predictor import Predictor


@dataclass
class Served:
    model: Predictor

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns of `zerodiff predict`. A request brings images as base64, and can name no file of the server."""
        model, frame, question = self.model, pd.DataFrame(table), Question(**params or {})
        columns = {key(str(name)): frame[name] for name in frame}
        source: Any = frame.to_numpy() if frame.columns.dtype.kind == "i" and model.takes == "features" else frame
        if model.takes == "images":
            if "image" not in columns or not len(frame):
                raise InputError("this model takes images: send each file's bytes as base64, in a column called image")
            images = {f"image {row + 1}": text for row, text in enumerate(columns["image"])}
            source = ImageFiles(list(images), lambda name: base64.b64decode(images[name]))
        names = pa.array(model.names(question.among))
        answers = pa.table(answer(model, matrix_of(model, source), question, names)).to_pandas()
        ids = [*(key(each["name"]) for each in model.reading if each["kind"] == "id"), "id"]
        if found := [name for name in ids if name in columns]:
            answers.insert(0, "id", columns[found[0]].to_numpy())
        return answers


def _load_pyfunc(path: str) -> Served:
    return Served(Predictor.load(path))
