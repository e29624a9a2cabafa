"""Sends a folder's files to S3, in order. During an outage they wait on disk, and a thread keeps trying."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from zerodiff_sweep.store.bucket import Bucket, S3Error

T = TypeVar("T")
BEAT_SECONDS = 3


class UploadQueue:
    def __init__(self, folder: Path, bucket: Bucket, beat: Callable[[], object] = lambda: None) -> None:
        """`beat` is called every few seconds. While it raises `S3Error`, nothing is sent."""
        self.folder, self.bucket, self.beat = folder, bucket, beat
        self.waiting: deque[str] = deque()
        self.error: S3Error | None = None
        self._sending, self._closed = threading.Lock(), threading.Event()
        self._beating = True
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in (self._beat, self._retry)]
        for thread in self._threads:
            thread.start()

    def send(self, *keys: str) -> None:
        """When this returns the files are in S3, unless it is down."""
        self.waiting.extend(keys)
        self.unless_down(self._drain)

    def unless_down(self, call: Callable[[], T]) -> T | None:
        """Only the first call of an outage waits for a timeout."""
        try:
            return None if self.error else call()
        except S3Error as error:
            self.error = error
            return None

    def close(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while self.waiting and time.monotonic() < deadline:
            time.sleep(0.1)
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _drain(self) -> None:
        while self.waiting and self._beating and not self._closed.is_set():
            with self._sending:
                if self.waiting:
                    with suppress(FileNotFoundError):  # the cache has evicted it
                        self.bucket.put(self.waiting[0], (self.folder / self.waiting[0]).read_bytes())
                    self.waiting.popleft()

    def _beat(self) -> None:
        """It has a thread of its own, so that a long upload cannot hold it up."""
        while not self._closed.wait(BEAT_SECONDS):
            try:
                self.beat()
                self._beating = True
            except S3Error as error:
                self._beating, self.error = False, error

    def _retry(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            try:
                if self._beating:
                    self._drain()
                    self.error = None if self._beating else self.error
            except S3Error as error:
                self.error = error
