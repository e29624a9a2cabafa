"""How a run counts now, in MLflow's terms. Unlike its scores, this changes as a sweep goes on."""

import math
import statistics
from dataclasses import dataclass, field

from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Cell, Run

COUNTING = "winner", "candidate", "result", "current"
IN_NAME = "winner", "pruned", "former winner", "superseded"  # MLflow's table shows names, but no tags until asked
SCORES = "val_h", "t1", "u", "s", "h", "ausuc"  # that a run or a cell may have had, though it has none now
UNCOUNTED = "uncounted/"


@dataclass(frozen=True)
class Standing:
    label: str
    base_name: str
    scores: dict[str, float]
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, float]:
        """A score that does not count has another name, so that it takes no part in sorting."""
        prefix = "" if self.label in COUNTING else UNCOUNTED
        return {prefix + name: value for name, value in self.scores.items()}

    @property
    def name(self) -> str:
        return f"{self.base_name} ({self.label})" if self.label in IN_NAME else self.base_name

    def gave(self, name: str) -> bool:
        """Whether a run's name is one of ours, and not one that a user chose."""
        return name == self.base_name or name in [f"{self.base_name} ({label})" for label in IN_NAME]


def run_standing(run: Run, cell: Cell, winner: Run | None, model_uri: str) -> Standing:
    """With no `winner`, as while a sweep runs, each complete run counts."""
    name = f"{str(cell)[:200]} trial {run.trial}"
    of_winner = winner is not None and run.trial == winner.trial
    if run.seed is None:
        label = "winner" if of_winner else "candidate"
        scores = {"val_h": run.val_h} if run.state in ("complete", "pruned") else {}
        if winner and not of_winner and run.state == "complete" and run.val_h == winner.val_h:
            # Of equal trials the first wins, and MLflow would sort the last on top.
            scores["val_h"] = math.nextafter(run.val_h, -math.inf)
    else:
        name += f" seed {run.seed}"
        label = "former winner" if winner and not of_winner else "result"
        scores = run.scores
    if not cell.current:
        label = "superseded"
    elif run.state != "complete":
        label = "pruned" if run.state == "pruned" else "no score"
    return Standing(label, name, scores, {"model_uri": model_uri} if run.scores else {})


def cell_standing(progress: CellProgress) -> Standing:
    """Its scores are the means over the winner's seeds."""
    cell, results = progress.cell, progress.results
    names = set.intersection(*(set(run.scores) for run in results)) if results else set()
    means = {name: statistics.fmean(run.scores[name] for run in results) for name in sorted(names)}
    return Standing("current" if cell.current else "superseded", str(cell)[:200], means)
