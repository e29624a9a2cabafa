"""Direct attribute prediction (Lampert, Nickisch and Harmeling): a learner for each attribute, then the nearest class.

The learner is scikit-learn's GaussianNB. All attributes share the classes' moments, so they are fitted in one pass.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from zerodiff_core.schema import setting
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.model import Problem, Scorer
from zerodiff_core.stages.settings import SolverSettings


@dataclass(frozen=True, kw_only=True)
class Settings(SolverSettings):
    smoothing: float = setting("Share of a column's variance that is added to it on each side", 1e-9, default=1e-3)
    softness: float = setting("The log odds are divided by the number of columns to this power", 0, 1, default=0.25)


SETTINGS = {"space.kind": "minmax", "space.power": 1, "model.semantics.kind": "raw"}
SPACE = {"model.smoothing": {"low": 1e-4, "high": 1, "log": True}, "model.softness": {"low": 0, "high": 1}}


class Dap(Scorer):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.threshold = nn.Buffer(torch.zeros(self.a_width))  # above which a class has the attribute
        self.weight = nn.Buffer(torch.zeros(2 * self.width + 1, self.a_width))  # of x², x and 1 in the log odds
        self.learnt = nn.Buffer(torch.zeros(self.a_width))

    def prepare(self) -> None:
        x, labels, a = self.problem.x.double(), self.problem.labels, self.problem.a
        self.threshold.copy_(a.mean(0))
        has, counts = (a > self.threshold).double(), labels.bincount()[:, None]
        moments = class_means(x, labels), class_means(x.square(), labels)
        floor = self.settings.smoothing * x.var(0, correction=0) + 1e-9
        with_it, without = (_log_density(side * counts, *moments, floor) for side in (has, 1 - has))
        self.learnt.copy_(has.any(0) & ~has.all(0))
        self.weight.copy_((with_it - without) * self.learnt / self.width**self.settings.softness)

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        """Less the squared distance from the predicted attributes to each class's."""
        predicted = self.probabilities(x) * self.learnt
        has = (a > self.threshold) * self.learnt
        return 2 * predicted @ has.T - has.sum(1) - predicted.square().sum(1, keepdim=True)

    def probabilities(self, x: Tensor) -> Tensor:
        return (torch.cat([x.square(), x], 1) @ self.weight[:-1] + self.weight[-1]).sigmoid()

    @classmethod
    def unused(cls, settings: Any) -> list[str]:
        return [*super().unused(settings), "model.semantics"]


def _log_density(rows: Tensor, means: Tensor, squares: Tensor, floor: Tensor) -> Tensor:
    """The coefficients of a diagonal Gaussian and its prior, for each column of `rows`, which counts each class's."""
    total = rows.sum(0).clamp_min(1)[:, None]
    mean = rows.T @ means / total
    variance = (rows.T @ squares / total - mean.square()).clamp_min(0) + floor
    constant = total.log() - (mean.square() / variance + variance.log()).sum(1, keepdim=True) / 2
    return torch.cat([-0.5 / variance, mean / variance, constant], 1).T
