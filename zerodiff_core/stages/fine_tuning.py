"""One iteration of Algorithm 1: F_ce with cross-entropy (Eq. A1), or F_sc with the contrastive loss (Eq. A2)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, normalize

from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.contrastive import contrastive_loss
from zerodiff_core.stages.settings import ExtractorSettings

PROJECTION, DROPOUT = 256, 0.2
WARM_UP = 0.15  # of the steps, under Adam
HEAD_LR = 1e-2  # under Adam: the head starts from nothing, and has few steps


def tuning_steps(rows: int, settings: ExtractorSettings) -> int:
    return -(-settings.epochs * rows // settings.batch)


def paired_order(labels: Tensor, epochs: int) -> Tensor:
    """Every row once an epoch, most of them next to another of their class, which gives Eq. A2 its positives."""
    order = []
    for _ in range(epochs):
        shuffled = torch.randperm(len(labels))
        pairs = shuffled[labels[shuffled].argsort(stable=True)].split(2)
        order += [pairs[index] for index in torch.randperm(len(pairs)).tolist()]
    return torch.cat(order)


class TuningTrainer:
    graphed = False

    def __init__(
        self,
        loss: str,
        tuned: nn.Module,
        features: Callable[[Tensor], Tensor],
        labels: Tensor,
        settings: ExtractorSettings,
        hardware: Hardware,
        expect: Callable[[Tensor], None] = lambda positions: None,
    ) -> None:
        """`features` runs the network that `tuned` is part of, on positions in `labels`. `expect` is told the next."""
        self.expect = expect
        self.loss, self.tuned, self.features, self.labels = loss, tuned, features, labels
        self.settings, self.hardware = settings, hardware
        self.steps, self.count = tuning_steps(len(labels), settings), torch.tensor(0)
        self.order = paired_order(labels, settings.epochs + -(-settings.batch // len(labels)))
        with torch.no_grad():
            width = features(self.order[:1]).shape[1]
        self.head = nn.Linear(width, int(labels.max()) + 1 if loss == "ce" else PROJECTION, device=hardware.device)
        # The network stays in evaluation mode. Batch statistics of a narrow data set blow up the channels that it
        # never excites, which cost 10 points of H on flowers.
        self.parameters = [*tuned.requires_grad_().parameters(), *self.head.parameters()]
        groups = [{"params": list(each.parameters())} for each in (tuned, self.head)]
        self.optimizer = (
            torch.optim.Adam(groups, 0, fused=True)
            if settings.optimizer == "adam"
            else torch.optim.SGD(groups, 0, momentum=0.9, weight_decay=1e-4)
        )
        for parameter in self.parameters:  # a step at a rate of 0 makes the state that resuming fills in
            parameter.grad = torch.zeros_like(parameter)
        self.optimizer.step()

    def step(self) -> Tensors:
        settings, hardware, done = self.settings, self.hardware, int(self.count)
        rows = self.order[done * settings.batch :][: settings.batch]
        with torch.autocast(hardware.device, torch.bfloat16, enabled=hardware.precision == "bfloat16"):
            x, labels = self.features(rows), self.labels[rows].to(hardware.device)
        self.expect(self.order[(done + 1) * settings.batch :][: settings.batch])
        if self.loss == "ce":
            loss = cross_entropy(self.head(x), labels)
        else:  # two views of each row give it a positive even where its class has no other row
            h = normalize(self.head(dropout(x.repeat(2, 1), DROPOUT)))
            loss = contrastive_loss(h, labels.repeat(2), settings.temperature)
        progress = (done + 0.5) / self.steps
        share = min(progress / WARM_UP, math.cos(math.pi / 2 * progress) ** 2)
        rates = (share * settings.lr, share * HEAD_LR) if settings.optimizer == "adam" else (settings.lr, settings.lr)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.count += 1
        return {self.loss: loss.detach()}

    def tensors(self) -> list[Tensor]:
        moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        return [self.count, *self.parameters, *moments]

    def snapshot(self) -> Tensors:
        return {name: tensor.clone() for name, tensor in self.tuned.state_dict().items()}
