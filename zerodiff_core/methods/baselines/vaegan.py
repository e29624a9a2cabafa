"""f-VAEGAN: a VAE whose decoder is a WGAN's generator."""

from typing import ClassVar

import torch
from torch import Tensor

from zerodiff_core.methods.baselines.settings import VaeganSettings
from zerodiff_core.methods.baselines.wgan import Wgan
from zerodiff_core.nets.layers import Mlp
from zerodiff_core.nets.losses import draw_latent, reconstruction_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Problem


class Vaegan(Wgan):
    with_generator: ClassVar[tuple[str, ...]] = ("encoder",)

    def __init__(self, problem: Problem, settings: VaeganSettings) -> None:
        super().__init__(problem, settings)
        self.encoder = Mlp(self.width + self.a_width, settings.hidden, 2 * self.latent)

    def fake(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensors]:
        z, kl = draw_latent(self.encoder(x, a))
        output = self.decode(z, a)
        if not torch.is_grad_enabled():
            return self.activate(output), {}
        reconstruction = reconstruction_loss(output, x, self.problem.bounded)
        return self.activate(output), {"reconstruction": reconstruction, "kl": self.settings.kl_weight * kl}
