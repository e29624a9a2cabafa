"""A generator: a conditional VAE.

zerodiff sweep limited_data --methods zerodiff,examples/cvae.py
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    """Each is `model.NAME` on the command line, beside the shared `model.lr`, `model.length` and others."""

    hidden: int = 256
    latent: int = 8
    beta: float = 1


# Other defaults than the preset's, and what to search besides the shared settings.
SETTINGS = {"model.length": 300}
SPACE = {"model.beta": {"low": 0.5, "high": 20, "log": True}}


def network(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs))


class Cvae(Model):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.encoder = network(self.width + self.a_width, settings.hidden, 2 * settings.latent)
        self.decoder = network(settings.latent + self.a_width, settings.hidden, self.width)

    def step(self) -> dict[str, Tensor]:
        x, _, a = self.batch()
        mean, log_sigma = self.encoder(torch.cat([x, a], dim=1)).chunk(2, dim=1)
        z = mean + log_sigma.exp() * torch.randn_like(mean)
        error = (self.decoder(torch.cat([z, a], dim=1)) - x).square().sum(1).mean()
        kl = ((mean.square() + (2 * log_sigma).exp() - 1) / 2 - log_sigma).sum(1).mean()
        self.descend(error + self.settings.beta * kl, "encoder", "decoder")
        return {"error": error, "kl": kl}

    def synthesize(self, a: Tensor) -> Tensor:
        z = torch.randn(len(a), self.settings.latent, device=a.device)
        return self.decoder(torch.cat([z, a], dim=1))
