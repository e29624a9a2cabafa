"""ALE (Akata, Perronnin, Harchaoui and Schmid): a bilinear score x W a, trained with a weighted ranking loss."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zerodiff_core.nets.layers import QUIET, Linear
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem, Scorer
from zerodiff_core.stages.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    margin: float = setting("By which a row's own class should outscore each other one", 1e-6, default=1)

    def unused(self) -> list[str]:
        return ["shortcut"]  # the whole model is linear


SPACE = {"model.margin": {"low": 0.1, "high": 10, "log": True}}


def ranking_loss(scores: Tensor, labels: Tensor, margin: float) -> Tensor:
    """A row's mean violation of the margin, times 1 + 1/2 + ... + 1/k where k classes violate it."""
    own = labels[:, None]
    violations = (margin + scores - scores.gather(1, own)).scatter(1, own, 0).relu()
    count = (violations > 0).sum(1)
    harmonic = torch.arange(1, scores.shape[1] + 1, device=scores.device).reciprocal().cumsum(0)
    return (harmonic[count - 1] * violations.sum(1) / count.clamp_min(1)).mean()


class Ale(Scorer):
    beta1 = 0.9
    graphed = True

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.w = Linear(self.a_width, self.width, std=QUIET)

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        return x @ self.w(normalize(a)).T

    def step(self) -> Tensors:
        x, labels, _ = self.batch()
        loss = ranking_loss(self.score(x, self.problem.a), labels, self.settings.margin)
        self.descend(loss, "w")
        return {"ranking": loss}
