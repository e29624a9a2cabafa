"""The slow twin of a WGAN baseline: plain autograd with a double backward, and torch's own Adam.

It is the tests' oracle. `python -m tests.plain` times it beside the product's step, at the published sizes.
"""

import statistics
import time
from contextlib import contextmanager
from unittest import mock

import torch
from torch.nn.functional import leaky_relu

from tests import toys
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.nets.critic import Critic
from zerodiff_core.nets.layers import Linear
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.model import Problem
from zerodiff_core.stages.model_trainer import ModelTrainer

WGANS = "clswgan", "vaegan", "tfvaegan", "cegan", "zla"


def plain_score(critic, x, *conditions):
    h = x @ critic.weight + torch.cat(conditions, 1) @ critic.condition.weight + critic.condition.bias
    return leaky_relu(h, 0.2) @ critic.output


def plain_scores_and_slope(critic, real, fake, mix, *conditions):
    between = (mix * real + (1 - mix) * fake).requires_grad_()
    (slope,) = torch.autograd.grad(plain_score(critic, between, *conditions).sum(), between, create_graph=True)
    return torch.stack([plain_score(critic, x, *conditions) for x in (real, fake)]), slope.norm(dim=1)


@contextmanager
def plain_layers():
    with (
        mock.patch.object(Linear, "forward", lambda self, *parts: torch.cat(parts, 1) @ self.weight + self.bias),
        mock.patch.multiple(Critic, forward=plain_scores_and_slope, score=plain_score),
    ):
        yield


def make_plain(model):
    """Give a prepared model torch's Adam. Only the networks that an update changes get a gradient."""
    model.requires_grad_(True)
    settings, children = model.settings, dict(model.named_children())
    adams = {
        name: torch.optim.Adam(
            children[name].parameters(), settings.lr, (model.beta1, 0.999), weight_decay=settings.weight_decay
        )
        for name in model.adam
    }

    def descend(loss, *names):
        model.zero_grad()
        names = [name for name in names if name in adams]
        loss.backward(inputs=[parameter for name in names for parameter in children[name].parameters()])
        for name in names:
            adams[name].step()

    model.descend = descend
    return model


def median_seconds(step, count=3):
    seconds = []
    for _ in range(count + 1):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main():
    hardware = Hardware.choose("cpu")
    hardware.claim()
    problem = Problem(torch.rand(4000, 2048), torch.arange(4000) % 40, torch.rand(40, 85), torch.rand(10, 85), True)
    print(f"Seconds an iteration: plain in float32, tuned in {hardware.precision}")
    for method in WGANS:
        settings = Recipe.of(method, "paper", "", {"model.batch": 64}, {}).settings
        trainer = ModelTrainer(toys.model(method, settings, problem=problem, preset="paper"), hardware)
        tuned = median_seconds(trainer.step)
        with plain_layers():
            plain = median_seconds(make_plain(trainer.model).step)
        print(f"{method:10} {plain:.2f} {tuned:.2f} {plain / tuned:.1f}x", flush=True)


if __name__ == "__main__":
    main()
