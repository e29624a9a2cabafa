"""Linear layers whose weight gradient stays a product of two thin matrices until Adam needs it.

At these batch sizes a step is bound by memory traffic as much as by arithmetic. The gradient of a weight is
`inputs.T @ output_gradients`, so backward only keeps the two factors. Adam forms the product a tile at a time and
applies each tile while it is still in the processor's cache.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from zerodiff_core.runtime.hardware import Hardware

LEAK = 0.2
QUIET = 1e-4  # a start that is any louder survives short training as noise on unseen classes
TILE = 1 << 19  # weights in a tile
LOG_SCALE = 0.05  # of the outputs that scale the noise. Any faster, and it grows to cover a mean that is not yet learnt


def product(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    """`left @ right`, computed in `right`'s precision and returned as `dtype`."""
    return (left.to(right.dtype) @ right).to(dtype)


def noise(rows: int, width: int, device: torch.device, paired: bool = False) -> Tensor:
    """Standard normal. Paired, every second row is the opposite of the one before, so a mean of few rows is exact."""
    if not paired:
        return torch.randn(rows, width, device=device)
    half = torch.randn((rows + 1) // 2, width, device=device)
    return torch.stack([half, -half], dim=1).flatten(0, 1)[:rows]


class Weight(nn.Module):
    """An [inputs, outputs] matrix. With `std`, it starts normal; otherwise uniform, scaled by the fan-in."""

    def __init__(self, inputs: int, outputs: int, std: float = 0, fan_in: int = 0) -> None:
        super().__init__()
        self.weight = nn.Parameter(initial((inputs, outputs), std, fan_in or inputs), requires_grad=False)
        self.operand = self.weight.data  # the copy that products read, in their precision
        self.factors: list[tuple[Tensor, Tensor]] = []

    def tiles(self) -> list[slice]:
        inputs, outputs = self.weight.shape
        count = -(-inputs * outputs // TILE) if self.weight.is_cpu else 1
        height = -(-inputs // count)
        return [slice(start, start + height) for start in range(0, inputs, height)]

    def gradients(self) -> Iterator[tuple[slice, Tensor]]:
        """Each tile's rows and gradient. This uses up the factors."""
        left, right = self.factors[0] if len(self.factors) == 1 else map(torch.cat, zip(*self.factors, strict=True))
        self.factors.clear()
        for rows in self.tiles():
            yield rows, product(left[:, rows].T, right, self.weight.dtype)


class Linear(Weight):
    """Takes its input in parts, and computes an input gradient only for those that need one."""

    def __init__(self, inputs: int, outputs: int, std: float = 0, fan_in: int = 0) -> None:
        super().__init__(inputs, outputs, std, fan_in)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, *parts: Tensor) -> Tensor:
        output: Tensor = _Affine.apply(self, self.bias, *parts)
        return output


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Linear, bias: Tensor, *parts: Tensor) -> Tensor:
        inputs = (torch.cat(parts, dim=1) if len(parts) > 1 else parts[0].detach()).to(layer.operand.dtype)
        ctx.kept = layer, inputs, [part.shape[1] for part in parts]
        return product(inputs, layer.operand, bias.dtype).add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layer, inputs, widths = ctx.kept
        operand = gradient.to(inputs.dtype)
        layer.factors.append((inputs, operand))
        blocks = zip(layer.operand.split(widths), ctx.needs_input_grad[2:], strict=True)
        return None, gradient.sum(0), *(product(operand, w.T, gradient.dtype) if need else None for w, need in blocks)


class Mlp(nn.Module):
    """Linear layers of the given widths, with an activation between them."""

    def __init__(self, *widths: int, std: float = 0, silu: bool = False) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(Linear(*pair, std) for pair in pairwise(widths))
        self.activation = nn.SiLU() if silu else nn.LeakyReLU(LEAK)

    def forward(self, *parts: Tensor) -> Tensor:
        first, *others = self.layers
        x: Tensor = first(*parts)
        for layer in others:
            x = layer(self.activation(x))
        return x


class Shortcut(nn.Module):
    """Adds a linear path from the semantics to a network's output. With a `gain` of 0 it adds nothing.

    Few classes teach a map from semantics that is nearly linear. The path learns that part `gain` times as fast, and
    the network `gain` times as slowly, before it can learn the seen classes by heart.
    """

    def __init__(self, a_width: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.gain, self.linear = gain, Linear(a_width, outputs, std=QUIET) if gain else None

    def forward(self, output: Tensor, a: Tensor) -> Tensor:
        return torch.add(self.linear(self.gain * a), output, alpha=1 / self.gain) if self.linear else output


class Generating(Mlp):
    """A generator's two layers on [z, a, ...], with a shortcut.

    Given a `scale` to start from, it also gives each output noise of its own, and learns how much.
    """

    def __init__(
        self,
        inputs: int,
        hidden: int,
        outputs: int,
        a_width: int,
        gain: float,
        std: float = 0,
        scale: Tensor | None = None,
    ) -> None:
        outputs *= 1 if scale is None else 2
        super().__init__(inputs, hidden, outputs, std=std)
        self.shortcut = Shortcut(a_width, outputs, gain)
        self.scale = None if scale is None else nn.Buffer(scale)
        if not std:
            self.layers[1].weight.normal_(std=QUIET)

    def finish(self, hidden: Tensor, a: Tensor) -> Tensor:
        output: Tensor = self.shortcut(self.layers[1](hidden), a)
        if self.scale is None:
            return output
        mean, log_scale = output.chunk(2, dim=1)
        draws = noise(len(mean), len(self.scale), mean.device, paired=not self.training) * self.scale
        return torch.addcmul(mean, (LOG_SCALE * log_scale).clamp_max(5).exp(), draws)

    def forward(self, z: Tensor, a: Tensor, *others: Tensor) -> Tensor:  # type: ignore[override]
        return self.finish(self.activation(self.layers[0](z, a, *others)), a)


class Relation(nn.Module):
    """A score for each pair of a row and a class, from one hidden layer on [h, a]. No pair is ever joined."""

    def __init__(self, width: int, a_width: int, hidden: int, leak: float) -> None:
        super().__init__()
        self.of_rows, self.of_classes = (Linear(own, hidden, fan_in=width + a_width) for own in (width, a_width))
        self.output, self.bias = nn.Parameter(initial((hidden,), 0, hidden)), nn.Parameter(torch.zeros(()))
        self.leak = leak

    def forward(self, h: Tensor, a: Tensor) -> Tensor:
        return leaky_relu_(self.of_rows(h)[:, None] + self.of_classes(a), self.leak) @ self.output + self.bias


def frozen_layer(layer: Linear, leak: float, units: int | None = None) -> dict[str, Tensor]:
    """A layer's first `units` with their activation, as data."""
    return {"weight": layer.weight[:, :units], "bias": layer.bias.detach()[:units], "leak": torch.tensor(leak)}


def initial(shape: tuple[int, ...], std: float, fan_in: int) -> Tensor:
    return torch.empty(shape).normal_(std=std) if std else torch.empty(shape).uniform_(-1, 1) / fan_in**0.5


def place(module: nn.Module, hardware: Hardware) -> None:
    """Move a module to its device, and give its layers their operands. Call it after weights are loaded."""
    for layer in module.to(hardware.device).modules():
        if isinstance(layer, Weight):
            layer.operand = layer.weight.data.to(hardware.dtype)
