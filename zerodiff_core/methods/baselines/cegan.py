"""CE-GZSL, the paper's CEGAN: a WGAN, and an embedding h with an instance and a class contrastive loss."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, relu

from zerodiff_core.methods import wgan
from zerodiff_core.nets.layers import LEAK, Linear, Relation, frozen_layer
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Problem


@dataclass(frozen=True, kw_only=True)
class Settings(wgan.Settings):
    embedding: int = setting("Width of the embedding h", 4, default=256)
    comparator_hidden: int = setting("Hidden units of the comparator", 1, default=16)
    temperature: float = setting("Of both contrastive losses", 0.001, default=0.1)
    contrastive_weight: float = setting("Weight of the contrastive losses on synthetic rows", default=0.1)


SPACE = {"model.contrastive_weight": {"low": 0.003, "high": 1, "log": True}, "classifier.r_weight": [0.25, 0.5, 1]}


def instance_loss(p: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Over unit rows. A row whose class has no other row counts for nothing."""
    itself = torch.eye(len(p), dtype=torch.bool, device=p.device)
    log_share = (p @ p.T / temperature).masked_fill(itself, -1e4).log_softmax(1)
    positive = (labels[:, None] == labels) & ~itself
    counts = positive.sum(1)
    return -((log_share * positive).sum(1) / counts.clamp_min(1)).sum() / (counts > 0).sum().clamp_min(1)


class Cegan(wgan.Wgan):
    kept = ("generator", "embed")
    with_critic = ("embed", "project", "comparator")

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.embed = Linear(self.width, settings.embedding)
        self.project = Linear(settings.embedding, settings.embedding // 4)
        self.comparator = Relation(settings.embedding, self.a_width, settings.comparator_hidden, LEAK)

    def contrast(self, x: Tensor, labels: Tensor, judged: int) -> Tensors:
        """The class loss covers the first `judged` rows."""
        h, temperature = relu(self.embed(x)), self.settings.temperature
        logits = self.comparator(h[:judged], self.problem.a) / temperature
        instance = instance_loss(normalize(self.project(h)), labels, temperature)
        return {"instance": instance, "class": cross_entropy(logits, labels[:judged])}

    def real_terms(self, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        return self.contrast(x, labels, len(x))

    def fake_terms(self, fake: Tensor, x: Tensor, labels: Tensor, a: Tensor) -> Tensors:
        terms = self.contrast(torch.cat([fake, x]), labels.repeat(2), len(fake))
        return {name: self.settings.contrastive_weight * term for name, term in terms.items()}

    def embedding(self) -> Tensors:
        return frozen_layer(self.embed, 0)


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {
            "model.embedding": 2048,
            "model.comparator_hidden": 2048,
            "model.contrastive_weight": 0.001,
            "model.batch": 2048,
            "model.length": 450,
            "synthesis.n_syn": 100,
            "classifier.r_weight": 1,
        },
        "space": {},
        "by_data": {
            "awa2": {"model.batch": 4096, "model.length": 130, "synthesis.n_syn": 2400},
            "sun": {
                "model.comparator_hidden": 1024,
                "model.contrastive_weight": 0.01,
                "model.lr": 5e-05,
                "model.batch": 1024,
                "model.length": 1000,
            },
            "flo": {
                "model.latent": 512,
                "model.comparator_hidden": 1024,
                "model.contrastive_weight": 0.01,
                "model.length": 750,
                "synthesis.n_syn": 600,
            },
        },
    }
}
