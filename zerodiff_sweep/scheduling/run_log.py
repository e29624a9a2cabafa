"""What a run prints. It goes to a file on the worker's node, which outlives a worker that is killed."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NAME = "log.txt"
LIMIT_BYTES = 1 << 20
GAP = b"\n[... the middle of this log is left out ...]\n"
_LIBC = ctypes.CDLL(None)


class RunLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._given = b""

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """By file descriptor, so that it includes C code and child processes."""
        _flush()
        originals = {stream: os.dup(stream) for stream in (1, 2)}
        with self.path.open("ab") as file:
            for stream in originals:
                os.dup2(file.fileno(), stream)
        try:
            yield
        finally:
            _flush()
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)
            self.path.unlink(missing_ok=True)

    def read(self) -> bytes:
        """Its start and its end, if it is over the limit."""
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= LIMIT_BYTES:
                return file.read(LIMIT_BYTES)
            start = file.read(LIMIT_BYTES // 2 - len(GAP))
            file.seek(-LIMIT_BYTES // 2, os.SEEK_END)
            return start + GAP + file.read(LIMIT_BYTES // 2)

    def if_changed(self) -> bytes | None:
        _flush()
        before, self._given = self._given, self.read()
        return None if self._given == before else self._given

    def trim(self) -> None:
        """Keep a run that prints without end from filling the disk."""
        with suppress(OSError):
            if self.path.stat().st_size > 2 * LIMIT_BYTES:
                kept = self.read()
                with self.path.open("r+b") as file:
                    file.write(kept)
                    file.truncate()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # the disk is full, or a plug-in closed it
            stream.flush()
    _LIBC.fflush(None)
