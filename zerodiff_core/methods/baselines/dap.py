"""Direct attribute prediction (Lampert, Nickisch and Harmeling): a learner for each attribute, then the nearest class.

The learners are scikit-learn's GaussianNB and QuadraticDiscriminantAnalysis. All attributes share the classes' moments,
so they are fitted here in one pass, and a model stores them without a pickle.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zerodiff_core.nets.gaussians import MOST_VALUES, ROWS_A_COLUMN, fit_gaussians, log_densities, moments
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem, Scorer
from zerodiff_core.stages.settings import SolverSettings


@dataclass(frozen=True, kw_only=True)
class Settings(SolverSettings):
    learner: Literal["qda", "naive_bayes"] = setting(
        "`qda` also learns how columns vary together, where they are few and rows are many", default="qda"
    )
    smoothing: float = setting("Share of a column's variance that is added to each Gaussian", 1e-9, default=1e-5)
    softness: float = setting("Log odds are divided by the number of columns to this power", 0, 2, default=1)


# Whitening would drop the differences in spread that these learners live on.
SETTINGS = {"space.kind": "minmax", "space.power": 1, "model.semantics.kind": "raw"}
SPACE = {"model.smoothing": {"low": 1e-6, "high": 1, "log": True}, "model.softness": {"low": 0, "high": 1.5}}


class Gaussians(nn.Module):
    """One for each group of classes."""

    def __init__(self, count: int, width: int, full: bool) -> None:
        """Covariances are diagonal unless `full`, or where full ones would be too large."""
        super().__init__()
        self.full = full and count * width**2 <= MOST_VALUES
        self.centre = nn.Buffer(torch.zeros(width))
        self.quadratic = nn.Buffer(torch.zeros(width, count * width if self.full else count))
        self.linear, self.constant = nn.Buffer(torch.zeros(width, count)), nn.Buffer(torch.zeros(count))

    def fit(self, x: Tensor, labels: Tensor, groups: Tensor, smoothing: float) -> None:
        """`groups` is [classes, count], with 1 where a class's rows belong to a Gaussian."""
        self.centre.copy_(x.mean(0))
        x, counts = (x - self.centre).double(), groups.double().T * labels.bincount()
        rows = counts.sum(1).clamp_min(1)
        mixed = torch.tensordot(counts / rows[:, None], moments(x, labels, self.full), 1)
        fitted = fit_gaussians(mixed, smoothing * x.square().mean(0) + 1e-12, rows < ROWS_A_COLUMN * x.shape[1])
        fitted["constant"] += rows.log()
        self.load_state_dict(fitted, strict=False)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, count]: the logarithm of each density times its share of the rows, up to a constant."""
        return log_densities(dict(self.named_buffers()), x - self.centre)


class Dap(Scorer):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.threshold = problem.a.mean(0)  # above which a class has the attribute
        self.has = (problem.a > self.threshold).float()
        self.learnt = self.has.std(0) > 0
        self.gaussians = Gaussians(2 * self.a_width, self.width, settings.learner == "qda")

    def prepare(self) -> None:
        sides = torch.cat([self.has, 1 - self.has], 1)
        self.gaussians.fit(self.problem.x, self.problem.labels, sides, self.settings.smoothing)

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        """Less the squared distance from the predicted attributes to each class's."""
        predicted = self.probabilities(x) * self.learnt
        has = (a > self.threshold).float() * self.learnt
        return 2 * predicted @ has.T - has.sum(1) - predicted.square().sum(1, keepdim=True)

    def probabilities(self, x: Tensor) -> Tensor:
        """[rows, attributes]."""
        with_it, without = self.gaussians(x).chunk(2, dim=1)
        return ((with_it - without) / self.width**self.settings.softness).sigmoid()

    @classmethod
    def unused(cls, settings: Any) -> list[str]:
        return [*super().unused(settings), "model.semantics"]
