"""Loss terms that several methods share, each a mean over rows."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss


def reconstruction_loss(output: Tensor, x: Tensor, bounded: bool) -> Tensor:
    loss = binary_cross_entropy_with_logits if bounded else mse_loss
    return loss(output, x, reduction="sum") / len(x)


def energy_score(first: Tensor, second: Tensor, x: Tensor) -> Tensor:
    """Of two draws for each real row. Squared error is least at the mean, and this when the draws spread as x does.

    It is scaled to the size of a squared error between rows of unit variance.
    """
    distances = torch.stack([first - x, second - x, first - second]).norm(dim=2).mean(1)
    return (distances[0] + distances[1] - distances[2]) * x.shape[1] ** 0.5


def draw_latent(encoded: Tensor) -> tuple[Tensor, Tensor]:
    """From an encoder's mean and log variance, side by side: a draw of z, and the KL term."""
    mean, log_variance = encoded.chunk(2, dim=1)
    z = torch.addcmul(mean, torch.randn(mean.shape, device=mean.device), (0.5 * log_variance).exp())
    return z, (mean.square() + log_variance.exp() - 1 - log_variance).sum() / (2 * len(mean))


def decoder_loss(decoded: Tensor, a: Tensor) -> Tensor:
    error = decoded - a
    return (error.abs().pow(3).sum(1) / error.norm(dim=1).clamp_min(1e-12)).mean()
