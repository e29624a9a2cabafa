"""What a model keeps of its training rows, so that classes can be added to it: their means and spread, and no row."""

import torch
from torch import Tensor

from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.feature_space import class_means

RANK = 96
ROWS_A_DIRECTION = 8  # at least. With as many directions as rows, each would lead from a class's mean to a row
MOST_ROWS = 4096  # that the spread is measured on


def summarize(real: Tensors, labels: Tensor) -> Tensors:
    """Each class's mean, and one covariance within classes: its strongest directions, and the rest's diagonal."""
    means = {view: class_means(x, labels) for view, x in sorted(real.items())}
    counts = labels.bincount()
    rows = torch.randperm(len(labels), device=labels.device)[:MOST_ROWS]
    residual = torch.cat([real[view][rows] - mean[labels[rows]] for view, mean in means.items()], 1) / len(rows) ** 0.5
    _, spread, axes = torch.svd_lowrank(residual, min(RANK, *residual.shape))
    rank = (len(labels) - len(counts)) // ROWS_A_DIRECTION
    factor = (spread[:, None] * axes.T)[:rank]
    rest = (residual.square().sum(0) - factor.square().sum(0)).clamp_min(0).sqrt()
    return nest(means=means) | {"counts": counts, "factor": factor, "rest": rest}


def stand_ins(summary: Tensors) -> tuple[Tensors, Tensor]:
    """As many rows as there were, drawn with their means and spread, and their labels."""
    means, factor, counts = dict(sorted(part(summary, "means").items())), summary["factor"], summary["counts"]
    labels = torch.repeat_interleave(counts)
    noise = torch.randn(len(labels), len(factor)) @ factor + torch.randn(len(labels), factor.shape[1]) * summary["rest"]
    noise = (noise - class_means(noise, labels)[labels]) * (counts / (counts - 1).clamp_min(1)).sqrt()[labels, None]
    parts = noise.split([mean.shape[1] for mean in means.values()], dim=1)
    return {view: mean[labels] + each for (view, mean), each in zip(means.items(), parts, strict=True)}, labels
