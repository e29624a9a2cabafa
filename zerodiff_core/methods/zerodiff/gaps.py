"""The critic gaps of Eq. 18 and 19."""

import torch
from torch import Tensor

from zerodiff_core.methods.zerodiff.gan import Batch, DiffusionGan
from zerodiff_core.methods.zerodiff.networks import Discriminator
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.model import Model
from zerodiff_core.stages.model_trainer import ModelTrainer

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


class WatchedTrainer(ModelTrainer):
    """Its snapshot is the gaps."""

    def __init__(self, model: Model, hardware: Hardware, held_out: Tensor, held_out_labels: Tensor) -> None:
        super().__init__(model, hardware)
        self.held_out, self.hardware = (held_out, held_out_labels), hardware

    @torch.no_grad()
    def snapshot(self) -> Tensors:
        model, problem, gaps = self.model, self.model.problem, {}
        assert isinstance(model, DiffusionGan)
        if "adv" in model.critics:
            gaps["adv"] = adversarial_gap(model.critic("adv"), problem.a, (problem.x, problem.labels), self.held_out)
        if "diff" in model.critics:
            with self.hardware.stream("gaps"):  # the same rows and noise each time
                batches = [model.draw(rows[None])[0].chunks(model.branches)[0] for rows in model.batches.draw(BATCHES)]
            gaps["diff"] = torch.stack([diffusion_gap(model.critic("diff"), batch) for batch in batches]).mean()
        return gaps
