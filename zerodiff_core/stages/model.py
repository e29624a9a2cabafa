"""The interface of every method, built in or your own. docs/your_method.md has an example of each form.

A `Model` generates rows for classes, and a classifier learns from them. A `Scorer` scores rows against classes itself.
A subclass of a built-in model is a variant of it, and inherits its settings and presets.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from zerodiff_core.errors import BrokenMethod
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.losses import energy_score, reconstruction_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.batches import Batches
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.settings import GenerativeSettings, SharedSettings, TrainedSettings

Sampler = Callable[[Tensor, Any], Tensors]  # from class numbers and all settings, to a row of each view for each
Stream = Callable[[str], AbstractContextManager[None]]  # opens the fit's random stream of this name


@dataclass(frozen=True)
class Problem:
    x: Tensor  # [rows, width], in the feature space
    labels: Tensor  # rows of `a`
    a: Tensor  # [seen classes, width of the semantics]
    unseen: Tensor  # the other classes' semantics
    bounded: bool  # x lies in 0..1
    r: Tensor | None = None  # the same rows in the view of the stage before, if there is one

    @property
    def semantics(self) -> Tensor:
        """Of all classes, the seen ones first."""
        return torch.cat([self.a, self.unseen])


class Model(nn.Module):
    """Each child module gets an Adam of its own. Keep any other state in buffers, so that training can resume."""

    kept: ClassVar[tuple[str, ...]] = ()  # the children that are used after training, if not all
    beta1: ClassVar[float] = 0.5
    graphed: ClassVar[bool] = False  # true promises that `step` reads no value on the host: see `training.stepper`

    # Only a method of several stages, such as ZeroDiff, changes these four.
    schema: ClassVar[type[SharedSettings]] = GenerativeSettings  # all of the method's settings
    stage: ClassVar[str] = "model"  # the group of them that this model is given
    view: ClassVar[str] = "v"  # the view of the rows that it models
    joins_views: ClassVar[bool] = True  # where the data brings r, x is v and r side by side

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__()
        self.problem, self.settings = problem, settings
        self.width, self.a_width = problem.x.shape[1], problem.a.shape[1]
        self.adam: dict[str, Adam] = {}

    # What a method defines.

    def prepare(self) -> None:
        """Anything that comes once, before the first step. A model with no `step` is fitted here."""

    def step(self) -> Tensors:
        """One iteration. Returns its losses by name."""
        raise NotImplementedError

    def synthesize(self, a: Tensor) -> Tensor:
        """One row of features for each row of semantics."""
        raise NotImplementedError

    def embedding(self) -> Tensors:
        """The `weight`, `bias` and `leak` of a layer that gives the classifier a second view, if there is one."""
        return {}

    def optimizer(self, child: str) -> Adam:
        return Adam(self.get_submodule(child), self.settings.lr, self.beta1, self.settings.weight_decay)

    def sampler(self, earlier: Sequence[Model], stream: Stream) -> Sampler:
        """In place of `synthesize`, for rows that need the `earlier` stages' models or a cheap setting."""
        semantics = self.problem.semantics
        return lambda classes, _: {"v": self.synthesize(semantics[classes])}

    @classmethod
    def stages(cls, settings: Any) -> list[type[Model]]:
        """The models that the method trains, in order."""
        return [cls]

    @classmethod
    def unused(cls, settings: Any) -> list[str]:
        """Shared settings that have no effect on this method, so that no search tries them."""
        has_two_views = cls.defines("embedding") or len(cls.stages(settings)) > 1
        names = [] if has_two_views else ["classifier.r_weight"]
        return names if cls.defines("step") else [*names, "checkpoints"]

    # What a method calls.

    def batch(self, count: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """x, labels and a of `count` random batches, joined."""
        problem = self.problem
        rows = self.batches.draw(count).flatten()
        labels = problem.labels[rows]
        return problem.x.index_select(0, rows), labels, problem.a.index_select(0, labels)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.problem.labels, len(self.problem.a), self.settings)

    def activate(self, output: Tensor) -> Tensor:
        return output.sigmoid() if self.problem.bounded else output

    def noise_scale(self) -> Tensor | None:
        """For a `Generating` that the energy score teaches: each column's deviation within classes."""
        x, labels = self.problem.x, self.problem.labels
        if not self.settings.energy:
            return None
        if self.problem.bounded:  # the noise is added to logits
            return torch.ones_like(x[0])
        return (x - class_means(x, labels)[labels]).square().mean(0).sqrt().clamp_min(0.01)

    def energy_terms(self, fake: Tensor, x: Tensor, draw_again: Callable[[], Tensor]) -> Tensors:
        """For the generator's update. `draw_again` gives other fake rows for the same real ones."""
        if not (self.settings.energy and torch.is_grad_enabled()):
            return {}
        return {"energy": self.settings.energy * energy_score(fake, draw_again(), x)}

    def rebuilding_terms(self, output: Tensor, x: Tensor, decode_again: Callable[[], Tensor]) -> Tensors:
        """A VAE's: the energy score if there is one, since squared error would silence the noise."""
        energy = self.energy_terms(self.activate(output), x, lambda: self.activate(decode_again()))
        return energy or {"reconstruction": reconstruction_loss(output, x, self.problem.bounded)}

    def descend(self, loss: Tensor, *children: str) -> None:
        """Update these children, and forget the gradients of the others."""
        if not children or not self._modules.keys() >= set(children):
            known = ", ".join(self._modules)
            raise BrokenMethod(f"give `descend` the child modules to update, from {known}, and not {list(children)}")
        loss.backward()
        for name, adam in self.adam.items():
            if name in children:
                adam.step()
            else:
                adam.clear()

    @classmethod
    def defines(cls, name: str) -> bool:
        """Whether it has its own method of this name."""
        return getattr(cls, name, None) not in (getattr(Model, name, None), getattr(Scorer, name))


class Scorer(Model):
    """Its scores decide as they are. Only the penalty on seen classes is applied to them."""

    schema = TrainedSettings

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        """[rows, classes], higher for a better match. After training, the rows of `problem.x` are gone."""
        raise NotImplementedError
