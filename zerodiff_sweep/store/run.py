"""What a sweep is made of: cells, and their runs."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.keys import digest

# These spend the budget and never change. A run in any other state is taken up again by the next driver.
OUTCOMES = ("complete", "pruned", "diverged")


@dataclass
class Cell:
    dataset: str
    semantics: str
    ratio: float
    method: str
    revision: str
    recipe: Recipe
    device: str
    precision: str
    trials: int
    seeds: int
    current: bool = True  # false once another revision of its method has taken its place
    family: str = ""  # its method's name in the spec, without the varied settings
    varied: dict[str, Any] = field(default_factory=dict)
    probes: list[str] = field(default_factory=list)
    preset: str = ""
    adapt: bool = False  # its confirmations are also scored after adaptation
    code: dict[str, str] = field(default_factory=dict)  # a hash of each module and backbone that its results depend on

    @property
    def line(self) -> tuple[str, bool]:
        """What its revision is one of. On images a method has more stages and settings."""
        return self.method, self.recipe.on_images

    @cached_property
    def tuning(self) -> str:
        """Equal for cells that share fine-tuned extractors. Empty with no fine-tuning, or if each trial has its own."""
        recipe = self.recipe
        if recipe.settings.get("extractor.tune", "none") == "none" or any(
            name.startswith("extractor.") for name in recipe.space
        ):
            return ""
        return digest(
            self.dataset, self.ratio, {k: v for k, v in recipe.settings.items() if k.startswith("extractor.")}
        )

    @cached_property
    def id(self) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", f"{self.dataset[:30]} {self.ratio * 100:g} {self.method[:30]}").strip("-")
        return f"{name}-{digest(self.dataset, self.ratio, self.method, self.revision)[:12]}"

    @property
    def columns(self) -> list[str]:
        return [f"{self.dataset.removesuffix(f':{self.semantics}')} ({self.semantics})", self.percent, self.method]

    @property
    def percent(self) -> str:
        return f"{self.ratio * 100:g}%"

    def __str__(self) -> str:
        return f"{self.dataset} {self.percent} {self.method}"


@dataclass
class Run:
    """A search trial, or with a seed, a confirmation of that trial."""

    cell: str
    trial: int
    seed: int | None
    params: dict[str, Any]  # the searched settings
    state: str = "running"  # or "interrupted", "failed", or an outcome
    started: float = field(default_factory=time.time)
    ended: float | None = None
    fold_means: list[float] = field(default_factory=list)  # the objective over the folds so far, after each
    choice: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    by_class: dict[str, list[float]] = field(
        default_factory=dict
    )  # each class's accuracy, by "seen", "unseen" and "t1"
    cause: str = ""
    traceback: str = ""
    seconds: float = 0
    waited_seconds: float = 0  # for a stage that another run was computing
    peak_mb: float = 0
    threads: int = 0
    host: str = ""
    sharers: int = 0  # its share of a GPU is one over this; 0 if it has none
    costs: dict[str, dict[str, int | float]] = field(default_factory=dict)
    points: list[list[Any]] = field(default_factory=list)  # of its curves: [name, step, value]
    details: dict[str, Any] = field(default_factory=dict)  # of a confirmation: class names, confusions, probes
    sampler_notes: dict[str, Any] = field(default_factory=dict)  # what Optuna keeps with a trial, such as a generation

    @property
    def id(self) -> str:
        return f"{self.cell}/trial-{self.trial}" + ("" if self.seed is None else f"-seed-{self.seed}")

    @property
    def title(self) -> str:
        return f"trial {self.trial}" if self.seed is None else f"seed {self.seed} of trial {self.trial}"

    @property
    def version(self) -> str:
        """Changes whenever its file does."""
        return f"{self.state} {self.ended}"

    @property
    def finished(self) -> bool:
        return self.state in OUTCOMES

    @property
    def val_h(self) -> float:
        return float(self.choice["val_h"])

    @property
    def value(self) -> float:
        """Of the sweep's objective, in validation."""
        return float(self.choice.get("value", self.val_h))

    @property
    def saved_seconds(self) -> float:
        return self.total("saved_seconds", self.costs)

    def total(self, figure: str, stages: Iterable[str]) -> float:
        return sum(self.costs[stage][figure] for stage in stages if stage in self.costs)

    def check(self, stored_as: str) -> None:
        """Raises if a file's content could not have been a run's."""
        if self.id != stored_as or self.state not in (*OUTCOMES, "running", "interrupted", "failed"):
            raise ValueError("it is another run's, or has no state")
        numbers = [*self.fold_means, *self.scores.values(), self.saved_seconds]
        if self.state in ("complete", "pruned"):
            numbers += [self.choice[name] for name in ("val_h", "checkpoint", "penalty")]
            numbers += [self.fold_means[0]] if self.seed is None else [self.scores["h"], *self.by_class["unseen"]]
        if not all(map(math.isfinite, numbers)):
            raise ValueError("a number is not finite")

    def settings(self, cell: Cell) -> dict[str, Any]:
        return cell.recipe.settings | self.params | dict(self.choice.get("cheap", {}))

    def again(self) -> Run:
        """A new attempt, under the same id."""
        choice = {} if self.seed is None else self.choice
        run = Run(self.cell, self.trial, self.seed, self.params, started=self.started, choice=choice)
        return replace(run, sampler_notes=self.sampler_notes)

    def orphaned(self) -> Run:
        """As it stands when its driver is gone."""
        return replace(self, state="interrupted") if self.state == "running" else self

    def slim(self) -> Run:
        """Without what only the record needs, so that memory does not grow with the curves."""
        return replace(self, points=[], details={}, traceback="")
