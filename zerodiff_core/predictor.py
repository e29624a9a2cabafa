"""A fitted classifier that needs only this package: safetensors and JSON, no pickle."""

import dataclasses
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from zerodiff_core.data.dataset import Floats
from zerodiff_core.errors import InputError, unknown
from zerodiff_core.methods import find_method
from zerodiff_core.methods.plugin import name_and_source
from zerodiff_core.methods.recipe import ENCODER_ALONE
from zerodiff_core.mlflow_files import mlflow_files
from zerodiff_core.runtime import code, tensors
from zerodiff_core.runtime.files import as_json, check_format, undamaged, write_whole
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, part
from zerodiff_core.schema import build
from zerodiff_core.stages.classifier import classify
from zerodiff_core.stages.extraction import select
from zerodiff_core.stages.familiarity import is_unfamiliar
from zerodiff_core.stages.fitted import Fitted, needs_code
from zerodiff_core.stages.model import Scorer
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.stored_encoders import StoredEncoders
from zerodiff_core.stages.summary import stand_ins
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.views import embed

FORMAT = 3
USUAL_TEMPERATURE = 0.05  # for a model that was stored without any
USUAL_TRUST = {"examples": 1 / 8, "pool": 1 / 8}
AMONG = "all", "seen", "unseen"
BLOCK = 1 << 18  # features or scores at a time, which keeps them in the processor's cache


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
    extractor: dict[str, Any] = field(default_factory=lambda: {"views": "both"})
    ratio: float = 1
    plug_in: str = ""  # the hash of its file
    numbered: bool = False  # the estimator was given its classes as numbers, and answers with numbers
    # Format 2 has none of these.
    reading: list[dict[str, Any]] = field(default_factory=list)  # how the columns that hold no numbers become features
    prompt: str = ""  # that turns the name of an added class into a phrase
    trust: dict[str, float] = field(default_factory=USUAL_TRUST.copy)  # what a row weighs against a description
    source: str = field(default="", compare=False)  # its plug-in's text, if the user gave that. It is never stored

    def files(self) -> dict[str, bytes]:
        described = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        del described["state"], described["source"]
        return {
            "model.safetensors": tensors.as_bytes(self.state),
            **mlflow_files(self.takes, self.columns, self.reading, self.typical_row),
            "model.json": as_json({"format": FORMAT, "checksum": _checksum(described, self.state)} | described),
        }

    def save(self, folder: str | Path) -> None:
        for name, content in self.files().items():
            write_whole(Path(folder, name), content)

    @classmethod
    def load(cls, folder: str | Path, method: str | Path = "") -> Predictor:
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
        if not 0 <= self.seen <= len(self.class_names) or len(self.columns) > self.width:
            raise ValueError("its sizes disagree")
        if not all(isinstance(name, str) for name in (*self.class_names, *self.columns)):
            raise ValueError("a name is not text")
        if not 0 < self.width <= sum(tensor.numel() for tensor in self.state.values()):
            raise ValueError("its inputs are not those of its weights")
        for among in ("all", "unseen") if self.seen < len(self.class_names) else ("all",):
            probabilities = self.probabilities(np.ones((1, self.width), np.float32), among)
            if probabilities.shape != (1, len(self.names(among))) or not probabilities.isfinite().all():
                raise ValueError("it does not score each of its classes")

    @property
    def width(self) -> int:
        return sum(self.inputs.values())

    @property
    def takes(self) -> str:
        return next((kind for kind in ("images", "texts") if self.extractor.get(kind)), "features")

    @property
    def trained(self) -> int:
        """How many of the seen classes the method was trained on. The rows of the others were examples."""
        return 0 if self.method == ENCODER_ALONE and not part(self.state, "summary") else len(self.summary["counts"])

    @property
    def summary(self) -> Tensors:
        if not (found := part(self.state, "summary")):
            raise InputError("this model has format 1, which keeps too little for that: train it again")
        return found

    @property
    def typical_row(self) -> list[float]:
        """The mean of each feature."""
        return self.state.get("familiar.mean", torch.zeros(self.width)).tolist()

    @cached_property
    def encoders(self) -> StoredEncoders:
        with undamaged(Path("The model's encoder")):
            return StoredEncoders(self.takes, self.extractor[self.takes], part(self.state, "extractor"))

    def predict(self, features: ArrayLike, representations: ArrayLike | None = None) -> list[str]:
        return [self.class_names[best] for best in self.scores(features, representations).argmax(1)]

    def scores(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float64]:
        """[rows, classes], in the order of `class_names`, after the penalty on seen classes."""
        return self.score_tensor(self._matrix(features, representations)).double().numpy()

    def raw_scores(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float64]:
        """The classifier's own scores, with no penalty and no adaptation."""
        return self._raw_scores(self.views(self._matrix(features, representations))).double().numpy()

    def embed(self, features: ArrayLike, representations: ArrayLike | None = None) -> NDArray[np.float32]:
        """These rows in the model's feature space, where its synthetic rows lie."""
        views = self.views(self._matrix(features, representations))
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
        if not self.trained:
            raise InputError("this model is the encoder's own, and generates no rows")
        self._check_source()
        method, hardware = find_method(self.method, self.source), Hardware("cpu", "float32", torch.get_num_threads())
        with hardware.stream("stand-ins"):
            real, labels = stand_ins(self.summary)
        task = Task({}, labels, semantics, np.arange(len(semantics)), self.trained, self.ratio, (0, "classes"))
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

    def names(self, among: str) -> list[str]:
        return self.class_names[self._among(among)]

    def temperature(self, among: str) -> float:
        return self.temperatures.get(among, self.temperatures.get("all", USUAL_TEMPERATURE))

    # These take rows that have the inputs side by side, with NaN for a blank.

    def probabilities(self, x: Floats | Tensor, among: str = "all", new_share: float = 0.5) -> Tensor:
        """[rows, `names(among)`], if this share of all samples is of unseen classes."""
        logits = self.score_tensor(x) / self.temperature(among)
        if not 0 < new_share < 1:
            raise InputError(f"the share of new classes must lie between 0 and 1, such as 0.1, and is {new_share:g}")
        if new_share != 0.5:  # which the penalty and the temperature were fitted for
            logits[:, self.seen :] += np.log(new_share / (1 - new_share))
        return logits[:, self._among(among)].softmax(1)

    def score_tensor(self, x: Floats | Tensor) -> Tensor:
        shift = part(self.state, "shift")
        views = self.views(x, with_r=bool(part(self.state, "classifier.r")) or "r.weight" in shift)
        scores = self.own_scores(views)
        return classify(shift | {"bias": shift["keep"] * scores + shift["bias"]}, views) if shift else scores

    def own_scores(self, views: Tensors) -> Tensor:
        """With the penalty, and no adaptation."""
        return self._raw_scores(views) - self._penalties

    def score_blocks(self, x: Floats) -> Iterator[Tensor]:
        return map(self.score_tensor, self.blocks(x))

    def blocks(self, x: Floats) -> Iterator[Floats]:
        height = max(256, BLOCK // max(len(self.class_names), x.shape[1]))
        return (x[start : start + height] for start in range(0, len(x), height))

    def unfamiliar(self, x: Floats) -> Tensor:
        """Which rows are unlike every class. A model that kept nothing to judge by marks none."""
        fitted = part(self.state, "familiar")
        return is_unfamiliar(fitted, self._filled(x)) if fitted else torch.zeros(len(x), dtype=torch.bool)

    def views(self, x: Floats | Tensor, with_r: bool = True) -> Tensors:
        samples = dict(zip(self.inputs, self._filled(x).split(list(self.inputs.values()), dim=1), strict=True))
        if self.extractor["views"] != "both":
            samples = select(self.extractor["views"], part(self.state, "extractor"), samples)
        return embed(self.state, samples, with_r)

    def _filled(self, x: Floats | Tensor) -> Tensor:
        """Only a column whose offset is large keeps its float64."""
        rows, mean = torch.as_tensor(x), self.state.get("familiar.mean")
        rows = rows if mean is not None and mean.dtype == torch.float64 else rows.float()
        if not rows.sum().isnan():
            return rows
        if mean is None:
            raise InputError("a value is blank, and this model keeps no means to fill it with: train it again")
        return torch.where(rows.isnan(), mean, rows)

    def _raw_scores(self, views: Tensors) -> Tensor:
        classifier = part(self.state, "classifier")
        return self._fitted.scores(classifier, views) if needs_code(classifier) else classify(classifier, views)

    @cached_property
    def _penalties(self) -> Tensor:
        """`relief` lifts part of the penalty from some seen classes."""
        penalties = torch.zeros(len(self.class_names))
        penalties[: self.seen] = self.penalty - self.state.get("relief", 0)
        return penalties

    def _among(self, among: str) -> slice:
        if among not in AMONG:
            raise unknown("choice of classes", among, AMONG)
        found = {"all": slice(None), "seen": slice(self.seen), "unseen": slice(self.seen, None)}[among]
        if not self.class_names[found]:
            raise InputError(f"this model has no {among} class to choose among")
        return found

    def _matrix(self, features: ArrayLike, representations: ArrayLike | None) -> Floats:
        given = {"features": features, "representations": representations}
        arrays = [np.array(given[name], np.float64, ndmin=2) for name in self.inputs]
        for array, (name, width) in zip(arrays, self.inputs.items(), strict=True):
            if array.shape[1:] != (width,) or np.isinf(array).any() or given[name] is None:
                raise InputError(f"this model needs {name} as rows of {width} finite numbers")
        return np.hstack(arrays)


def _renamed(name: str) -> str:
    """From a tensor's name in formats 1 and 2."""
    name = re.sub(r"^a\.(?=\w+$)", "a.model.", name)
    return re.sub(r"^(drg|dfg)\.", r"\1.generator.", name)


def _checksum(described: dict[str, Any], state: Tensors) -> str:
    return digest(json.loads(json.dumps(described)), tensors.checksum(state))
