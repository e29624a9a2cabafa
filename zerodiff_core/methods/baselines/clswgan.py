"""f-CLSWGAN: a WGAN whose rows must also convince a softmax that was fitted on the real ones."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from zerodiff_core.methods.baselines.settings import ClswganSettings
from zerodiff_core.methods.baselines.wgan import Wgan
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import Linear
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Problem

SOFTMAX_UPDATES, SOFTMAX_LR = 200, 0.01


class Clswgan(Wgan):
    def __init__(self, problem: Problem, settings: ClswganSettings) -> None:
        super().__init__(problem, settings)
        self.softmax = Linear(self.width, len(problem.a), std=0.02)

    def prepare(self) -> None:
        self.adam["softmax"] = Adam(self.softmax, SOFTMAX_LR)
        for _ in range(SOFTMAX_UPDATES):
            x, labels, _ = self.batch()
            self.descend(cross_entropy(self.softmax(x), labels), "softmax")

    def fake_terms(self, fake: Tensor, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        return {"class": self.settings.class_weight * cross_entropy(self.softmax(fake), labels)}
