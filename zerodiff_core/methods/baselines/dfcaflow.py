"""DFCAFlow: a conditional normalising flow, whose centre for each class is tied to that class's mean."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, normalize, relu

from zerodiff_core.nets.layers import Linear, Mlp, Shortcut, noise
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.settings import ModelSettings

CLAMP = 0.636  # keeps a log scale within ±1


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    hidden: int = setting("Hidden units", 1, default=96)
    blocks: int = setting("Coupling blocks", 1, default=1)
    condition: int = setting("Width of the condition c(a)", 1, default=128)
    noise: float = setting("Standard deviation of the noise on training rows", default=0.1)
    class_weight: float = setting("Weight of the loss that tells conditions apart", default=0.1)
    prototype_weight: float = setting("Weight of the distance from a class's mean to the flow's centre", default=3)


SPACE = {"model.prototype_weight": {"low": 0.3, "high": 30, "log": True}}


class Flow(nn.Module):
    """Each half-block scales and shifts one half of x by a function of the other half and c."""

    def __init__(self, width: int, settings: Settings) -> None:
        super().__init__()
        self.halves = first, second = width - width // 2, width // 2
        sizes = [(second, first), (first, second)] * settings.blocks
        self.nets = nn.ModuleList(
            Mlp(given + settings.condition, settings.hidden, 2 * own, std=0.01) for given, own in sizes
        )

    def coupling(self, net: nn.Module, given: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        s, shift = net(given, c).tensor_split(2, dim=1)
        return CLAMP * s.atan(), shift

    def forward(self, x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """z, and each row's log determinant."""
        own, given = x.split(self.halves, dim=1)
        log_det = x.new_zeros(len(x))
        for net in self.nets:
            log_scale, shift = self.coupling(net, given, c)
            own, given, log_det = given, own * log_scale.exp() + shift, log_det + log_scale.sum(1)
        return torch.cat([own, given], dim=1), log_det

    def inverse(self, z: Tensor, c: Tensor) -> Tensor:
        given, own = z.split(self.halves, dim=1)
        for net in reversed(self.nets):
            log_scale, shift = self.coupling(net, given, c)
            given, own = (own - shift) / log_scale.exp(), given
        return torch.cat([given, own], dim=1)


def likelihood_loss(z: Tensor, log_det: Tensor) -> Tensor:
    """For each coordinate, less a constant."""
    return z.square().mean() / 2 - log_det.mean() / z.shape[1]


class Dfcaflow(Model):
    kept = ("flow", "relative", "shortcut")
    beta1 = 0.9
    graphed = True

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.classes = problem.semantics
        self.means = class_means(problem.x, problem.labels)
        # The anchors are the seen classes that are least, most and middlingly like the others.
        order = (normalize(problem.a) @ normalize(problem.a).sum(0)).argsort()
        self.anchors = problem.a[order[[0, -1, len(order) // 2]]]
        self.relative = nn.ModuleList(Linear(self.a_width, settings.condition) for _ in self.anchors)
        self.flow = Flow(self.width, settings)
        self.shortcut = Shortcut(self.a_width, self.width, settings.shortcut)
        self.head = Linear(settings.condition, len(self.classes))
        self.decoder = Mlp(self.width, settings.condition, settings.condition)

    def condition(self, a: Tensor) -> Tensor:
        return torch.stack(
            [relu(net(a - anchor)) for net, anchor in zip(self.relative, self.anchors, strict=True)]
        ).sum(0)

    def step(self) -> Tensors:
        settings = self.settings
        x, labels, _ = self.batch()
        c = self.condition(self.classes)
        seen = c[: len(self.means)].detach()
        shifts = self.shortcut(torch.zeros_like(self.means), self.problem.a)  # a shift is one more step of a flow
        centres = self.flow.inverse(torch.zeros_like(self.means), seen) + shifts
        noisy = x - shifts.index_select(0, labels) + settings.noise * torch.randn_like(x)
        terms = {
            "likelihood": likelihood_loss(*self.flow(noisy, c.index_select(0, labels))),
            "class": settings.class_weight * cross_entropy(self.head(c), torch.arange(len(c), device=c.device)),
            "prototype": settings.prototype_weight * mse_loss(centres, self.means),
            "cycle": mse_loss(normalize(self.decoder(centres)), seen),
        }
        self.descend(torch.stack(list(terms.values())).sum(), *self.adam)
        return terms

    def synthesize(self, a: Tensor) -> Tensor:
        z = noise(len(a), self.width, a.device, paired=True)
        return self.flow.inverse(z, self.condition(a)) + self.shortcut(torch.zeros_like(z), a)


# The published values: CUB's, and then those of other data sets.
PRESETS = {
    "paper": {
        "settings": {
            "model.hidden": 2048,
            "model.blocks": 5,
            "model.condition": 1024,
            "model.noise": 0.11,
            "model.class_weight": 2,
            "model.prototype_weight": 1,
            "model.batch": 256,
            "model.lr": 0.0003,
            "model.weight_decay": 1e-05,
            "model.length": 600,
            "synthesis.n_syn": 600,
            "classifier.lr": 0.01,
            "classifier.epochs": 30,
        },
        "space": {},
        "by_data": {
            "awa2": {
                "model.blocks": 3,
                "model.noise": 0.15,
                "model.class_weight": 0.01,
                "model.prototype_weight": 4.1,
                "model.length": 500,
                "synthesis.n_syn": 60000,
                "classifier.lr": 0.001,
            },
            "sun": {
                "model.blocks": 3,
                "model.noise": 0.15,
                "model.class_weight": 8,
                "model.prototype_weight": 10,
                "model.length": 500,
                "synthesis.n_syn": 120,
                "classifier.lr": 0.001,
            },
            "flo": {
                "model.noise": 0.03,
                "model.class_weight": 9,
                "model.prototype_weight": 3,
                "model.length": 300,
                "synthesis.n_syn": 3000,
                "classifier.lr": 0.005,
            },
        },
    }
}
