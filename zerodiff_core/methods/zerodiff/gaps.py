"""The critic gaps of Eq. 18 and 19."""

from typing import Any

import torch
from torch import Tensor

from zerodiff_core.methods.zerodiff.networks import Discriminator
from zerodiff_core.methods.zerodiff.trainer import Batch, GeneratorTrainer
from zerodiff_core.runtime.tensors import Tensors

BATCHES = 8


def adversarial_gap(critic: Discriminator, a: Tensor, *sets: tuple[Tensor, Tensor]) -> Tensor:
    """Eq. 18, from training rows and held-out rows with their labels. It is a mean over the classes that have both."""
    means = []
    for x, labels in sets:
        sums = x.new_zeros(len(a)).index_add_(0, labels, critic.critic.score(x, a[labels]))
        means.append(sums / labels.bincount(minlength=len(a)))
    return (means[0] - means[1]).nanmean()


def diffusion_gap(critic: Discriminator, batch: Batch) -> Tensor:
    """Eq. 19."""
    conditions = critic.conditions(*batch.side)
    return (critic.critic.score(batch.x_t, *conditions) - critic.critic.score(batch.fake_t, *conditions)).mean()


class WatchedTrainer(GeneratorTrainer):
    """Its snapshot is the gaps."""

    def __init__(self, *arguments: Any, held_out: Tensor, held_out_labels: Tensor) -> None:
        super().__init__(*arguments)
        self.held_out, self.hardware = (held_out, held_out_labels), arguments[-1]

    @torch.no_grad()
    def snapshot(self) -> Tensors:
        gaps = {}
        if critic := self.critics.get("adv"):
            gaps["adv"] = adversarial_gap(critic, self.a, (self.x, self.labels), self.held_out)
        if critic := self.critics.get("diff"):
            with self.hardware.stream("gaps"):  # the same rows and noise each time
                batches = [self.draw(rows[None])[0].chunks(self.branches)[0] for rows in self.batches.draw(BATCHES)]
            gaps["diff"] = torch.stack([diffusion_gap(critic, batch) for batch in batches]).mean()
        return gaps
