"""Keeps a second driver out of a folder. The lock dies with its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from zerodiff_core.errors import InputError

LOCK = "driver.lock"


class DriverLock:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, FileLock(folder / LOCK)

    @contextmanager
    def holding(self) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=1)  # long enough for a look by `status`
        except Timeout:
            raise InputError(f"another driver is running the sweep in {self.folder}: see `zerodiff status`") from None
        try:
            yield
        finally:
            self._lock.release()

    @property
    def held_by_another(self) -> bool:
        if not (self.folder / LOCK).exists():
            return False
        try:
            with self._lock.acquire(timeout=0):
                return False
        except Timeout:
            return True
