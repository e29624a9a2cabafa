"""How a run counts now, in MLflow's terms. Unlike its scores, this changes as a sweep goes on."""

import math
import re
import statistics
from dataclasses import dataclass, field

from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Cell, Run

COUNTING = "winner", "candidate", "result", "current"
IN_NAME = "winner", "pruned", "former winner", "superseded"  # MLflow's table shows names, but no tags until asked
SCORES = "val_h", "t1", "u", "s", "h", "ausuc"  # that a run or a cell may have had, though it has none now
NAMED = {"h": "H", "val_h": "val H"}  # the score in a name
UNCOUNTED = "uncounted/"


@dataclass(frozen=True)
class Standing:
    label: str
    cell: Cell = field(compare=False)
    run: str  # such as "trial 3", and empty for a cell
    scores: dict[str, float]
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, float]:
        """A score that does not count has another name, so that it takes no part in sorting."""
        prefix = "" if self.label in COUNTING else UNCOUNTED
        return {prefix + name: value for name, value in self.scores.items()}

    @property
    def name(self) -> str:
        """MLflow's first view shows only the start of each name, so what differs comes first."""
        score = next((f"{text} {self.scores[key]:.1f}" for key, text in NAMED.items() if key in self.scores), "")
        return " ".join(
            filter(None, [self.run, score, f"({self.label})" if self.label in IN_NAME else "", self._place])
        )

    @property
    def _place(self) -> str:
        return f"{self.cell.percent} {self.cell.method[:100]} {self.cell.dataset[:100]}"

    def gave(self, name: str) -> bool:
        """Whether a run's name is one of ours, from this release or an earlier one, and not one that a user chose."""
        label = rf"(\(({'|'.join(IN_NAME)})\) )?"
        ours = rf"((trial|seed) \d+ )?((val )?H [\d.]+ )?{label}{re.escape(self._place)} "
        earlier = rf"{re.escape(str(self.cell)[:200])} (trial \d+ (seed \d+ )?)?{label}"
        return bool(re.fullmatch(f"{ours}|{earlier}", f"{name} "))


def run_standing(run: Run, cell: Cell, winner: Run | None, model_uri: str) -> Standing:
    """With no `winner`, as while a sweep runs, each complete run counts."""
    name = f"trial {run.trial}" if run.seed is None else f"seed {run.seed}"
    of_winner = winner is not None and run.trial == winner.trial
    if run.seed is None:
        label = "winner" if of_winner else "candidate"
        scores = {"val_h": run.val_h} if run.state in ("complete", "pruned") else {}
        if winner and not of_winner and run.state == "complete" and run.val_h == winner.val_h:
            # Of equal trials the first wins, and MLflow would sort the last on top.
            scores["val_h"] = math.nextafter(run.val_h, -math.inf)
    else:
        label = "former winner" if winner and not of_winner else "result"
        scores = run.scores
    if not cell.current:
        label = "superseded"
    elif run.state != "complete":
        label = "pruned" if run.state == "pruned" else "no score"
    return Standing(label, cell, name, scores, {"model_uri": model_uri} if run.scores else {})


def cell_standing(progress: CellProgress, model_uri: str) -> Standing:
    """Its scores are the means over the winner's seeds. The winner can change, so its settings are tags."""
    cell, results = progress.cell, progress.results
    names = set.intersection(*(set(run.scores) for run in results)) if results else set()
    means = {name: statistics.fmean(run.scores[name] for run in results) for name in sorted(names)}
    tags = {"model_uri": model_uri} if model_uri else {}
    if winner := progress.winner:
        chosen = winner.settings(cell) | {name: winner.choice[name] for name in ("checkpoint", "penalty")}
        names_shown = [*cell.recipe.space, *cell.recipe.cheap, "checkpoint", "penalty"]
        tags |= {f"winner.{name}": str(chosen[name]) for name in names_shown} | {"winner": f"trial {winner.trial}"}
    return Standing("current" if cell.current else "superseded", cell, "", means, tags)
