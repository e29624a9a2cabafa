"""A sweep's folder. `sweep.json` and `record/` are the truth, and everything else can be rebuilt from them."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zerodiff_core.errors import InputError
from zerodiff_core.files import write_json
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.run import Cell, Run


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self._manifest = self.folder / "sweep.json"
        self._lock = FileLock(self.folder / "driver.lock")

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    def manifest(self) -> Manifest:
        if not self.exists:
            raise InputError(f"{self.folder} holds no sweep: it has no sweep.json")
        return Manifest.parse(_read(self._manifest))

    def save_manifest(self, manifest: Manifest) -> None:
        write_json(self._manifest, dataclasses.asdict(manifest))

    def runs(self, cell: Cell) -> Iterator[Run]:
        for path in (self.folder / "record" / cell.id).glob("trial-*.json"):
            yield Run(**_read(path)).slim()

    def load(self, run_id: str) -> Run:
        return Run(**_read(self.folder / "record" / f"{run_id}.json"))

    def save(self, run: Run) -> None:
        write_json(self.folder / "record" / f"{run.id}.json", vars(run), indent=None)

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Keep out a second driver. The lock dies with its process."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and --out takes a folder")
        strays = [path.name for path in self.folder.glob("[!.]*") if path.name != "driver.lock"]
        if strays and not self.exists:
            raise InputError(f"{self.folder} holds other files, such as {strays[0]}: give --out a new or empty folder")
        try:
            self._lock.acquire(timeout=1)  # long enough for a look by `status`
        except Timeout:
            raise InputError(f"another driver is running the sweep in {self.folder}: see `zerodiff status`") from None
        try:
            yield
        finally:
            self._lock.release()

    @property
    def driven(self) -> bool:
        try:
            with self._lock.acquire(timeout=0):
                return False
        except Timeout:
            return True


def artifacts(folder: Path, run: Run) -> Path:
    return folder / "artifacts" / run.id


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). If it is a run's file, delete it to run that again") from None
