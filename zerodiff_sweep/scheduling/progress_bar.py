"""The progress of a running sweep: a bar in a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Sequence
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from zerodiff_sweep.console import console
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.time_left import duration, seconds_left

LINE_SECONDS = 15


class ProgressBar:
    def __init__(self, cells: Sequence[CellProgress], workers: int, deadline: float) -> None:
        self.cells, self.workers, self.deadline = cells, workers, deadline
        self.total = sum(progress.cell.trials + progress.cell.seeds for progress in cells)
        columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.task = self.bar.add_task("starting Ray", total=self.total)
        self.printed = -math.inf

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.stop()

    def update(self) -> None:
        now = time.monotonic()
        done = self.total - sum(progress.trials_left + len(progress.seeds_left) for progress in self.cells)
        seconds = min(seconds_left(self.cells, self.workers), self.deadline - now)
        text = f"{done}/{self.total} runs" + (f", about {duration(seconds)} left" if seconds > 0 else "")
        self.bar.update(self.task, completed=done, description=text)
        if not console.is_terminal and now - self.printed > LINE_SECONDS:
            console.print(text)
            self.printed = now
