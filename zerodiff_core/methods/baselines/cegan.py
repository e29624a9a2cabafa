"""CE-GZSL, the paper's CEGAN: a WGAN, and an embedding h with an instance and a class contrastive loss."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, relu

from zerodiff_core.methods.baselines.settings import CeganSettings
from zerodiff_core.methods.baselines.wgan import Wgan
from zerodiff_core.nets.layers import LEAK, Linear, Relation, frozen_layer
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Problem


def instance_loss(p: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Over unit rows. A row whose class has no other row counts for nothing."""
    itself = torch.eye(len(p), dtype=torch.bool, device=p.device)
    log_share = (p @ p.T / temperature).masked_fill(itself, -1e4).log_softmax(1)
    positive = (labels[:, None] == labels) & ~itself
    counts = positive.sum(1)
    return -((log_share * positive).sum(1) / counts.clamp_min(1)).sum() / (counts > 0).sum().clamp_min(1)


class Cegan(Wgan):
    kept = ("generator", "embed")
    with_critic = ("embed", "project", "comparator")

    def __init__(self, problem: Problem, settings: CeganSettings) -> None:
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
