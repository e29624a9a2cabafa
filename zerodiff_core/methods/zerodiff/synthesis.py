"""Rows for classes (Algorithm 3): R draws r from the semantics, and G draws v from both."""

import torch
from torch import Tensor

from zerodiff_core.methods.zerodiff.networks import VIEWS, Generator, Shape, shape_of
from zerodiff_core.methods.zerodiff.settings import BranchedChainSettings, ChainSettings, ZeroDiffSettings
from zerodiff_core.nets.layers import place
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, part
from zerodiff_core.stages.feature_space import apply_semantics
from zerodiff_core.stages.synthesis import CHUNK
from zerodiff_core.stages.task import Checkpoint, Task

PILOT = 32  # rows that measure a class's scatter under one branch


def scatter(x: Tensor) -> Tensor:
    """The supplement's Eq. 1: the mean distance from the mean. [..., rows, width] -> [...]."""
    return (x - x.mean(-2, keepdim=True)).norm(dim=-1).mean(-1)


def balancing_shares(scatters: Tensor) -> Tensor:
    """Each branch's share of a class's rows, from its scatter under each. Both are [classes, branches].

    A class mixes ZeroDiff's branch, the first, with the one that pulls its scatter hardest towards the median class's.
    """
    wanted = scatters[:, :1].median() - scatters[:, :1]
    pull, other = ((scatters - scatters[:, :1]) * wanted.sign()).max(1, keepdim=True)
    share = (wanted.abs() / pull.clamp_min(1e-12)).clamp_max(1) * (pull > 0)
    shares = torch.zeros_like(scatters).scatter_(1, other, share)
    shares[:, :1] += 1 - share
    return shares


class Sampler:
    def __init__(self, shape: Shape, weights: Tensors, hardware: Hardware) -> None:
        with hardware.stream("load"):
            self.generator = Generator(shape)
        self.generator.load_state_dict(weights, assign=True)
        place(self.generator, hardware)
        self.diffusion = shape.diffusion(hardware.device)

    def __call__(self, a: Tensor, r: Tensor, steps: int, branch: Tensor | int = 0) -> list[Tensor]:
        """The states of a chain for each row of `a`. `r` has no columns where it is no condition. z and r hold."""
        generator = self.generator
        z, noise = (torch.randn(len(a), width, device=a.device) for width in (generator.shape.z, generator.shape.x))
        return self.diffusion.chain(lambda x, t: generator.activate(generator(z, a, r, x, t)), noise, steps, branch)


class Synthesis:
    def __init__(self, checkpoint: Checkpoint, task: Task, settings: ZeroDiffSettings, hardware: Hardware) -> None:
        state, stages = checkpoint.state, settings.generators
        self.a = {stage: apply_semantics(part(state, f"a.{stage}"), task.semantics) for stage in stages}
        self.samplers = {
            stage: Sampler(shape_of(stage, settings, checkpoint.real, a), part(state, stage), hardware)
            for stage, a in self.a.items()
        }
        self.task, self.hardware = task, hardware
        self.branches = 1 + len(settings.dfg.extra_branches) * ("dfg" in stages)
        self._balances: dict[int, tuple[Tensor, Tensor]] = {}  # by the number of steps

    def __call__(self, classes: Tensor, settings: ChainSettings) -> Tensors:
        return {view: states[-1] for view, states in self.chains(classes, settings).items()}

    def chains(self, classes: Tensor, settings: ChainSettings) -> dict[str, list[Tensor]]:
        mixing = settings.mixing if isinstance(settings, BranchedChainSettings) and self.branches > 1 else "own"
        if mixing == "own":
            return self._chains(classes, settings.steps, 0)
        if mixing == "even":
            return self._chains(classes, settings.steps, torch.randint_like(classes, self.branches))
        shares, shifts = self._balance(settings.steps)
        branch = shares[classes].multinomial(1)[:, 0]
        views = self._chains(classes, settings.steps, branch)
        views["v"][-1] += shifts[classes, branch]
        return views

    def _balance(self, steps: int) -> tuple[Tensor, Tensor]:
        """By class and branch: its share, and the shift to the branches' common mean, lest their gaps add scatter."""
        if steps not in self._balances:
            groups = torch.arange(len(self.task.semantics), device=self.hardware.device).split(CHUNK // PILOT)
            with self.hardware.stream(self.task.stream, "pilot"):
                means, scatters = map(torch.cat, zip(*(self._pilot(each, steps) for each in groups), strict=True))
            self._balances[steps] = balancing_shares(scatters.nan_to_num()), means.mean(1, keepdim=True) - means
        return self._balances[steps]

    def _pilot(self, classes: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        drawn = [self._chains(classes.repeat_interleave(PILOT), steps, b)["v"][-1] for b in range(self.branches)]
        v = torch.stack([each.view(len(classes), PILOT, -1) for each in drawn], dim=1)
        return v.mean(2), scatter(v)

    def _chains(self, classes: Tensor, steps: int, branch: Tensor | int) -> dict[str, list[Tensor]]:
        views: dict[str, list[Tensor]] = {}
        for stage, sampler in self.samplers.items():
            a = self.a[stage][classes]
            r = views["r"][-1] if views else a[:, :0]
            views[VIEWS[stage]] = sampler(a, r, steps, branch if stage == "dfg" else 0)
        return views
