"""ZeroDiff's networks. x stands for r in the DRG and for v in the DFG."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from zerodiff_core.methods.zerodiff.settings import GeneratorSettings
from zerodiff_core.nets.critic import Critic
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.nets.layers import Generating, Linear, Mlp


@dataclass(frozen=True)
class Shape:
    settings: GeneratorSettings
    x: int
    a: int
    r: int  # 0 where r is no condition
    bounded: bool  # x lies in 0..1

    @property
    def z(self) -> int:
        return self.settings.latent or self.a

    @property
    def authors(self) -> bool:
        return self.settings.layers == "authors"

    @property
    def std(self) -> float:
        return 0.02 if self.authors else 0

    def diffusion(self, device: str | torch.device) -> Diffusion:
        others = [branch.beta_max for branch in self.settings.extra_branches.values()]
        return Diffusion(self.settings.diffusion_steps, device, others)


class TimeEmbedding(nn.Module):
    """τ. The authors' form runs on the T possible steps, and not on each row."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        steps, z = shape.settings.diffusion_steps * (1 + len(shape.settings.extra_branches)), shape.z
        self.mlp = Mlp(z, z, z, std=shape.std, silu=True) if shape.authors else nn.Identity()
        if shape.authors:
            angles = torch.arange(steps)[:, None] * 10000 ** -(torch.arange(z // 2) / (z // 2))
            self.table: Tensor = nn.Buffer(pad(torch.cat([angles.cos(), angles.sin()], dim=1), (0, z % 2)))
        else:
            self.table = nn.Parameter(torch.randn(steps, z) / z**0.5)
        self.one_hot = nn.Buffer(torch.eye(steps), persistent=False)

    def forward(self, t: Tensor) -> Tensor:
        # A product has a quick and repeatable backward, unlike indexing.
        embedded: Tensor = self.one_hot[t] @ self.mlp(self.table)
        return embedded


class Conditions(nn.Module):
    """The side inputs of one network, which owns its embeddings τ of t and ρ of r."""

    def __init__(self, shape: Shape, a: bool = False, r: bool = False, diffusion: bool = False) -> None:
        super().__init__()
        self.uses_a = a
        self.rho: nn.Module | None = None
        if r and shape.r:
            widths = shape.r, shape.z
            self.rho = Mlp(*widths, shape.z, std=shape.std, silu=True) if shape.authors else Linear(*widths)
        self.tau = TimeEmbedding(shape) if diffusion else None
        parts = [(self.uses_a, shape.a), (self.rho, shape.z), (self.tau, shape.x + shape.z)]
        self.width = sum(width for used, width in parts if used)

    def forward(self, a: Tensor, r: Tensor, x_next: Tensor, t: Tensor) -> list[Tensor]:
        parts = [a] if self.uses_a else []
        if self.rho:
            parts.append(self.rho(r))
        if self.tau:
            parts += [x_next, self.tau(t)]
        return parts


class Generator(nn.Module):
    """R or G: predicts x_0, as logits where x is bounded."""

    def __init__(self, shape: Shape, scale: Tensor | None = None) -> None:
        super().__init__()
        self.conditions = Conditions(shape, a=True, r=True, diffusion=True)
        inputs, settings = shape.z + self.conditions.width, shape.settings
        self.mlp = Generating(inputs, settings.hidden, shape.x, shape.a, settings.shortcut, shape.std, scale)

    def forward(self, z: Tensor, a: Tensor, r: Tensor, x_next: Tensor, t: Tensor) -> Tensor:
        return self.mlp(z, *self.conditions(a, r, x_next, t))


class Discriminator(nn.Module):
    """D_adv(x_0, a), D_diff(x_t, x_{t+1}, r, a, t) or D_rep(x_0, r)."""

    def __init__(self, shape: Shape, name: str) -> None:
        super().__init__()
        self.noised = name == "diff"
        self.conditions = Conditions(shape, a=name != "rep", r=name != "adv", diffusion=self.noised)
        self.critic = Critic(shape.x, self.conditions.width, shape.settings.critic_hidden, shape.std)


def encoder(shape: Shape) -> Mlp:
    """[x, a] to the mean and log variance of z, side by side."""
    output = [2 * shape.z, 2 * shape.z] if shape.authors else [2 * shape.z]
    return Mlp(shape.x + shape.a, shape.settings.hidden, *output, std=shape.std)


def decoder(shape: Shape) -> Mlp:
    return Mlp(shape.x, shape.settings.hidden, shape.a, std=shape.std)
