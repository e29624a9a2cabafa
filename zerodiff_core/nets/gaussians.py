"""Gaussian densities of groups of classes."""

import torch
from torch import Tensor, nn

MOST_VALUES = 2_000_000  # in all full covariances together
ROWS_A_COLUMN = 4  # that a full covariance needs, lest it overfit, or lead to single rows


class Gaussians(nn.Module):
    def __init__(self, count: int, width: int, full: bool) -> None:
        """Covariances are diagonal unless `full`, or where full ones would be too large."""
        super().__init__()
        self.full = full and count * width**2 <= MOST_VALUES
        self.centre = nn.Buffer(torch.zeros(width))
        self.quadratic = nn.Buffer(torch.zeros(width, count * width if self.full else count))
        self.linear, self.constant = nn.Buffer(torch.zeros(width, count)), nn.Buffer(torch.zeros(count))

    def fit(self, x: Tensor, labels: Tensor, groups: Tensor, smoothing: float) -> None:
        """`groups` is [classes, count], with 1 where a class's rows belong to a Gaussian."""
        self.centre.copy_(x.mean(0))
        x, groups, counts = (x - self.centre).double(), groups.double().T, labels.bincount()
        rows, by_class = (groups @ counts.double()).clamp_min(1)[:, None], x[labels.argsort()].split(counts.tolist())
        mean = groups @ torch.stack([own.sum(0) for own in by_class]) / rows
        floor = smoothing * x.square().mean(0) + 1e-12
        variance = (groups @ torch.stack([own.square().sum(0) for own in by_class]) / rows - mean.square()).clamp_min(0)
        if self.full:
            products = groups @ torch.stack([(own.T @ own).flatten() for own in by_class]) / rows
            covariance = products.view(len(mean), -1, x.shape[1]) - mean[:, :, None] * mean[:, None]
            enough = rows[:, :, None] >= ROWS_A_COLUMN * x.shape[1]
            covariance = torch.where(enough, covariance, variance.diag_embed()) + floor.diag()
            precision, log_det = covariance.inverse(), covariance.logdet()
            quadratic, linear = precision.flatten(0, 1), (precision @ mean[:, :, None])[:, :, 0]
        else:
            quadratic, log_det = 1 / (variance + floor), (variance + floor).log().sum(1)
            linear = quadratic * mean
        self.quadratic.copy_(-quadratic.T / 2)
        self.linear.copy_(linear.T)
        self.constant.copy_(rows[:, 0].log() - ((linear * mean).sum(1) + log_det) / 2)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, count]: the logarithm of each density times its share of the rows, up to a constant."""
        x = x - self.centre
        if self.full:
            squares = ((x @ self.quadratic).view(-1, len(self.constant), x.shape[1]) @ x[:, :, None])[:, :, 0]
        else:
            squares = x.square() @ self.quadratic
        return squares + x @ self.linear + self.constant
