"""Adam for the layers of `layers.py`."""

import torch
from torch import Tensor, nn

from zerodiff_core.nets.layers import Weight


class Adam:
    """The update of `torch.optim.Adam(fused=True)`, a tile at a time. The module is already placed."""

    def __init__(self, module: nn.Module, lr: float, beta1: float = 0.5) -> None:
        self.lr, self.beta1 = lr, beta1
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
        vectors, means, squares = map(list, zip(*self.vectors, strict=True))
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
            lr=self.lr, beta1=self.beta1, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


def _moments(like: Tensor) -> tuple[Tensor, Tensor]:
    return torch.zeros_like(like), torch.zeros_like(like)
