"""Adam for the layers of `layers.py` and for torch's own, and a running average of weights."""

import torch
from torch import Tensor, nn

from zerodiff_core.nets.layers import Weight


class Adam:
    """The update of `torch.optim.Adam(fused=True)`, a tile at a time. The module is already placed."""

    def __init__(self, module: nn.Module, lr: float, beta1: float = 0.5, weight_decay: float = 0) -> None:
        self.lr, self.beta1, self.weight_decay = lr, beta1, weight_decay
        self.layers = [(m, *_moments(m.weight)) for m in module.modules() if isinstance(m, Weight)]
        self.vectors = [(p, *_moments(p)) for p in module.parameters() if p.requires_grad]
        self.count = torch.zeros((), dtype=torch.float32, device=next(module.parameters()).device)

    def tensors(self) -> list[Tensor]:
        """All that a step changes."""
        of_layers = [t for layer, *moments in self.layers for t in (layer.weight, *moments)]
        copies = [layer.operand for layer, _, _ in self.layers if layer.operand.dtype != layer.weight.dtype]
        return [self.count, *of_layers, *copies, *(t for vector in self.vectors for t in vector)]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        self.count += 1
        for layer, mean, square in self.layers:
            for rows, gradient in layer.gradients():
                weights = layer.weight[rows]
                self._update([weights], [gradient], [mean[rows]], [square[rows]])
                if layer.operand.dtype != weights.dtype:
                    layer.operand[rows] = weights
        # These come last: a critic's output weights get part of their gradient from its tiles.
        vectors, means, squares = map(
            list, zip(*(each for each in self.vectors if each[0].grad is not None), strict=True)
        )
        self._update(vectors, [vector.grad for vector in vectors], means, squares)
        self.clear()

    def clear(self) -> None:
        for layer, _, _ in self.layers:
            layer.factors.clear()
        for vector, _, _ in self.vectors:
            vector.grad = None

    def _update(
        self, values: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor]
    ) -> None:
        torch._fused_adam_(
            values, gradients, means, squares, [], [self.count] * len(values),
            lr=self.lr, beta1=self.beta1, beta2=0.999, weight_decay=self.weight_decay, eps=1e-8,
            amsgrad=False, maximize=False,
        )  # fmt: skip


class Average:
    """An exponential average of a module's weights. With a decay of 0 it is the last weights."""

    def __init__(self, module: nn.Module, decay: float) -> None:
        self.module, self.decay, self.weights = module, decay, dict(module.named_parameters())
        self.sums = [torch.zeros_like(weight) for weight in self.weights.values()] if decay else []
        self.share = next(module.parameters()).new_zeros(())

    @torch.no_grad()
    def update(self) -> None:
        if self.sums:
            torch._foreach_lerp_(self.sums, list(self.weights.values()), 1 - self.decay)
            self.share.mul_(self.decay).add_(1 - self.decay)

    def tensors(self) -> list[Tensor]:
        return [self.share, *self.sums]

    def snapshot(self) -> dict[str, Tensor]:
        """The sums start at zero, so dividing by their share leaves no trace of the random start."""
        state = {name: tensor.clone() for name, tensor in self.module.state_dict().items()}
        return state | {name: total / self.share for name, total in zip(self.weights, self.sums, strict=False)}


def _moments(like: Tensor) -> tuple[Tensor, Tensor]:
    return torch.zeros_like(like), torch.zeros_like(like)
