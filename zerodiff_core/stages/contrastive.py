"""r for data that brings none: a supervised contrastive head on the features (Eq. A2)."""

import torch
from torch import Tensor
from torch.nn.functional import dropout, leaky_relu, normalize, softplus

from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.layers import LEAK, Mlp, place
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.settings import HeadSettings


def contrastive_loss(h: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Eq. A2, averaged over each row's positives and then over rows. Every row has a positive."""
    logits = h @ h.T / temperature
    same = labels[:, None] == labels
    negatives = logits.masked_fill(same, -1e4).logsumexp(1, keepdim=True)
    positive = same.to(h.dtype).fill_diagonal_(0)
    return ((softplus(negatives - logits) * positive).sum(1) / positive.sum(1)).mean()


class HeadTrainer:
    graphed = True

    def __init__(self, v: Tensor, labels: Tensor, settings: HeadSettings, hardware: Hardware) -> None:
        self.v, self.labels, self.settings = v, labels, settings
        self.head = Mlp(v.shape[1], settings.hidden, settings.width)
        place(self.head, hardware)
        self.adam = Adam(self.head, settings.lr, beta1=0.9)

    def step(self) -> Tensors:
        # Two views of each row give it a positive even where its class has no other row.
        rows = torch.randint(len(self.v), (self.settings.batch,), device=self.v.device).repeat(2)
        h = normalize(self.head(dropout(self.v[rows], self.settings.dropout)))
        loss = contrastive_loss(h, self.labels[rows], self.settings.temperature)
        loss.backward()
        self.adam.step()
        return {"contrastive": loss.detach()}

    def tensors(self) -> list[Tensor]:
        return self.adam.tensors()

    def snapshot(self) -> Tensors:
        return self.head.state_dict()


def apply_head(head: Tensors, v: Tensor) -> Tensor:
    hidden = leaky_relu(v @ head["layers.0.weight"] + head["layers.0.bias"], LEAK)
    return normalize(hidden @ head["layers.1.weight"] + head["layers.1.bias"])
