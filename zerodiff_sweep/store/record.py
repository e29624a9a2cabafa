"""A sweep's folder. `sweep.json` and `record/` are the truth, and everything else can be rebuilt from them."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import undamaged, write_json
from zerodiff_sweep.store.bucket import Bucket, endpoint
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.run import Cell, Run
from zerodiff_sweep.store.s3_sync import MANIFEST, S3Sync

RUN = TypeAdapter(Run)


class Record:
    def __init__(self, folder: Path, artifacts_uri: str | None = None) -> None:
        """A folder remembers its place in S3, and its job on a cluster."""
        self.folder = folder.expanduser().resolve()
        self._manifest, self._remote = self.folder / MANIFEST, self.folder / "remote.json"
        self._lock = FileLock(self.folder / "driver.lock")
        self.offline = False  # S3 did not answer, so the folder may be behind
        self.remote: dict[str, Any] = _read(self._remote) if self._remote.exists() else {}
        if artifacts_uri and "artifacts" not in self.remote:
            self.remote = {"artifacts": str(Bucket.at(artifacts_uri)), "name": self.folder.name, "endpoint": endpoint()}
        self.bucket = Bucket.at(self.remote["artifacts"]) if self.remote else None
        self.s3 = S3Sync(self.folder, self.bucket / "sweeps" / self.remote["name"]) if self.bucket else None

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    def manifest(self) -> Manifest:
        if not self.exists and "job" in self.remote:
            raise InputError(f"the job for {self.folder} has stored nothing yet: see `zerodiff logs`")
        if not self.exists:
            raise InputError(f"{self.folder} holds no sweep: it has no sweep.json")
        with undamaged(self._manifest):
            return Manifest.parse(_read(self._manifest))

    def save_manifest(self, manifest: Manifest) -> None:
        write_json(self._manifest, dataclasses.asdict(manifest))
        if self.s3:
            self.s3.send(self._manifest)

    def remember(self, **facts: Any) -> None:
        self.remote |= facts
        write_json(self._remote, self.remote)

    def check_bucket(self, write: bool) -> None:
        assert self.bucket
        if self.remote["endpoint"] and not endpoint():  # the request would go to AWS
            raise InputError(f"{self.folder} keeps its record at {self.remote['endpoint']}: set AWS_ENDPOINT_URL")
        self.bucket.check(write)

    def refresh(self) -> None:
        """Fetch what a driver elsewhere has put in S3."""
        if self.s3 and not self.driven_here:
            self.check_bucket(write=False)
            self.check_folder()
            if self.s3.check_identity():
                self.remember()
                self.s3.pull()

    def model_uri(self, run: Run, whole: bool = False) -> str:
        """In S3 if the sweep is there, and otherwise a path, which starts in the folder unless it is `whole`."""
        path = (artifacts(Path(), run) / "model").as_posix()
        return f"{self.s3.bucket}/{path}" if self.s3 else str(self.folder / path) if whole else path

    def runs(self, cell: Cell) -> Iterator[Run]:
        for path in (self.folder / "record" / cell.id).glob("trial-*.json"):
            yield self.load(f"{cell.id}/{path.stem}").slim()

    def load(self, run_id: str) -> Run:
        with undamaged(path := self.folder / "record" / f"{run_id}.json", ". Delete it to run that again"):
            run = RUN.validate_json(path.read_bytes())
            run.check(run_id)
            return run

    def save(self, run: Run) -> None:
        write_json(path := self.folder / "record" / f"{run.id}.json", vars(run), indent=None)
        if self.s3:
            made = artifacts(self.folder, run).rglob("[!.]*") if run.scores else ()
            self.s3.send(*filter(Path.is_file, made), path)

    def check_folder(self) -> None:
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and --out takes a folder")
        strays = [path.name for path in self.folder.glob("[!.]*") if path.name != "driver.lock"]
        if strays and not self.exists and not self._remote.exists():
            raise InputError(f"{self.folder} holds other files, such as {strays[0]}: give --out a new or empty folder")

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Keep out a second driver. The lock dies with its process."""
        self.check_folder()
        try:
            self._lock.acquire(timeout=1)  # long enough for a look by `status`
        except Timeout:
            raise InputError(f"another driver is running the sweep in {self.folder}: see `zerodiff status`") from None
        with ExitStack() as stack:
            stack.callback(self._lock.release)
            if self.s3:
                self.s3.check_identity()
                self.remember()
                stack.enter_context(self.s3.driving())
            yield

    @property
    def driven(self) -> bool:
        return self.driven_here or bool(self.s3 and not self.offline and self.s3.lease.held)

    @property
    def driven_here(self) -> bool:
        if not Path(self._lock.lock_file).exists():
            return False
        try:
            with self._lock.acquire(timeout=0):
                return False
        except Timeout:
            return True


def artifacts(folder: Path, run: Run) -> Path:
    return folder / "artifacts" / run.id


def _read(path: Path) -> dict[str, Any]:
    with undamaged(path):
        return dict(json.loads(path.read_bytes()))
