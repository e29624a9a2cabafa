"""A model as ordinary PyTorch would train it: autograd with a double backward, and torch's own Adam.

Nothing trains this way. It is the tests' oracle, and what `doctor` times a step against.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from zerodiff_core.nets.critic import Critic
from zerodiff_core.nets.layers import LEAK, Linear
from zerodiff_core.stages.model import Model


def plain_linear(layer: Linear, *parts: Tensor) -> Tensor:
    return torch.cat(parts, 1) @ layer.weight + layer.bias


def plain_score(critic: Critic, x: Tensor, *conditions: Tensor) -> Tensor:
    return leaky_relu(x @ critic.weight + plain_linear(critic.condition, *conditions), LEAK) @ critic.output


def plain_scores_and_slope(
    critic: Critic, real: Tensor, fake: Tensor, mix: Tensor, *conditions: Tensor
) -> tuple[Tensor, Tensor]:
    between = (mix * real + (1 - mix) * fake).requires_grad_()
    (slope,) = torch.autograd.grad(plain_score(critic, between, *conditions).sum(), between, create_graph=True)
    return torch.stack([plain_score(critic, x, *conditions) for x in (real, fake)]), slope.norm(dim=1)


def make_plain(model: Model) -> Model:
    """Turn a prepared model into its twin. Only the networks that an update changes get a gradient."""
    for layer in model.requires_grad_(True).modules():
        if isinstance(layer, Linear):
            vars(layer)["forward"] = partial(plain_linear, layer)
        elif isinstance(layer, Critic):
            vars(layer).update(forward=partial(plain_scores_and_slope, layer), score=partial(plain_score, layer))
    weights = {name: list(model.get_submodule(name).parameters()) for name in model.adam}
    adams = {
        name: torch.optim.Adam(weights[name], own.lr, (own.beta1, 0.999), weight_decay=own.weight_decay)
        for name, own in model.adam.items()
    }

    def descend(loss: Tensor, *children: str) -> None:
        model.zero_grad()
        names = [name for name in children if name in adams]
        loss.backward(inputs=[weight for name in names for weight in weights[name]])
        for name in names:
            adams[name].step()

    vars(model)["descend"] = descend
    return model
