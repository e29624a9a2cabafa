"""A fitted classifier that needs only this package: safetensors and JSON, no pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from zerodiff_core import tensors
from zerodiff_core.errors import InputError
from zerodiff_core.files import as_json, write_whole
from zerodiff_core.stages.classifier import classify
from zerodiff_core.stages.views import embed
from zerodiff_core.tensors import Tensors, part

FORMAT = 1


@dataclass(frozen=True)
class Predictor:
    method: str
    settings: dict[str, Any]
    checkpoint: int  # counted from 1
    penalty: float
    class_names: list[str]  # the seen ones first
    seen: int
    inputs: dict[str, int]  # the width of "features", and of "representations" where the data brought r
    state: Tensors

    def files(self) -> dict[str, bytes]:
        described = {"format": FORMAT} | {name: value for name, value in vars(self).items() if name != "state"}
        return {"model.safetensors": tensors.as_bytes(self.state), "model.json": as_json(described)}

    def save(self, folder: Path) -> None:
        for name, content in self.files().items():
            write_whole(folder / name, content)

    @classmethod
    def load(cls, folder: str | Path) -> "Predictor":
        described = json.loads(Path(folder, "model.json").read_bytes())
        if (found := described.pop("format")) != FORMAT:
            raise InputError(f"{folder} has model format {found}, and this zerodiff reads {FORMAT}: upgrade zerodiff")
        return cls(**described, state=tensors.load(Path(folder, "model.safetensors")))

    def scores(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float64]:
        """[rows, classes], in the order of `class_names`, after the penalty on seen classes."""
        given = {"features": features, "representations": representations}
        samples = {}
        for name, width in self.inputs.items():
            array = np.array(given[name], np.float32, ndmin=2)
            if array.shape[1:] != (width,) or not np.isfinite(array).all():
                raise InputError(f"this model needs {name} as rows of {width} finite numbers")
            samples[name] = torch.from_numpy(array).to(self.state["semantics"].device)
        views = embed(self.state, samples)
        scores = classify(part(self.state, "classifier"), views).double().cpu().numpy()
        scores[:, : self.seen] -= self.penalty
        return scores

    def predict(self, features: ArrayLike, representations: ArrayLike | None = None) -> list[str]:
        return [self.class_names[best] for best in self.scores(features, representations).argmax(1)]
