"""Stage results on disk, shared by all processes that use the same folder."""

import os
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError

from zerodiff_core.runtime import tensors
from zerodiff_core.runtime.tensors import Tensors

RESUME = "resume"


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit_bytes: float = float("inf")

    def lock(self, key: str) -> AbstractContextManager[object]:
        """Held while `key` is computed, so that a second process waits for the result. It dies with its holder."""
        return FileLock(self.folder / "locks" / key)

    def get(self, key: str, entry: str, device: str) -> Tensors | None:
        path = self.path(key, entry)
        try:
            os.utime(path)
            value = tensors.load(path)
        except FileNotFoundError, SafetensorError:
            return None
        if int(value.pop("checksum", -1)) != tensors.checksum(value):
            return None
        return {name: tensor.to(device) for name, tensor in value.items()}

    def put(self, key: str, entry: str, value: Tensors) -> None:
        checked = value | {"checksum": torch.tensor(tensors.checksum(value))}
        tensors.save(checked, self.path(key, entry))
        self.trim()

    def drop(self, key: str, entry: str) -> None:
        self.path(key, entry).unlink(missing_ok=True)

    def path(self, key: str, entry: str) -> Path:
        return self.folder / "stages" / f"{key}.{entry}.stage"

    def trim(self) -> None:
        """Evict the least recently used entries."""
        entries = []
        for entry in os.scandir(self.folder / "stages"):
            with suppress(FileNotFoundError):  # another process trims too
                if entry.name.endswith(".stage"):
                    stat = entry.stat()
                    entries.append((stat.st_mtime_ns, stat.st_size, entry.path))
        excess = sum(size for _, size, _ in entries) - self.limit_bytes
        for _, size, path in sorted(entries):
            if excess <= 0:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size
