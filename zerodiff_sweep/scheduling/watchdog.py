"""Ends a worker's process when its run stalls, and leaves the run's stack in its log."""

import faulthandler
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zerodiff_sweep.study.options import Options

STDERR = 2
OWN_CODE_SECONDS = 2 * 3600  # a feature space or a classifier is one long call, with no heartbeat
DEFAULT_SECONDS, LEAST_SECONDS = 600, 30
BUDGET_SHARE = 0.25  # of `minutes`, that one stall may cost


def stall_seconds(options: Options) -> float:
    """How long a plug-in's code may go without a heartbeat."""
    if options.stall_minutes:
        return 60 * options.stall_minutes
    if options.minutes:
        return min(DEFAULT_SECONDS, max(LEAST_SECONDS, 60 * options.minutes * BUDGET_SHARE))
    return DEFAULT_SECONDS


class Watchdog:
    """Its timer is faulthandler's, which fires even while C code keeps the interpreter's lock."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.last_beat = time.monotonic()
        self.waiting = False

    def beat(self) -> None:
        self.last_beat = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While the run waits for the driver, or for another run, which has a watchdog of its own."""
        self.waiting = True
        try:
            yield
        finally:
            self.beat()
            self.waiting = False

    @contextmanager
    def watching(self, meanwhile: Callable[[], None]) -> Iterator[None]:
        """Watch the calling thread, and call `meanwhile` at each look."""
        watched, over = threading.get_ident(), threading.Event()
        pause = min(1, self.seconds / 10)

        def watch() -> None:
            seen = self.last_beat
            while not over.wait(pause):
                if self.last_beat != seen or self._excused(watched):
                    seen = self.last_beat
                    self._restart_timer()
                meanwhile()

        self._restart_timer()
        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            faulthandler.cancel_dump_traceback_later()

    def _excused(self, thread: int) -> bool:
        if self.waiting:
            return True
        stack = traceback.walk_stack(sys._current_frames()[thread])
        in_plugin = any(str(frame.f_globals.get("__name__")).startswith("zerodiff_plugin") for frame, _ in stack)
        return not in_plugin and time.monotonic() - self.last_beat < OWN_CODE_SECONDS

    def _restart_timer(self) -> None:
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=STDERR)
