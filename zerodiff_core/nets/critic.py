"""The Wasserstein critic D(x, c) = w · leaky(x Wx + c Wc + b), with its gradient penalty in closed form.

With m = leaky'(h), which is constant almost everywhere:
- the slope ∇x D is (m ⊙ w) Wxᵀ, so the penalty needs no double backward;
- c Wc + b is shared by real, fake and mixed rows, and the mixed rows' h is the same mix of the other two;
- scores and slopes are both linear in Wx ⊙ w, so one product P gives both ∂Wx = P ⊙ w and Wx's part of ∂w.

There is no output bias, since it cancels in a Wasserstein loss.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from zerodiff_core.nets.layers import LEAK, Linear, Weight, initial, product


class Critic(Weight):
    def __init__(self, width: int, condition_width: int, hidden: int, std: float = 0) -> None:
        super().__init__(width, hidden, std, fan_in=width + condition_width)
        self.condition = Linear(condition_width, hidden, std, fan_in=width + condition_width)
        self.output = nn.Parameter(initial((hidden,), std, hidden))

    def forward(self, real: Tensor, fake: Tensor, mix: Tensor, *conditions: Tensor) -> tuple[Tensor, Tensor]:
        """For training the critic: D(real) and D(fake) as [2, rows], and ‖∇D‖ at mix · real + (1 - mix) · fake."""
        scores, slope = _ScoresAndSlope.apply(self, real, fake, mix, self.condition(*conditions), self.output)
        return scores, slope

    def score(self, x: Tensor, *conditions: Tensor) -> Tensor:
        """For training a generator: D(x, c), with a gradient for x alone."""
        with torch.no_grad():
            offset = self.condition(*conditions)
        return leaky_relu(product(x, self.operand, x.dtype) + offset, LEAK) @ self.output.detach()

    def gradients(self) -> Iterator[tuple[slice, Tensor]]:
        assert self.output.grad is not None
        for rows, unscaled in super().gradients():
            self.output.grad += (self.weight[rows] * unscaled).sum(0)
            yield rows, unscaled.mul_(self.output)


def adapt_penalty(weight: Tensor, penalty: Tensor) -> None:
    """Raise λ while the gradient penalty is over 1, and lower it otherwise."""
    weight *= 1.1 ** ((penalty > 1.05).to(weight.dtype) - (penalty < 1.001).to(weight.dtype))


class _ScoresAndSlope(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, critic: Critic, real: Tensor, fake: Tensor, mix: Tensor, offset: Tensor, w: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = torch.stack([real, fake, fake])  # the third block is overwritten by the slope
        h = offset.new_empty(3, *offset.shape)
        torch.add(product(x[:2], critic.operand, w.dtype), offset, out=h[:2])
        torch.lerp(h[1], h[0], mix, out=h[2])
        m = torch.ops.aten.leaky_relu_backward(h.new_ones(()).expand_as(h), h, LEAK, False)
        scores = h[:2].mul_(m[:2]) @ w
        x[2] = product(m[2] * w, critic.operand.T, w.dtype)
        norm = x[2].norm(dim=1)
        ctx.kept = critic, x, m, offset, w, norm.clamp_min(1e-12)
        return scores, norm

    @staticmethod
    def backward(ctx: Any, of_scores: Tensor, of_norm: Tensor) -> tuple[Tensor | None, ...]:
        critic, x, m, offset, w, norm = ctx.kept
        left = x.mul_(torch.cat([of_scores, (of_norm / norm)[None]])[..., None])
        critic.factors.append((left.flatten(0, 1).to(critic.operand.dtype), m.flatten(0, 1).to(critic.operand.dtype)))
        unscaled = (m[0] * of_scores[0, :, None]).addcmul_(m[1], of_scores[1, :, None])
        return None, None, None, None, unscaled * w, (unscaled * offset).sum(0)
