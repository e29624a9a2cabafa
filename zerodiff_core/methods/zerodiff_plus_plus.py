"""ZeroDiff++: two more branches with noise schedules of their own. docs/method.md says which parts are our design."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from zerodiff_core.errors import InputError
from zerodiff_core.methods.zerodiff import ZeroDiff
from zerodiff_core.methods.zerodiff.gan import Batch, Distance
from zerodiff_core.methods.zerodiff.losses import disagreement, noise_weight
from zerodiff_core.methods.zerodiff.settings import (
    BranchSettings,
    ChainSettings,
    DfgSettings,
    MutualSettings,
    ZeroDiffSettings,
)
from zerodiff_core.methods.zerodiff.synthesis import Synthesis, scatter
from zerodiff_core.nets.diffusion import Diffusion
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.model import Model, Sampler, Stream

JUDGED_BY = {"w": "adv", "m": "diff"}  # the supplement's Eq. 5 and 6
TEACHERS = {"w": ("adv", "diff"), "m": ("diff", "w")}
PILOT_ROWS, PILOT_CLASSES = 32, 32  # rows that measure a class's scatter under one branch, and classes at a time


@dataclass(frozen=True, kw_only=True)
class Settings(DfgSettings):
    branches: tuple[Literal["w", "m"], ...] = setting("The branches beside ZeroDiff's own")
    w: BranchSettings = setting("")
    m: BranchSettings = setting("")

    @property
    def extra_branches(self) -> dict[str, BranchSettings]:
        return {name: getattr(self, name) for name in self.branches}

    def unused(self) -> list[str]:
        return super().unused() + [name for name in JUDGED_BY if name not in self.branches]


@dataclass(frozen=True)
class MixedChainSettings(ChainSettings):
    mixing: Literal["balanced", "even", "own"] = setting(
        "A class's rows come from the branches in shares that even out scatter, in equal shares, or from ZeroDiff's"
    )


@dataclass(frozen=True)
class PlusPlusSettings(ZeroDiffSettings):
    dfg: Settings = setting("")
    synthesis: MixedChainSettings = setting("")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dfg.branches and not {"adv", "diff"} <= set(self.dfg.critics):
            raise InputError("the branches of ZeroDiff++ need adv and diff in dfg.critics")


# The supplement gives none of these values.
SETTINGS = {
    "dfg.branches": ["w", "m"],
    "synthesis.steps": 4,
    "synthesis.mixing": "balanced",
    "dfg.w.beta_max": 2,
    "dfg.w.weight": 1,
    "dfg.w.distillation": 1,
    "dfg.m.beta_max": 80,
    "dfg.m.weight": 1,
    "dfg.m.distillation": 1,
}
SPACE = {"dfg.w.beta_max": {"low": 1, "high": 10, "log": True}, "dfg.m.beta_max": {"low": 30, "high": 100, "log": True}}


def distillation_loss(branch: str, gaps: Tensors, t: Tensor, diffusion: Diffusion, settings: MutualSettings) -> Tensor:
    """The supplement's Eq. 7 for the W-branch, and Eq. 8 for the M-branch. `t` is on the branch's own schedule."""
    terms = [disagreement(gaps[branch] - gaps[teacher], settings) for teacher in TEACHERS[branch] if teacher in gaps]
    return (noise_weight(t, diffusion, settings) * sum(terms[1:], terms[0])).mean()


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


class MixedSynthesis(Synthesis):
    def __init__(self, models: Sequence[Model], stream: Stream) -> None:
        super().__init__(models)
        self.branches, self.stream = self.models[-1].branches, stream
        self._balances: dict[int, tuple[Tensor, Tensor]] = {}  # by the number of steps

    def chains(self, classes: Tensor, settings: Any) -> dict[str, list[Tensor]]:
        if settings.mixing == "own" or self.branches == 1:
            return super().chains(classes, settings)
        if settings.mixing == "even":
            return self.chains_of_branch(classes, settings.steps, torch.randint_like(classes, self.branches))
        shares, shifts = self._balance(settings.steps)
        branch = shares[classes].multinomial(1)[:, 0]
        views = self.chains_of_branch(classes, settings.steps, branch)
        views["v"][-1] += shifts[classes, branch]
        return views

    def _balance(self, steps: int) -> tuple[Tensor, Tensor]:
        """By class and branch: its share, and the shift to the branches' common mean, lest their gaps add scatter."""
        if steps not in self._balances:
            semantics = self.semantics[-1]
            groups = torch.arange(len(semantics), device=semantics.device).split(PILOT_CLASSES)
            with self.stream("pilot"):
                pilots = [self._pilot(classes, steps) for classes in groups]
            means, scatters = map(torch.cat, zip(*pilots, strict=True))
            self._balances[steps] = balancing_shares(scatters.nan_to_num()), means.mean(1, keepdim=True) - means
        return self._balances[steps]

    def _pilot(self, classes: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        repeated = classes.repeat_interleave(PILOT_ROWS)
        drawn = [self.chains_of_branch(repeated, steps, branch)["v"][-1] for branch in range(self.branches)]
        v = torch.stack([each.view(len(classes), PILOT_ROWS, -1) for each in drawn], dim=1)
        return v.mean(2), scatter(v)


class ZeroDiffPlusPlus(ZeroDiff):
    schema = PlusPlusSettings

    def list_distances(self) -> dict[str, Distance]:
        branches = enumerate(self.settings.extra_branches.items(), start=1)
        own = {name: Distance(JUDGED_BY[name], index, branch.weight) for index, (name, branch) in branches}
        return super().list_distances() | own

    def critic_terms(self, branches: list[Batch], gaps: Tensors) -> Tensors:
        terms = super().critic_terms(branches, gaps)
        for (name, branch), rows in zip(self.settings.extra_branches.items(), branches[1:], strict=True):
            loss = distillation_loss(name, gaps, rows.t, self.diffusion, self.settings.mutual)
            terms[f"distillation_{name}"] = branch.distillation * loss
        return terms

    def sampler(self, earlier: Sequence[Model], stream: Stream) -> Sampler:
        return MixedSynthesis([*earlier, self], stream)
