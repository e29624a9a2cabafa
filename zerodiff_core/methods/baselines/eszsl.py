"""ESZSL (Romera-Paredes and Torr): a bilinear score x V a, with V from ridge regression on both sides."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zerodiff_core.schema import setting
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.model import Problem, Scorer
from zerodiff_core.stages.settings import SolverSettings


@dataclass(frozen=True, kw_only=True)
class Settings(SolverSettings):
    row_ridge: float = setting("γ: ridge on the features' side, over their mean square", 1e-6, default=1)
    class_ridge: float = setting("λ: ridge on the semantics' side, over their mean square", 1e-6, default=0.3)


SPACE = {
    "model.row_ridge": {"low": 0.01, "high": 100, "log": True},
    "model.class_ridge": {"low": 0.01, "high": 30, "log": True},
}


def with_ridge(gram: Tensor, ridge: float) -> Tensor:
    """The ridge is relative, so that one value suits any number of rows and any scale."""
    return gram.double() + ridge * gram.diagonal().mean().clamp_min(1e-12) * torch.eye(len(gram), device=gram.device)


class Eszsl(Scorer):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.v = nn.Buffer(torch.zeros(self.width, self.a_width))

    def prepare(self) -> None:
        """V = (XᵀX + γI)⁻¹ XᵀY A (AᵀA + λI)⁻¹. Rows are weighted so that each class counts the same."""
        x, labels, a = self.problem.x, self.problem.labels, normalize(self.problem.a)
        of_rows = with_ridge(x.T @ (x / labels.bincount()[labels, None]), self.settings.row_ridge)
        of_classes = with_ridge(a.T @ a, self.settings.class_ridge)
        between = (class_means(x, labels).T @ a).double()
        self.v.copy_(torch.linalg.solve(of_rows, torch.linalg.solve(of_classes, between, left=False)))

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        return x @ self.v @ normalize(a).T
