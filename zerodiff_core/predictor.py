"""A fitted classifier that needs only this package: safetensors and JSON, no pickle."""

import dataclasses
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from zerodiff_core.errors import InputError, unknown
from zerodiff_core.methods import find_method
from zerodiff_core.methods.plugin import name_and_source
from zerodiff_core.runtime import code, tensors
from zerodiff_core.runtime.files import as_json, check_format, undamaged, write_whole
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, part
from zerodiff_core.schema import build
from zerodiff_core.stages.classifier import classify
from zerodiff_core.stages.extraction import StoredExtractors, select
from zerodiff_core.stages.fitted import Fitted, needs_code
from zerodiff_core.stages.model import Scorer
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.summary import stand_ins
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.views import embed

FORMAT = 3
USUAL_TEMPERATURE = 0.05  # for a model that was stored without any
# This file makes the folder an MLflow model. It names no environment: a package index may hold another zerodiff.
ML_MODEL = {
    "flavors": {"python_function": {"loader_module": "zerodiff_core.serving"}},
    "signature": {
        "inputs": None,
        "outputs": None,
        "params": json.dumps(
            [
                {"name": "top", "type": "long", "default": 1, "shape": None},
                {"name": "among", "type": "string", "default": "all", "shape": None},
            ]
        ),
    },
}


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
    # Format 1 has none of these.
    temperatures: dict[str, float] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    attributes: list[dict[str, Any]] = field(default_factory=list)
    extractor: dict[str, Any] = field(default_factory=lambda: {"views": "both", "images": {}})
    ratio: float = 1
    plug_in: str = ""  # the hash of its file
    numbered: bool = False  # the estimator was given its classes as numbers, and answers with numbers
    # Format 2 has none of these.
    reading: list[dict[str, Any]] = field(default_factory=list)  # how a table's columns become features
    prompt: str = ""  # that turns the name of an added class into a phrase
    source: str = field(default="", compare=False)  # its plug-in's text, if the user gave that. It is never stored

    def files(self) -> dict[str, bytes]:
        described = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        del described["state"], described["source"]
        return {
            "model.safetensors": tensors.as_bytes(self.state),
            "MLmodel": yaml.safe_dump(ML_MODEL).encode(),
            "model.json": as_json({"format": FORMAT, "checksum": _checksum(described, self.state)} | described),
        }

    def save(self, folder: str | Path) -> None:
        for name, content in self.files().items():
            write_whole(Path(folder, name), content)

    @classmethod
    def load(cls, folder: str | Path, method: str | Path = "") -> "Predictor":
        """A model's folder, or the folder that `train` put it in. `method` is the file of a plug-in that made it."""
        if not Path(folder, "model.json").exists() and Path(folder, "model", "model.json").exists():
            folder = Path(folder, "model")
        if not Path(folder, "model.json").exists():
            raise InputError(f"{folder} holds no model: it has no model.json")
        with undamaged(Path(folder)):
            described = json.loads(Path(folder, "model.json").read_bytes())
            version = described.pop("format")
            check_format(folder, version, FORMAT)
            state = tensors.load(Path(folder, "model.safetensors"))
            if version > 1 and described.pop("checksum") != _checksum(described, state):
                raise ValueError("its content is not what was saved")
            if version < 3:
                state = {_renamed(name): tensor for name, tensor in state.items()}
            model = cls(**described, state=state, source=name_and_source(str(method))[1])
            model._check()
            return model

    def _check(self) -> None:
        if not 0 < self.seen < len(self.class_names) or len(self.columns) not in (0, self.width):
            raise ValueError("its sizes disagree")
        if not all(isinstance(name, str) for name in (*self.class_names, *self.columns)):
            raise ValueError("a name is not text")
        if not 0 < self.width <= sum(tensor.numel() for tensor in self.state.values()):
            raise ValueError("its inputs are not those of its weights")
        for among, names in (("all", self.class_names), ("unseen", self.class_names[self.seen :])):
            probabilities = self.probabilities(np.ones((1, self.width), np.float32), among)
            if probabilities.shape != (1, len(names)) or not probabilities.isfinite().all():
                raise ValueError("it does not score each of its classes")

    @property
    def width(self) -> int:
        return sum(self.inputs.values())

    @cached_property
    def image_extractors(self) -> StoredExtractors | None:
        if not self.extractor["images"]:
            return None
        with undamaged(Path("The model's extractor")):
            return StoredExtractors(self.extractor["images"], part(self.state, "extractor"))

    def scores(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float64]:
        """[rows, classes], in the order of `class_names`, after the penalty on seen classes."""
        return self._scores(self._matrix(features, representations)).double().numpy()

    def raw_scores(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float64]:
        """The method's own scores, with no penalty."""
        return dataclasses.replace(self, penalty=0).scores(features, representations)

    def embed(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float32]:
        """These rows in the model's feature space, where its synthetic rows lie."""
        views = self._views(self._matrix(features, representations), with_r=True)
        return views[max(part(self.state, "summary.means"), default="v")].numpy()

    def synthesize(self, name: str, count: int = 100, seed: int = 0) -> NDArray[np.float32]:
        """[count, width]: rows that the method generates for this class, in the model's feature space."""
        if name not in self.class_names:
            raise unknown("class", name, self.class_names)
        fitted = self._fitted
        if isinstance(fitted.model, Scorer):
            raise InputError(f"{self.method} scores rows, and generates none")
        with fitted.pipeline.hardware.stream("synthesize", seed), torch.no_grad():
            views = fitted.synthesize(torch.full((count,), self.class_names.index(name)), fitted.pipeline.settings)
        return views[max(views)].numpy()  # v, if there is one

    def fitted(self, semantics: Tensor) -> Fitted:
        """The method as it was trained, for these classes. Rows drawn from the summary stand in for the real ones."""
        if not part(self.state, "summary"):
            raise InputError("this model has format 1, which keeps too little for that: train it again")
        self._check_source()
        method, hardware = find_method(self.method, self.source), Hardware("cpu", "float32", torch.get_num_threads())
        with hardware.stream("stand-ins"):
            real, labels = stand_ins(part(self.state, "summary"))
        task = Task({}, labels, semantics, np.arange(len(semantics)), self.seen, self.ratio, (0, "classes"))
        pipeline = Pipeline(method.model, task, build(method.schema, self.settings), hardware)
        return Fitted(pipeline, Checkpoint(0, self.state, real))

    def _check_source(self) -> None:
        accepted = (digest(code.bare(self.source)), digest(self.source)) if self.source else ("",)  # formats 3 and 2
        if self.plug_in not in accepted:
            needed = f"give the same {self.method}.py as --method" if self.plug_in else "it takes no --method"
            raise InputError(f"this model was made by {self.method}, and a model holds no code: {needed}")

    @cached_property
    def _fitted(self) -> Fitted:
        return self.fitted(self.state["semantics"])

    def predict(self, features: ArrayLike, representations: ArrayLike | None = None) -> list[str]:
        return [self.class_names[best] for best in self.scores(features, representations).argmax(1)]

    def names(self, among: str) -> list[str]:
        if among not in ("all", "unseen"):
            raise unknown("choice of classes", among, ("all", "unseen"))
        return self.class_names[self.seen :] if among == "unseen" else self.class_names

    def probabilities(self, x: NDArray[np.float32], among: str = "all") -> Tensor:
        """[rows, `names(among)`], from finite rows that have the inputs side by side."""
        scores = self._scores(x)[:, -len(self.names(among)) :]
        return (scores / self.temperatures.get(among, USUAL_TEMPERATURE)).softmax(1)

    def _matrix(self, features: ArrayLike, representations: ArrayLike | None) -> NDArray[np.float32]:
        given = {"features": features, "representations": representations}
        arrays = [np.array(given[name], np.float32, ndmin=2) for name in self.inputs]
        for array, (name, width) in zip(arrays, self.inputs.items(), strict=True):
            if array.shape[1:] != (width,) or not np.isfinite(array).all():
                raise InputError(f"this model needs {name} as rows of {width} finite numbers")
        return np.hstack(arrays)

    def _views(self, x: NDArray[np.float32], with_r: bool) -> Tensors:
        samples = dict(zip(self.inputs, torch.from_numpy(x).split(list(self.inputs.values()), dim=1), strict=True))
        if self.extractor["views"] != "both":
            samples = select(self.extractor["views"], part(self.state, "extractor"), samples)
        return embed(self.state, samples, with_r)

    def _scores(self, x: NDArray[np.float32]) -> Tensor:
        classifier = part(self.state, "classifier")
        views = self._views(x, with_r="r.weight" in classifier)
        scores = self._fitted.scores(classifier, views) if needs_code(classifier) else classify(classifier, views)
        scores[:, : self.seen] -= self.penalty
        return scores


def _renamed(name: str) -> str:
    """From a tensor's name in formats 1 and 2."""
    name = re.sub(r"^a\.(?=\w+$)", "a.model.", name)
    return re.sub(r"^(drg|dfg)\.", r"\1.generator.", name)


def _checksum(described: dict[str, Any], state: Tensors) -> str:
    return digest(json.loads(json.dumps(described)), tensors.checksum(state))
