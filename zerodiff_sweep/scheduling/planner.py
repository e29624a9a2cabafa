"""Decides which run starts next, and what becomes of a run's updates. It knows nothing of Ray."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence

from zerodiff_sweep.launch.site import Capacity
from zerodiff_sweep.scheduling.update import Update
from zerodiff_sweep.scheduling.watchdog import stall_seconds
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.store.time_left import run_seconds, tuning_left
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.search import suggest

ATTEMPTS = 4  # at a run that crashes, by one driver
STALLS = 3  # in a row, after which a cell starts no more trials, or no more seeds


class Planner:
    def __init__(
        self,
        cells: Sequence[CellProgress],
        record: Record,
        options: Options,
        capacity: Capacity,
        deadline: float,
        on_change: Callable[[Run], None],
    ) -> None:
        self.cells = {progress.cell.id: progress for progress in cells}
        self.ladders = defaultdict(list)  # a method's cells on a data set, at each ratio
        for progress in cells:
            self.ladders[progress.cell.dataset, progress.cell.method].append(progress)
        self.record, self.options, self.deadline, self.on_change = record, options, deadline, on_change
        self.capacity = capacity
        self.sharers = dict.fromkeys(self.cells, capacity.sharers)
        self.trials = {
            name: deque(n for n in range(progress.cell.trials) if not progress.is_finished(n, None))
            for name, progress in self.cells.items()
        }
        self.seeds: dict[str, deque[int]] = {}  # a cell enters when its search is over
        self.retries: deque[Run] = deque()
        self.running: Counter[str] = Counter()
        self.crashes: Counter[str] = Counter()
        self.stalls: Counter[str] = Counter()  # by cell, since its last finished run
        self.busy_seconds = 0.0
        self.out_of_time = False

    @property
    def done(self) -> bool:
        self._open_confirmations()
        return not (self.retries or self.running.total() or any(self.trials.values()) or any(self.seeds.values()))

    def start(self) -> Run | None:
        """The next run, already in the record. None if all that is left has to wait."""
        run = self._next_retry() or self._next_trial() or self._next_confirmation()
        if run:
            run.sharers = self.sharers[run.cell]
            self.running[run.cell] += 1
            self._store(run)
        return run

    def report(self, run: Run, update: Update) -> bool:
        """Take in what a worker sent, and say whether the attempt is over."""
        update.apply(run)
        between_folds = run.state == "running" and update.fold_means
        if between_folds and self.options.prune and self.cells[run.cell].trails(run):
            run.state = "pruned"
        if run.state == "running":
            self.on_change(run)
            return False
        self.running[run.cell] -= 1
        self.busy_seconds += run.seconds - run.waited_seconds
        if update.trouble == "stall":
            self._count_stall(run)
        elif run.finished:
            self.stalls[run.cell] = 0
        elif self._grant_retry(run, update):
            run.state = "running"
            self.retries.append(run)
            return True
        run.ended = time.time()
        self._store(run)
        return True

    def _grant_retry(self, run: Run, update: Update) -> bool:
        if update.trouble == "gpu_memory" and run.sharers > 1:  # the cell's later runs would fail the same way
            self.sharers[run.cell] = min(self.sharers[run.cell], run.sharers // 2)
        elif update.state == "failed":
            self.crashes[run.id] += 1
        return self.crashes[run.id] < ATTEMPTS

    def _count_stall(self, run: Run) -> None:
        """A stall takes long to notice, so it is never retried, and a cell that keeps stalling is given up."""
        self.stalls[run.cell] += 1
        no_time_for_another = time.monotonic() + stall_seconds(self.options) > self.deadline
        if self.stalls[run.cell] >= STALLS or no_time_for_another:
            queues = self.trials if run.seed is None else self.seeds
            queues[run.cell].clear()

    def _store(self, run: Run) -> None:
        self.record.save(run)  # first, so that nothing else knows of a result that could still be lost
        self.cells[run.cell].add(run.slim())
        self.on_change(run)

    def _next_retry(self) -> Run | None:
        return self.retries.popleft().again() if self.retries else None

    def _next_trial(self) -> Run | None:
        if time.monotonic() + self._seconds_to_wrap_up() > self.deadline:
            for name, queue in self.trials.items():
                if queue and self.cells[name].winner:  # a cell with nothing to confirm searches on
                    queue.clear()
                    self.out_of_time = True
        # Spreading over cells lets a trial learn from the last, and keeps two from waiting on one stage.
        waiting = [name for name, queue in self.trials.items() if queue]
        if not waiting:
            return None
        name = min(waiting, key=lambda name: (self.running[name], self.trials[name][0]))
        progress, number = self.cells[name], self.trials[name].popleft()
        if earlier := progress.runs.get((number, None)):
            return earlier.again()
        return suggest(progress, number, self.options.sampler, self._smaller(progress))

    def _smaller(self, progress: CellProgress) -> CellProgress | None:
        """The same method with the next fewer rows. A cell with more has seen rows that this one may not."""
        cell = progress.cell
        same = self.ladders[cell.dataset, cell.method]
        return max((each for each in same if each.cell.ratio < cell.ratio), key=lambda e: e.cell.ratio, default=None)

    def _next_confirmation(self) -> Run | None:
        self._open_confirmations()
        waiting = [name for name, queue in self.seeds.items() if queue]
        if not waiting:
            return None
        name = min(waiting, key=lambda name: self.seeds[name][0])
        progress, seed = self.cells[name], self.seeds[name].popleft()
        winner = progress.winner
        assert winner
        if earlier := progress.runs.get((winner.trial, seed)):
            return earlier.again()
        return Run(name, winner.trial, seed, winner.params, choice=winner.choice)

    def _open_confirmations(self) -> None:
        retrying = {run.cell for run in self.retries}
        for name, progress in self.cells.items():
            if not (name in self.seeds or self.trials[name] or self.running[name] or name in retrying):
                self.seeds[name] = deque(progress.seeds_left if progress.winner else [])

    def _seconds_to_wrap_up(self) -> float:
        """For one more trial that runs all its folds, and then all confirmations."""
        cells = list(self.cells.values())
        seeds = [seed for _, seed in run_seconds(cells)]
        trial = (self.options.fold_count or 1) * max(cell.fold_seconds.value for cell in cells)
        work = sum(seed * cell.cell.seeds for cell, seed in zip(cells, seeds, strict=True)) + tuning_left(cells)
        return trial + work / self.capacity.workers + max(seeds)
