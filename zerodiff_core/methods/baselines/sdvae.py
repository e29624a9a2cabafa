"""SDGZSL, the paper's SDVAE: a VAE, and an autoencoder that parts what the semantics tell (h_s) from the rest (h_n)."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, leaky_relu, mse_loss

from zerodiff_core.methods.baselines.settings import SdvaeSettings
from zerodiff_core.nets.layers import LEAK, Generating, Linear, Mlp, Relation, frozen_layer
from zerodiff_core.nets.losses import draw_latent, reconstruction_loss
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.training import iterations


def relation_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return mse_loss(scores.sigmoid(), torch.zeros_like(scores).scatter_(1, labels[:, None], 1))


def total_correlation(verdict: Tensor) -> Tensor:
    """The discriminator's log odds that h_s and h_n belong together."""
    return (verdict[:, 0] - verdict[:, 1]).mean()


def discriminator_loss(together: Tensor, shuffled: Tensor) -> Tensor:
    zeros = torch.zeros(len(together), dtype=torch.long, device=together.device)
    return cross_entropy(together, zeros) + cross_entropy(shuffled, zeros + 1)


class Sdvae(Model):
    kept = ("generator", "embed")
    beta1 = 0.9
    graphed = True

    def __init__(self, problem: Problem, settings: SdvaeSettings) -> None:
        super().__init__(problem, settings)
        self.latent, half = settings.latent or self.a_width, settings.embedding
        self.encoder = Mlp(self.width + self.a_width, settings.hidden, 2 * self.latent)
        self.generator = Generating(
            self.latent + self.a_width, settings.hidden, self.width, self.a_width, settings.shortcut
        )
        self.embed, self.restore = Linear(self.width, 2 * half), Mlp(2 * half, settings.hidden, self.width)
        self.relation = Relation(half, self.a_width, settings.relation_hidden, 0)
        self.discriminator = Linear(2 * half, 2)
        self.warm_up = iterations(replace(settings, length=settings.warm_up), len(problem.x))
        self.warmth = nn.Buffer(torch.zeros(()))

    def step(self) -> Tensors:
        settings = self.settings
        x, labels, a = self.batch()
        z, kl = draw_latent(self.encoder(x, a))
        output = self.generator(z, a)
        # Real and rebuilt rows take one pass, so twice a mean is the sum of their two terms.
        h = dropout(leaky_relu(self.embed(torch.cat([x, self.activate(output)])), LEAK), settings.dropout)
        h_s, h_n = h.chunk(2, dim=1)
        correlation = 2 * total_correlation(self.discriminator(h).sigmoid())
        terms = {
            "reconstruction": reconstruction_loss(output, x, self.problem.bounded),
            "kl": self.warmth * settings.kl_weight * kl,
            "autoencoder": 2 * mse_loss(self.restore(h), x.repeat(2, 1)),
            "relation": 2
            * settings.relation_weight
            * relation_loss(self.relation(h_s, self.problem.a), labels.repeat(2)),
            "correlation": self.warmth * settings.correlation_weight * correlation,
        }
        self.descend(torch.stack(list(terms.values())).sum(), "encoder", "generator", "embed", "restore", "relation")
        # The rows are in random order, so moving h_n on by one pairs it at random.
        pairs = h.detach(), torch.cat([h_s, h_n.roll(1, 0)], dim=1).detach()
        terms["discriminator"] = discriminator_loss(*(self.discriminator(pair).sigmoid() for pair in pairs))
        self.descend(terms["discriminator"], "discriminator")
        self.warmth.add_(1 / self.warm_up).clamp_(max=1)
        return terms

    def synthesize(self, a: Tensor) -> Tensor:
        return self.activate(self.generator(torch.randn(len(a), self.latent, device=a.device), a))

    def embedding(self) -> Tensors:
        return frozen_layer(self.embed, LEAK, self.settings.embedding)
