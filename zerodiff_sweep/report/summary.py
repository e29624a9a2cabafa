"""Where a sweep stands, and what it has found. The page, `status` and MLflow's description all draw on this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from zerodiff_sweep.report.notes import counted, fault_lines, reuse_lines
from zerodiff_sweep.report.pooling import pooled
from zerodiff_sweep.report.results import results_table
from zerodiff_sweep.report.tables import Table, escaped
from zerodiff_sweep.report.verdicts import findings
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import OUTCOMES
from zerodiff_sweep.store.time_left import duration, seconds_left


@dataclass
class Summary:
    manifest: Manifest
    all_cells: Sequence[CellProgress]  # with the superseded ones
    running: bool

    @classmethod
    def of(cls, record: Record) -> Summary:
        manifest = record.manifest()
        return cls(manifest, [CellProgress(cell, record.runs(cell)) for cell in manifest.cells], record.driven)

    @cached_property
    def cells(self) -> list[CellProgress]:
        return [progress for progress in self.all_cells if progress.cell.current]

    @cached_property
    def left(self) -> int:
        return sum(progress.trials_left + len(progress.seeds_left) for progress in self.cells)

    @cached_property
    def total(self) -> int:
        return self.left + sum(progress.finished_trials + len(progress.results) for progress in self.cells)

    @property
    def state(self) -> str:
        seconds = seconds_left(self.cells, self.manifest.workers)
        rest = f"{self.left:,} of {counted(self.total, 'run')} left" + (
            f", about {duration(seconds)}" if seconds else ""
        )
        if self.running:
            return f"Running: {rest}."
        return f"Stopped: {rest}. The same command resumes." if self.left else "Finished."

    @property
    def under_way(self) -> list[str]:
        runs = ((each.cell, run) for each in self.cells for run in each.runs.values() if run.state == "running")
        return [f"{cell}, {run.title}" for cell, run in runs] if self.running else []

    @property
    def progress(self) -> Table:
        rows = []
        for progress in self.cells:
            states = Counter(run.state for run in progress.trials)
            running = sum(run.state == "running" for run in progress.runs.values()) if self.running else 0
            counts = [*(states[state] for state in (*OUTCOMES, "failed")), running]
            best = f"{progress.winner.val_h:.1f}" if progress.winner else ""
            trials, seeds = progress.counts
            rows.append([*progress.cell.columns, trials, *map(str, counts), best, seeds])
        header = ["Data", "Kept", "Method", "Trials", *OUTCOMES, "failed", "running", "Best val H", "Seeds"]
        notes = [self.state, *reuse_lines(self.cells), *fault_lines(self.cells)]
        return Table(self.manifest.title, header, rows, notes, cells=[progress.cell.id for progress in self.cells])

    @cached_property
    def shown(self) -> tuple[Manifest, Sequence[CellProgress]]:
        """A cell for each row of the table."""
        return pooled(self.manifest, self.cells)

    @cached_property
    def table(self) -> Table:
        return results_table(*self.shown)

    @cached_property
    def findings(self) -> list[tuple[str, str]]:
        return findings(*self.shown)

    def description(self) -> str:
        """Markdown for MLflow, which puts no space between a table's columns."""
        title, _, table = self.table.main.markdown(padding="\u2003").partition("\n\n")
        found = [f"- {escaped(f'{place} {text}')}" for place, text in self.findings]
        return "\n".join([title, "", self.state, "", *found, "", table])
