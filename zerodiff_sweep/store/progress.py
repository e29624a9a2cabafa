"""How far a cell has got."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from zerodiff_sweep.store.run import Cell, Run


@dataclass
class Mean:
    total: float = 0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1

    @property
    def value(self) -> float:
        return self.total / max(self.count, 1)


class CellProgress:
    """A cell's runs, with running totals so that a decision costs the same at any number of trials."""

    def __init__(self, cell: Cell, runs: Iterable[Run] = ()) -> None:
        self.cell = cell
        self.runs: dict[tuple[int, int | None], Run] = {}
        self.winner: Run | None = None
        self.searched = 0
        self.tried: set[str] = set()  # the searched settings of each trial
        self.trial_seconds, self.fold_seconds, self.seed_seconds = Mean(), Mean(), Mean()
        self.tuning_seconds: dict[int | None, float] = defaultdict(float)  # by seed, with None for the search
        for run in sorted(runs, key=lambda run: (run.trial, -1 if run.seed is None else run.seed)):
            self.add(run)

    def add(self, run: Run) -> None:
        self.runs[run.trial, run.seed] = run
        self.tried.add(_point(run.params))
        shared = ("backbone", "extractor") if self.cell.tuning else ("backbone",)  # the next run will find these done
        seconds = max(0, run.seconds - run.waited_seconds - run.total("seconds", shared))
        if run.finished and run.seed is None:
            self.searched += run.trial < self.cell.trials
            self.trial_seconds.add(seconds)
        if run.state != "complete":
            return
        self.tuning_seconds[run.seed] += run.total("seconds", ["extractor"])
        if run.seed is not None:
            return self.seed_seconds.add(seconds)
        self.fold_seconds.add((seconds + run.saved_seconds - run.total("saved_seconds", shared)) / len(run.fold_means))
        if self.winner is None or (run.value, -run.trial) > (self.winner.value, -self.winner.trial):
            self.winner = run

    def lead(self, run: Run) -> float:
        """Of a trial over the leader, on the folds that it has run. Folds differ far more than trials do."""
        return run.fold_means[-1] - self.winner.fold_means[len(run.fold_means) - 1] if self.winner else 0

    def trails(self, run: Run) -> bool:
        return self.winner is not None and len(run.fold_means) < len(self.winner.fold_means) and self.lead(run) < 0

    def has_tried(self, params: dict[str, Any]) -> bool:
        return _point(params) in self.tried

    def is_finished(self, trial: int, seed: int | None) -> bool:
        return (trial, seed) in self.runs and self.runs[trial, seed].finished

    @property
    def trials(self) -> list[Run]:
        return [run for run in self.runs.values() if run.seed is None]

    @property
    def confirmations(self) -> list[Run]:
        """Of the winner. Those of an earlier winner stay in the record, and count for nothing."""
        winner = self.winner.trial if self.winner else None
        return [run for run in self.runs.values() if run.seed is not None and run.trial == winner]

    @property
    def results(self) -> list[Run]:
        return [run for run in self.confirmations if run.state == "complete"]

    @property
    def faults(self) -> list[Run]:
        return [run for run in self.trials + self.confirmations if run.state in ("failed", "diverged")]

    @property
    def whole(self) -> bool:
        """A diverged trial is an outcome of the search, but a diverged seed is a score that is missing."""
        return bool(self.results) and all(run.finished and run.seed is None for run in self.faults)

    @property
    def has_failed(self) -> bool:
        """It has no score, and has tried all that it was to try."""
        tried = len(self.confirmations) >= self.cell.seeds if self.winner else len(self.trials) >= self.cell.trials
        stalled = any(run.cause.startswith("stalled") for run in self.faults)
        return bool(self.faults) and (tried or stalled) and all(run.finished or run.ended for run in self.runs.values())

    @property
    def finished_trials(self) -> int:
        """All that the winner was chosen from, which is more than the budget if that was lowered since."""
        return sum(run.finished for run in self.trials)

    @property
    def counts(self) -> tuple[str, str]:
        """Trials and seeds, each as done/planned. What ran under a larger budget still counts."""
        trials, seeds = self.finished_trials, len(self.results)
        return f"{trials}/{trials + self.trials_left}", f"{seeds}/{max(seeds, self.cell.seeds)}"

    @property
    def trials_left(self) -> int:
        return self.cell.trials - self.searched

    @property
    def seeds_left(self) -> list[int]:
        if self.winner is None:
            return list(range(self.cell.seeds)) if self.trials_left else []
        return [seed for seed in range(self.cell.seeds) if not self.is_finished(self.winner.trial, seed)]


def _point(params: dict[str, Any]) -> str:
    return repr(sorted(params.items()))
