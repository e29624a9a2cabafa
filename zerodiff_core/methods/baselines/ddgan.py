"""DDGAN on features: one critic of denoising steps, with the logistic loss and an R1 penalty."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from zerodiff_core.nets.critic import Critic
from zerodiff_core.nets.diffusion import Diffusion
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
    diffusion_steps: int = setting("T", 1, 1000, default=4)
    # Left out of the stage's key, since it retrains nothing.
    sampling_steps: int = setting("Steps of the reverse chain, at most T", 1, compare=False, default=4)
    penalty: float = setting("Weight of the gradient penalty", default=1)


SETTINGS = {"model.energy": 1}
SPACE = {"model.penalty": {"low": 0.02, "high": 10, "log": True}}


def critic_loss(scores: Tensor, slope: Tensor, penalty: float) -> Tensor:
    """`scores` has a row for real pairs and one for fake ones, and `slope` is taken at the real."""
    return (softplus(-scores[0]) + softplus(scores[1]) + penalty / 2 * slope.square()).mean()


class Ddgan(Model):
    kept = ("generator",)
    graphed = True

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.latent, steps = settings.latent or self.a_width, settings.diffusion_steps
        self.diffusion = Diffusion(steps, problem.x.device)
        self.one_hot = torch.eye(steps, device=problem.x.device)
        side = self.a_width + self.width + steps
        self.generator = Generating(
            self.latent + side, settings.hidden, self.width, self.a_width, settings.shortcut, scale=self.noise_scale()
        )
        self.critic = Critic(self.width, side, settings.critic_hidden)

    def denoise(self, a: Tensor, x_next: Tensor, t: Tensor) -> Tensor:
        z = noise(len(a), self.latent, a.device, paired=not self.training)
        return self.activate(self.generator(z, a, x_next, self.one_hot[t]))

    def pairs(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...], Tensors]:
        """The real x_t, the fake one, the critic's conditions, and any energy score."""
        t = torch.randint(self.diffusion.steps, (len(x),), device=x.device)
        x_t, x_next = self.diffusion.pair(x, t)
        fake = self.denoise(a, x_next, t)
        terms = self.energy_terms(fake, x, lambda: self.denoise(a, x_next, t))
        return x_t, self.diffusion.posterior(fake, x_next, t), (a, x_next, self.one_hot[t]), terms

    def step(self) -> Tensors:
        x, _, a = self.batch()
        with torch.no_grad():
            real, fake, side, _terms = self.pairs(x, a)
        scores, slope = self.critic(real, fake, x.new_ones(len(x), 1), *side)
        critic = critic_loss(scores, slope, self.settings.penalty)
        self.descend(critic, "critic")
        _, fake, side, terms = self.pairs(x, a)
        terms["adversarial"] = softplus(-self.critic.score(fake, *side)).mean()
        self.descend(torch.stack(list(terms.values())).sum(), "generator")
        return {"critic": critic} | terms

    def synthesize(self, a: Tensor) -> Tensor:
        start = noise(len(a), self.width, a.device, paired=True)
        return self.diffusion.chain(lambda x, t: self.denoise(a, x, t), start, self.settings.sampling_steps)[-1]


# The published values.
PRESETS = {
    "paper": {
        "settings": {
            "model.energy": 0,
            "model.hidden": 4096,
            "model.latent": 100,
            "model.critic_hidden": 4096,
            "model.penalty": 0.02,
            "model.lr": 0.00016,
            "model.ema": 0.999,
            "model.length": 300,
        },
        "space": {},
    }
}
