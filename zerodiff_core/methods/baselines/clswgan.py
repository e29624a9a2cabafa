"""f-CLSWGAN: a WGAN whose rows must also convince a softmax that was fitted on the real ones."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cross_entropy

from zerodiff_core.methods import wgan
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import Linear
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem

SOFTMAX_UPDATES, SOFTMAX_LR = 200, 0.01


@dataclass(frozen=True, kw_only=True)
class Settings(wgan.Settings):
    class_weight: float = setting("Weight of the frozen softmax's loss on synthetic rows", default=0.1)


SPACE = {"model.class_weight": {"low": 0.01, "high": 3, "log": True}}


class Clswgan(wgan.Wgan):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.softmax = Linear(self.width, len(problem.a), std=0.02)

    def prepare(self) -> None:
        self.adam["softmax"] = Adam(self.softmax, SOFTMAX_LR)
        for _ in range(SOFTMAX_UPDATES):
            x, labels, _ = self.batch()
            self.descend(cross_entropy(self.softmax(x), labels), "softmax")

    def fake_terms(self, fake: Tensor, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        return {"class": self.settings.class_weight * cross_entropy(self.softmax(fake), labels)}


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {"model.class_weight": 0.01, "model.length": 70},
        "space": {},
        "by_data": {
            "awa2": {"model.lr": 1e-05, "model.length": 30, "synthesis.n_syn": 1800},
            "sun": {"model.lr": 0.0002, "model.length": 54, "synthesis.n_syn": 400},
            "flo": {"model.class_weight": 0.1, "model.length": 97, "synthesis.n_syn": 1200},
        },
    }
}
