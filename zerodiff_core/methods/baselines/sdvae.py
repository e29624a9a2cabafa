"""SDGZSL, the paper's SDVAE: a VAE, and an autoencoder that parts what the semantics tell (h_s) from the rest (h_n)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, leaky_relu, mse_loss

from zerodiff_core.nets.layers import LEAK, Generating, Linear, Mlp, Relation, frozen_layer, noise
from zerodiff_core.nets.losses import draw_latent
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.settings import SpreadSettings
from zerodiff_core.stages.training import iterations


@dataclass(frozen=True, kw_only=True)
class Settings(SpreadSettings):
    hidden: int = setting("Hidden units", 1, default=96)
    latent: int = setting("Width of z; 0 is the width of the semantics", default=16)
    embedding: int = setting("Width of h_s, and of h_n", 1, default=128)
    relation_hidden: int = setting("Hidden units of the relation net", 1, default=16)
    relation_weight: float = setting("Weight of the relation loss", default=30)
    correlation_weight: float = setting("Weight of the total correlation of h_s and h_n", default=0.1)
    kl_weight: float = setting("Weight of the KL term", default=1)
    warm_up: int = setting("Length, in `unit`, over which the last two weights rise from 0", 1, default=20)
    dropout: float = setting("Of h in training", 0, 0.95, default=0.1)


SETTINGS = {"model.energy": 1}
SPACE = {"model.kl_weight": {"low": 1, "high": 30, "log": True}, "classifier.r_weight": [0.25, 0.5, 1]}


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

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.latent, half = settings.latent or self.a_width, settings.embedding
        self.encoder = Mlp(self.width + self.a_width, settings.hidden, 2 * self.latent)
        self.generator = Generating(
            self.latent + self.a_width,
            settings.hidden,
            self.width,
            self.a_width,
            settings.shortcut,
            scale=self.noise_scale(),
        )
        self.embed, self.restore = Linear(self.width, 2 * half), Mlp(2 * half, settings.hidden, self.width)
        self.relation = Relation(half, self.a_width, settings.relation_hidden, 0)
        self.discriminator = Linear(2 * half, 2)
        self.warm_up = iterations(replace(settings, length=settings.warm_up), len(problem.x))
        self.warmth = nn.Buffer(torch.zeros(()))

    def step(self) -> Tensors:
        settings, seen = self.settings, self.problem.a
        x, labels, a = self.batch()
        encoded = self.encoder(x, a)
        z, kl = draw_latent(encoded)
        output = self.generator(z, a)
        # Real and rebuilt rows take one pass, so twice a mean is the sum of their two terms.
        h = dropout(leaky_relu(self.embed(torch.cat([x, self.activate(output)])), LEAK), settings.dropout)
        h_s, h_n = h.chunk(2, dim=1)
        correlation = 2 * total_correlation(self.discriminator(h).sigmoid())
        terms = self.rebuilding_terms(output, x, lambda: self.generator(draw_latent(encoded)[0], a)) | {
            "kl": self.warmth * settings.kl_weight * kl,
            "autoencoder": 2 * mse_loss(self.restore(h), x.repeat(2, 1)),
            "relation": 2 * settings.relation_weight * relation_loss(self.relation(h_s, seen), labels.repeat(2)),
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
        return self.activate(self.generator(noise(len(a), self.latent, a.device, paired=True), a))

    def embedding(self) -> Tensors:
        return frozen_layer(self.embed, LEAK, self.settings.embedding)


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {
            "model.energy": 0,
            "model.hidden": 2048,
            "model.latent": 20,
            "model.length": 600,
            "model.embedding": 2048,
            "model.relation_hidden": 2048,
            "model.relation_weight": 5,
            "model.correlation_weight": 0.003,
            "model.warm_up": 1000,
            "model.dropout": 0,
            "model.weight_decay": 1e-08,
            "synthesis.n_syn": 1000,
            "classifier.r_weight": 1,
            "classifier.lr": 0.002,
            "classifier.epochs": 50,
        },
        "space": {},
        "by_data": {
            "awa2": {
                "model.embedding": 1024,
                "model.relation_weight": 0.5,
                "model.correlation_weight": 1,
                "model.dropout": 0.2,
                "model.lr": 3e-05,
                "model.length": 220,
                "model.warm_up": 100,
                "synthesis.n_syn": 5000,
            },
            "sun": {
                "model.relation_weight": 30,
                "model.correlation_weight": 0.3,
                "model.dropout": 0.4,
                "model.lr": 0.0003,
                "model.length": 400,
                "synthesis.n_syn": 400,
            },
            "flo": {
                "model.relation_weight": 3,
                "model.correlation_weight": 0.1,
                "model.dropout": 0.2,
                "model.length": 400,
                "synthesis.n_syn": 1200,
            },
        },
    }
}
