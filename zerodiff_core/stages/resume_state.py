"""Saves a training's state beside it, so that the training waits only for one copy in memory."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from zerodiff_core.runtime.cache import RESUME
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.tensors import Tensors

SHARE = 0.04  # of a run's time that saving may take. A large state on a slow disk is saved less often


class ResumeState:
    def __init__(self, key: str, runtime: Runtime) -> None:
        self.key, self.runtime = key, runtime
        self.due = time.monotonic() + runtime.resume_seconds
        self.saving: Future[None] | None = None

    def load(self) -> Tensors | None:
        return self.runtime.cache.get(self.key, RESUME, "cpu")

    def offer(self, state: Callable[[], Tensors]) -> None:
        """Save it, if that is due and the last save is over."""
        always = not self.runtime.resume_seconds
        if not always and (time.monotonic() < self.due or (self.saving and not self.saving.done())):
            return
        self.wait()
        start = time.monotonic()
        copy = {name: tensor.detach().to("cpu", copy=True) for name, tensor in state().items()}
        writer = ThreadPoolExecutor(1)
        self.saving = writer.submit(self._write, copy, time.monotonic() - start)
        writer.shutdown(wait=False)

    def wait(self) -> None:
        """For the save under way. Its error, such as a full disk, is raised here."""
        saving, self.saving = self.saving, None
        if saving:
            saving.result()

    def drop(self) -> None:
        self.wait()
        self.runtime.cache.drop(self.key, RESUME)

    def _write(self, state: Tensors, copy_seconds: float) -> None:
        start = time.thread_time()  # on a busy machine, it is taken from the training
        self.runtime.cache.put(self.key, RESUME, state)
        cost = copy_seconds + time.thread_time() - start
        self.due = time.monotonic() + max(self.runtime.resume_seconds, cost / SHARE)
