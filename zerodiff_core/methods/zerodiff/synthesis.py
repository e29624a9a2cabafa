"""Rows for classes (Algorithm 3): R draws r from the semantics, and G draws v from both."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from zerodiff_core.methods.zerodiff.settings import ChainSettings, ZeroDiffSettings
from zerodiff_core.runtime.tensors import Tensors


def scatter(x: Tensor) -> Tensor:
    """The supplement's Eq. 1: the mean distance from the mean. [..., rows, width] -> [...]."""
    return (x - x.mean(-2, keepdim=True)).norm(dim=-1).mean(-1)


class Synthesis:
    def __init__(self, models: Sequence[Any]) -> None:
        """`models` are the trained DRG, DFG or both."""
        self.models = models
        self.semantics = [model.problem.semantics for model in models]

    def __call__(self, classes: Tensor, settings: ZeroDiffSettings) -> Tensors:
        return {view: states[-1] for view, states in self.chains(classes, settings.synthesis).items()}

    def chains(self, classes: Tensor, settings: ChainSettings) -> dict[str, list[Tensor]]:
        """Each view's state after each reverse step."""
        return self.chains_of_branch(classes, settings.steps, 0)

    def chains_of_branch(self, classes: Tensor, steps: int, branch: Tensor | int) -> dict[str, list[Tensor]]:
        views: dict[str, list[Tensor]] = {}
        for model, semantics in zip(self.models, self.semantics, strict=True):
            a = semantics[classes]
            r = views["r"][-1] if views else a[:, :0]
            views[model.view] = model.chain(a, r, steps, branch if model.view == "v" else 0)
        return views
