"""Trains a `Model` in the shared loop, and loads what that leaves."""

from torch import Tensor, nn

from zerodiff_core.errors import BrokenMethod
from zerodiff_core.nets.adam import Average
from zerodiff_core.nets.layers import place
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Model, Problem


class ModelTrainer:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self.model, self.graphed = model, model.graphed
        if loose := list(dict(model.named_parameters(recurse=False))):
            raise BrokenMethod(f"the parameter {loose[0]} would not be trained: put it in a child module")
        place(model, hardware)
        model.adam = {name: model.optimizer(name) for name, child in model.named_children() if list(child.parameters())}
        if not model.adam:
            raise BrokenMethod("`step` has nothing to train: build a torch module in `__init__`, or leave `step` out")
        model.prepare()
        self.average = Average(_kept_children(model), model.settings.ema)

    def step(self) -> Tensors:
        losses = self.model.step()
        if not (losses and isinstance(losses, dict) and all(map(_is_scalar, losses.values()))):
            raise BrokenMethod('`step` must return a dict of tensors that hold one number each, such as {"loss": loss}')
        self.average.update()
        return {name: loss.detach() for name, loss in losses.items()}

    def tensors(self) -> list[Tensor]:
        of_adams = [tensor for adam in self.model.adam.values() for tensor in adam.tensors()]
        return [*of_adams, *self.average.tensors(), *self.model.buffers()]

    def snapshot(self) -> Tensors:
        return self.average.snapshot() | _own_state(self.model)


def build(kind: type[Model], problem: Problem, settings: object) -> Model:
    model = kind.__new__(kind)
    try:
        model.__init__(problem, settings)  # type: ignore[misc]
    except AttributeError:
        if hasattr(model, "problem"):
            raise
    if not hasattr(model, "problem"):
        raise BrokenMethod("begin `__init__` with `super().__init__(problem, settings)`")
    return model


def solve(model: Model, hardware: Hardware) -> Tensors:
    """The snapshot of a model that takes no step."""
    place(model, hardware)
    before = set(vars(model))
    model.prepare()
    if lost := sorted(vars(model).keys() - before - {"batches"}):
        raise BrokenMethod(f"`self.{lost[0]}` would not be stored: make it an `nn.Buffer` in `__init__`")
    return _kept_children(model).state_dict() | _own_state(model)


def load(model: Model, snapshot: Tensors, hardware: Hardware) -> Model:
    """The children that it does not keep go, so that none can be used untrained."""
    for name in dict(model.named_children()).keys() - _kept_children(model).keys():
        delattr(model, name)
    model.load_state_dict(snapshot)
    place(model.eval(), hardware)
    return model.requires_grad_(False)


def _kept_children(model: Model) -> nn.ModuleDict:
    children = dict(model.named_children())
    if strange := sorted(set(model.kept) - children.keys()):
        raise BrokenMethod(f"`kept` names {strange[0]}, which is no child module: choose from {', '.join(children)}")
    return nn.ModuleDict({name: children[name] for name in model.kept or children})


def _own_state(model: Model) -> Tensors:
    return {name: tensor.clone() for name, tensor in model.state_dict().items() if "." not in name}


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0
