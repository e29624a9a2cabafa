"""TF-VAEGAN: f-VAEGAN with a semantic decoder, whose hidden layer feeds back into the generator and the classifier."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, normalize, pad

from zerodiff_core.methods.baselines import vaegan
from zerodiff_core.nets.layers import LEAK, Mlp, frozen_layer
from zerodiff_core.nets.losses import decoder_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem


@dataclass(frozen=True, kw_only=True)
class Settings(vaegan.Settings):
    decoder_weight: float = setting("Weight of the semantic decoder's loss", default=1)
    feedback: float = setting("Strength of the feedback", default=1)


SPACE = {"classifier.r_weight": [0, 0.25, 0.5]}


class Tfvaegan(vaegan.Vaegan):
    kept = ("generator", "decoder", "feedback")
    with_critic = ("decoder",)
    with_generator = ("encoder", "decoder", "feedback")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.decoder = Mlp(self.width, settings.hidden, self.a_width)
        self.feedback = Mlp(settings.hidden, settings.hidden, settings.hidden)

    def decode(self, z: Tensor, a: Tensor) -> Tensor:
        g = leaky_relu(self.generator.layers[0](z, a), LEAK)
        # In training, half of the rows go without feedback, so that the first pass is worth feeding back.
        half = len(g) // 2 if self.training else 0
        with torch.no_grad():
            first = self.activate(self.generator.finish(g[half:], a[half:]))
            hidden = leaky_relu(self.decoder.layers[0](first), LEAK)
        feedback = self.settings.feedback * leaky_relu(self.feedback(hidden), LEAK)
        return self.generator.finish(g + pad(feedback, (0, 0, half, 0)), a)

    def real_terms(self, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        return {"decoder": self.settings.decoder_weight * decoder_loss(normalize(self.decoder(x)), normalize(a))}

    def fake_terms(self, fake: Tensor, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        return self.real_terms(fake, labels, a)

    def embedding(self) -> Tensors:
        return frozen_layer(self.decoder.layers[0], LEAK)


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {"model.length": 600, "model.decoder_weight": 0.01},
        "space": {},
        "by_data": {
            "awa2": {
                "model.lr": 1e-05,
                "model.length": 240,
                "model.decoder_weight": 0.1,
                "model.feedback": 0.01,
                "synthesis.n_syn": 1800,
            },
            "sun": {
                "model.lr": 0.001,
                "model.critic_weight": 1,
                "model.length": 800,
                "model.feedback": 0.1,
                "synthesis.n_syn": 400,
            },
            "flo": {"model.length": 1000, "model.feedback": 0.5, "synthesis.n_syn": 1200},
        },
    }
}
