"""f-VAEGAN: a VAE whose decoder is a WGAN's generator."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from zerodiff_core.methods import wgan
from zerodiff_core.nets.layers import Mlp
from zerodiff_core.nets.losses import draw_latent
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem


@dataclass(frozen=True, kw_only=True)
class Settings(wgan.Settings):
    kl_weight: float = setting("Weight of the KL term", default=1)


SETTINGS = {"model.critic_hidden": 64, "model.critic_steps": 1}
SPACE = {"model.kl_weight": {"low": 1, "high": 30, "log": True}}


class Vaegan(wgan.Wgan):
    with_generator: ClassVar[tuple[str, ...]] = ("encoder",)

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.encoder = Mlp(self.width + self.a_width, settings.hidden, 2 * self.latent)

    def fake(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensors]:
        encoded = self.encoder(x, a)
        z, kl = draw_latent(encoded)
        output = self.decode(z, a)
        if not torch.is_grad_enabled():
            return self.activate(output), {}
        terms = self.rebuilding_terms(output, x, lambda: self.decode(draw_latent(encoded)[0], a))
        return self.activate(output), terms | {"kl": self.settings.kl_weight * kl}


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {"model.critic_weight": 10, "model.adaptive_penalty": True, "model.length": 300},
        "space": {},
        "by_data": {
            "awa2": {"model.lr": 1e-05, "model.length": 120, "synthesis.n_syn": 1800},
            "sun": {"model.critic_weight": 1, "model.length": 400, "synthesis.n_syn": 400},
            "flo": {"model.length": 500, "synthesis.n_syn": 1200},
        },
    }
}
