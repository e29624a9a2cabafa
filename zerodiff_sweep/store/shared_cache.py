"""The stage cache of several machines: each node's own, with S3 behind it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache

from zerodiff_core.runtime.cache import RESUME, Cache
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.uploads import UploadQueue

_uploads = cache(UploadQueue)  # one for each process, since it outlives a run


@dataclass(frozen=True, kw_only=True)
class SharedCache(Cache):
    """During an outage it is the node's own cache, which costs time and changes no result."""

    bucket: Bucket
    claim: Callable[[str], AbstractContextManager[object]]

    @property
    def uploads(self) -> UploadQueue:
        return _uploads(self.folder / "stages", self.bucket)

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        with self.claim(key), super().lock(key):
            yield
            self.uploads.send()  # a node that waits for this stage looks in S3 next

    def get(self, key: str, entry: str, device: str) -> Tensors | None:
        # Another node may have trained on from the state that this one has.
        if entry != RESUME and (value := super().get(key, entry, device)) is not None:
            return value
        path = self.path(key, entry)
        if path.name not in list(self.uploads.waiting) and self.uploads.unless_down(
            lambda: self.bucket.download(path.name, path)
        ):
            self.trim()
        return super().get(key, entry, device)

    def put(self, key: str, entry: str, value: Tensors) -> None:
        super().put(key, entry, value)
        self.uploads.send_later(self.path(key, entry).name)

    def drop(self, key: str, entry: str) -> None:
        if self.path(key, entry).exists():
            super().drop(key, entry)
            self.uploads.remove_later(self.path(key, entry).name)


def trim_bucket(bucket: Bucket, limit_bytes: float) -> None:
    """Keep the newest entries."""
    for key, entry in sorted(
        bucket.listing(deep=False).items(), key=lambda item: item[1]["LastModified"], reverse=True
    ):
        if key.endswith(".stage") and (limit_bytes := limit_bytes - entry["Size"]) < 0:
            bucket.delete(key)
