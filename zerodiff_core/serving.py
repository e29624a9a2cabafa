"""What MLflow loads for a model's folder. It needs no import of MLflow."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from zerodiff_core.data.images import ImageFiles
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError
from zerodiff_core.inference.predictions import image_blocks, matrix_of, ranked
from zerodiff_core.predictor import Predictor


@dataclass
class Served:
    model: Predictor

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns of `zerodiff predict`. A request brings images as base64, and can name no file of the server."""
        model, options, frame = self.model, {"among": "all", "top": 1} | (params or {}), pd.DataFrame(table)
        columns = {key(str(name)): frame[name] for name in frame}
        if not model.image_extractors:
            x = matrix_of(model, frame.to_numpy() if frame.columns.dtype.kind == "i" else frame)
        elif "image" in columns and len(frame):
            images = {f"image {row + 1}": text for row, text in enumerate(columns["image"])}
            files = ImageFiles(list(images), lambda name: base64.b64decode(images[name]))
            x = np.concatenate([block.x for block in image_blocks(model, files)])
        else:
            raise InputError("this model takes images: send each file's bytes as base64, in a column called image")
        among = str(options["among"])
        answers = pa.table(ranked(model, x, among, int(str(options["top"])), pa.array(model.names(among)))).to_pandas()
        if "id" in columns:
            answers.insert(0, "id", columns["id"].to_numpy())
        return answers


def _load_pyfunc(path: str) -> Served:
    return Served(Predictor.load(path))
