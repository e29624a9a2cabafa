"""A scorer: one network for rows and one for descriptions, whose outputs are multiplied. It generates nothing.

zerodiff sweep limited_data --methods eszsl,examples/two_towers.py
"""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from zerodiff_core.stages.model import Problem, Scorer
from zerodiff_core.stages.settings import ModelSettings

HIDDEN = 128


class TwoTowers(Scorer):
    def __init__(self, problem: Problem, settings: ModelSettings) -> None:
        super().__init__(problem, settings)
        self.of_rows = nn.Sequential(nn.Linear(self.width, HIDDEN), nn.Tanh())
        self.of_classes = nn.Linear(self.a_width, HIDDEN)

    def score(self, x: Tensor, a: Tensor) -> Tensor:
        return self.of_rows(x) @ self.of_classes(a).T / HIDDEN**0.5

    def step(self) -> dict[str, Tensor]:
        x, labels, _ = self.batch()
        loss = cross_entropy(self.score(x, self.problem.a), labels)
        self.descend(loss, "of_rows", "of_classes")
        return {"class": loss}
