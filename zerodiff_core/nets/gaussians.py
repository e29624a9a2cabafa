"""Gaussian densities of classes, and of mixtures of classes."""

import torch
from torch import Tensor

from zerodiff_core.runtime.tensors import Tensors

MOST_VALUES = 2_000_000  # in all full covariances together
ROWS_A_COLUMN = 4  # that a full covariance needs, lest it overfit, or lead to single rows


def moments(x: Tensor, labels: Tensor, full: bool) -> Tensor:
    """[classes, 1 + k, width]: each class's mean row, and the means of its columns' products, or of their squares.

    A mixture of classes has the same mixture of their moments.
    """
    by_class = x[labels.argsort()].double().split(labels.bincount().tolist())
    products = [own.T @ own if full else own.square().sum(0, keepdim=True) for own in by_class]
    return torch.stack(
        [torch.cat([own.sum(0, keepdim=True), each]) / len(own) for own, each in zip(by_class, products, strict=True)]
    )


def fit_gaussians(moments: Tensor, floor: Tensor | float, diagonal: Tensor | None = None) -> Tensors:
    """`floor` is added to each variance. Those Gaussians that are marked `diagonal` drop their covariances."""
    mean, products = moments[:, 0], moments[:, 1:]
    floor = floor + torch.zeros_like(mean)
    if products.shape[1] > 1:
        covariance = products - mean[:, :, None] * mean[:, None]
        if diagonal is not None:
            covariance = torch.where(diagonal[:, None, None], covariance.diagonal(0, 1, 2).diag_embed(), covariance)
        covariance = covariance + floor.diag_embed()
        precision, log_det = covariance.inverse(), covariance.logdet()
        quadratic, linear = precision.flatten(0, 1), (precision @ mean[:, :, None])[:, :, 0]
    else:
        variance = (products[:, 0] - mean.square()).clamp_min(0) + floor
        quadratic, linear, log_det = 1 / variance, mean / variance, variance.log().sum(1)
    constant = -((linear * mean).sum(1) + log_det) / 2
    return {"quadratic": -quadratic.T.float() / 2, "linear": linear.T.float(), "constant": constant.float()}


def log_densities(gaussians: Tensors, x: Tensor) -> Tensor:
    """[rows, Gaussians], up to a constant."""
    quadratic, constant = gaussians["quadratic"], gaussians["constant"]
    if quadratic.shape[1] > len(constant):
        squares = ((x @ quadratic).view(-1, len(constant), x.shape[1]) * x[:, None]).sum(2)
    else:
        squares = x.square() @ quadratic
    return squares + x @ gaussians["linear"] + constant
