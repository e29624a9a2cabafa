"""The views of a sample that a classifier sees: v, r if the method has one, and a joint encoder's own."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.contrastive import HeadTrainer, apply_head
from zerodiff_core.stages.feature_space import apply_space, fit_space
from zerodiff_core.stages.settings import HeadSettings, SpaceSettings
from zerodiff_core.stages.task import Task
from zerodiff_core.stages.training import Training


class FeatureSpaces:
    """Feature spaces that are fitted on a task's rows, with those rows in each, and each one's cache key."""

    def __init__(self, task: Task, settings: SpaceSettings, runtime: Runtime) -> None:
        self.task, self.settings, self.runtime = task, settings, runtime
        self.state: Tensors = {}
        self.rows: Tensors = {}
        self.keys: dict[str, str] = {}
        self.add("v", task.samples["features"], task.rows_key)
        if "representations" in task.samples:
            self.add("r", task.samples["representations"], task.rows_key)

    def add(self, view: str, x: Tensor, source_key: str) -> None:
        self.keys[view] = key = self.runtime.key("space", FeatureSpaces, view, source_key, self.settings)
        space = self.runtime.once(key, lambda: fit_space(x, self.task.labels, self.settings))
        self.state |= nest(**{view: space})
        self.rows[view] = apply_space(space, x)

    def fit_head(self, settings: HeadSettings) -> tuple[Tensors, str]:
        """A contrastive head on v, and its key."""
        task, runtime = self.task, self.runtime
        key = runtime.key("head", self.keys["v"], settings, task.stream)
        build = partial(HeadTrainer, self.rows["v"], task.labels, settings, runtime.hardware)
        return Training("head", key, task.stream, build, runtime).last(settings.iterations), key

    def joined(self) -> tuple[Tensor, Tensors]:
        """For a method with one view: v and any given r side by side, and the state that rebuilds that."""
        spaces = {"v": part(self.state, "v"), "joined": part(self.state, "r")}
        return torch.cat(list(self.rows.values()), dim=1), nest(**spaces)


def apply_layer(layer: Tensors, v: Tensor) -> Tensor:
    return leaky_relu(v @ layer["weight"] + layer["bias"], float(layer["leak"]))


def embed(state: Tensors, samples: Tensors, with_r: bool = True) -> Tensors:
    """All that this needs is in `state`, so a stored model runs no code of its method."""
    v = apply_space(part(state, "v"), samples["features"])
    if space := part(state, "joined"):
        v = torch.cat([v, apply_space(space, samples["representations"])], dim=1)
    views = {"v": v}
    if (vectors := state.get("joint.vectors")) is not None:  # whitening would part the rows from the classes' names
        views["joint"] = samples["features"][:, -vectors.shape[1] :].to(vectors.dtype)
    if not (with_r and part(state, "r")):
        return views
    if head := part(state, "head"):
        r = apply_head(head, v)
    elif layer := part(state, "embedding"):
        r = apply_layer(layer, v)
    else:
        r = samples["representations"]
    return views | {"r": apply_space(part(state, "r"), r)}
