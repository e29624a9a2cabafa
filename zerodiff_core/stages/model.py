"""The base of the baselines and of your own method: networks, one training step, and synthesis."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from zerodiff_core.nets.adam import Adam, Average
from zerodiff_core.nets.layers import place
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.batches import Batches


@dataclass(frozen=True)
class Problem:
    x: Tensor  # [rows, width], in the feature space
    labels: Tensor  # rows of `a`
    a: Tensor  # [seen classes, width of the semantics]
    unseen: Tensor  # the other classes' semantics
    bounded: bool  # x lies in 0..1


class Model(nn.Module):
    """Each child module gets an Adam of its own. Keep any other state in buffers, so that training can resume."""

    kept: ClassVar[tuple[str, ...]] = ()  # the children that `synthesize` and `embedding` use, if not all
    beta1: ClassVar[float] = 0.5
    graphed: ClassVar[bool] = False  # true promises that `step` reads no value on the host: see `training.stepper`

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__()
        self.problem, self.settings = problem, settings
        self.width, self.a_width = problem.x.shape[1], problem.a.shape[1]
        self.batches = Batches(problem.labels, len(problem.a), settings)
        self.adam: dict[str, Adam] = {}

    def prepare(self) -> None:
        """Anything that comes once, before the first step."""

    def step(self) -> Tensors:
        """One iteration. Returns its losses by name."""
        raise NotImplementedError

    def synthesize(self, a: Tensor) -> Tensor:
        """One row of features for each row of semantics."""
        raise NotImplementedError

    def embedding(self) -> Tensors:
        """The `weight`, `bias` and `leak` of a layer that gives the classifier a second view, if there is one."""
        return {}

    def batch(self, count: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """x, labels and a of `count` random batches, joined."""
        problem = self.problem
        rows = self.batches.draw(count).flatten()
        labels = problem.labels[rows]
        return problem.x.index_select(0, rows), labels, problem.a.index_select(0, labels)

    def activate(self, output: Tensor) -> Tensor:
        return output.sigmoid() if self.problem.bounded else output

    def descend(self, loss: Tensor, *children: str) -> None:
        """Update these children, and forget the gradients of the others."""
        for name in children:
            self.get_submodule(name)  # raises for a misspelt one
        loss.backward()
        for name, adam in self.adam.items():
            adam.step() if name in children else adam.clear()

    def keep(self, weights: Tensors) -> None:
        """Take on a snapshot. The other children go, so that none can be used untrained."""
        for name, _ in list(self.named_children()):
            if self.kept and name not in self.kept:
                delattr(self, name)
        self.load_state_dict(weights)


class ModelTrainer:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        settings = model.settings
        self.model, self.graphed = model, model.graphed
        for name, _ in model.named_parameters(recurse=False):
            raise TypeError(f"the parameter {name} would not be trained: put it in a child module")
        place(model, hardware)
        children = {name: child for name, child in model.named_children() if list(child.parameters())}
        model.adam = {
            name: Adam(child, settings.lr, model.beta1, settings.weight_decay) for name, child in children.items()
        }
        model.prepare()
        kept = {name: model.get_submodule(name) for name in model.kept} or dict(model.named_children())
        self.average = Average(nn.ModuleDict(kept), settings.ema)

    def step(self) -> Tensors:
        losses = self.model.step()
        self.average.update()
        return {name: loss.detach() for name, loss in losses.items()}

    def tensors(self) -> list[Tensor]:
        of_adams = [tensor for adam in self.model.adam.values() for tensor in adam.tensors()]
        return [*of_adams, *self.average.tensors(), *self.model.buffers()]

    def snapshot(self) -> Tensors:
        own = {name: tensor.clone() for name, tensor in self.model.state_dict().items() if "." not in name}
        return self.average.snapshot() | own
