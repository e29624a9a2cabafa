"""Random batches of training rows."""

import torch
from torch import Tensor

from zerodiff_core.stages.settings import ModelSettings


class Batches:
    def __init__(self, labels: Tensor, classes: int, settings: ModelSettings) -> None:
        self.size, self.balanced = settings.batch, settings.balanced
        counts = labels.new_zeros(classes).scatter_add_(0, labels, torch.ones_like(labels))
        self.edges = (1 / counts[labels].double()).cumsum(0)

    def draw(self, count: int) -> Tensor:
        """[count, batch] row numbers, with replacement. Balanced, each class is as likely as any other."""
        shape, edges = (count, self.size), self.edges
        if not self.balanced:
            return torch.randint(len(edges), shape, device=edges.device)
        return torch.searchsorted(edges, edges[-1] * torch.rand(shape, dtype=edges.dtype, device=edges.device))
