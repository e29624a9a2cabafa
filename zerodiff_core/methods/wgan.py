"""A conditional WGAN with a gradient penalty: the base of five baselines."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from zerodiff_core.nets.critic import Critic, adapt_penalty
from zerodiff_core.nets.layers import Generating, noise
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.settings import SpreadSettings


@dataclass(frozen=True, kw_only=True)
class Settings(SpreadSettings):
    hidden: int = setting("Hidden units", 1, default=96)
    latent: int = setting("Width of z; 0 is the width of the semantics", default=16)
    critic_hidden: int = setting("Hidden units of the critic", 1, default=256)
    critic_steps: int = setting("Critic updates in an iteration", 1, default=2)
    critic_weight: float = setting("Weight of the critic's terms", default=1)
    penalty: float = setting("Weight of the gradient penalty", default=10)
    adaptive_penalty: bool = setting(
        "Raise that weight while the penalty is over 1, and lower it otherwise", default=False
    )


SETTINGS = {"model.energy": 1}
PRESETS = {
    "paper": {
        "settings": {
            "model.hidden": 4096,
            "model.latent": 0,
            "model.critic_hidden": 4096,
            "model.critic_steps": 5,
            "model.energy": 0,
        }
    }
}


class Wgan(Model):
    kept: ClassVar[tuple[str, ...]] = ("generator",)
    graphed = True
    with_critic: ClassVar[tuple[str, ...]] = ()  # the children that learn in the critic's update
    with_generator: ClassVar[tuple[str, ...]] = ()

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.latent = settings.latent or self.a_width
        self.generator = Generating(
            self.latent + self.a_width,
            settings.hidden,
            self.width,
            self.a_width,
            settings.shortcut,
            scale=self.noise_scale(),
        )
        self.critic = Critic(self.width, self.a_width, settings.critic_hidden)
        self.penalty = nn.Buffer(torch.tensor(float(settings.penalty)))

    def synthesize(self, a: Tensor) -> Tensor:
        return self.activate(self.decode(noise(len(a), self.latent, a.device, paired=not self.training), a))

    def decode(self, z: Tensor, a: Tensor) -> Tensor:
        return self.generator(z, a)

    def fake(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensors]:
        """The rows that the critic judges in training, and any loss terms of making them."""
        fake = self.synthesize(a)
        return fake, self.energy_terms(fake, x, lambda: self.synthesize(a))

    def real_terms(self, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        """Further terms of the critic's update."""
        return {}

    def fake_terms(self, fake: Tensor, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        """Further terms of the generator's update."""
        return {}

    def step(self) -> Tensors:
        settings, count = self.settings, self.settings.critic_steps
        drawn = self.batch(count)
        with torch.no_grad():  # the generator is fixed while the critic learns, so all its batches take one pass
            fakes, _ = self.fake(drawn[0], drawn[2])
        penalties = []
        for x, labels, a, fake in zip(*(each.chunk(count) for each in (*drawn, fakes)), strict=True):
            scores, slope = self.critic(x, fake, torch.rand(len(x), 1, device=x.device), a)
            distance, penalty = (scores[0] - scores[1]).mean(), (slope - 1).square().mean()
            loss = settings.critic_weight * (self.penalty * penalty - distance)
            self.descend(sum(self.real_terms(x, labels, a).values(), loss), "critic", *self.with_critic)
            penalties.append(penalty.detach())
        report = {"w": distance, "penalty": torch.stack(penalties).mean()}
        if settings.adaptive_penalty:
            adapt_penalty(self.penalty, report["penalty"])
        fake, terms = self.fake(x, a)
        terms |= self.fake_terms(fake, x, labels, a)
        terms["adversarial"] = -settings.critic_weight * self.critic.score(fake, a).mean()
        self.descend(torch.stack(list(terms.values())).sum(), "generator", *self.with_generator)
        return report | terms
