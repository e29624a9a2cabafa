"""Sends a folder's files to S3, in order. During an outage they wait on disk, and a thread keeps trying."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from zerodiff_sweep.store.bucket import Bucket, Refused, S3Error

BEAT_SECONDS = 3


class UploadQueue:
    def __init__(self, folder: Path, bucket: Bucket, beat: Callable[[], object] = lambda: None) -> None:
        """`beat` is called every few seconds. While it raises `S3Error`, nothing is sent."""
        self.folder, self.bucket, self.beat = folder, bucket, beat
        self.waiting: deque[str] = deque()
        self.refused: dict[str, Refused] = {}  # these are set aside, so that they hold up no other file
        self.error: S3Error | None = None
        self._removed: set[str] = set()
        self._sending, self._closed, self._woken = threading.Lock(), threading.Event(), threading.Event()
        self._beating = True
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in (self._beat, self._retry)]
        for thread in self._threads:
            thread.start()

    def send(self, *keys: str) -> None:
        """When this returns the files are in S3, unless it is down or refuses them."""
        self.waiting.extend(keys)
        self.unless_down(self._drain)

    def send_later(self, key: str) -> None:
        """Without waiting. A file that changes faster than it can be sent waits only once."""
        if key not in list(self.waiting)[1:]:
            self.waiting.append(key)
        if not self.error:
            self._woken.set()

    def remove_later(self, key: str) -> None:
        """From S3, after any upload of it that is under way. The file is gone already."""
        self._removed.add(key)
        self.send_later(key)

    def unless_down[T](self, call: Callable[[], T]) -> T | None:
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
        self._woken.set()
        for thread in self._threads:
            thread.join()

    def _drain(self) -> None:
        while self.waiting and self._beating and not self._closed.is_set():
            with self._sending:
                if self.waiting:
                    self._transfer(self.waiting[0])
                    self.waiting.popleft()

    def _transfer(self, key: str) -> None:
        self.refused.pop(key, None)
        try:
            if key in self._removed and not (self.folder / key).exists():
                self.bucket.delete(key)
                self._removed.discard(key)
            with suppress(FileNotFoundError):  # the cache has evicted it
                self.bucket.upload(key, self.folder / key)
        except Refused as error:
            self.refused[key] = error

    def _beat(self) -> None:
        """It has a thread of its own, so that a long upload cannot hold it up."""
        while not self._closed.wait(BEAT_SECONDS):
            try:
                self.beat()
                self._beating = True
            except S3Error as error:
                self._beating, self.error = False, error

    def _retry(self) -> None:
        while not self._closed.is_set():
            self._woken.wait(BEAT_SECONDS)
            self._woken.clear()
            try:
                if self._beating:
                    self._drain()
                    self.error = None if self._beating else self.error
            except S3Error as error:
                self.error = error
