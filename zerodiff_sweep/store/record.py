"""A sweep's folder. `sweep.json` and `record/` are the truth, from which its tables and MLflow's runs are made."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import undamaged, write_json
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.bucket import Bucket, endpoint
from zerodiff_sweep.store.driver_lock import LOCK, DriverLock
from zerodiff_sweep.store.location import Location
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.run import Cell, Run
from zerodiff_sweep.store.s3_sync import MANIFEST, S3Sync

REMOTE, LOCATION = "remote.json", "location.json"
RUN = TypeAdapter(Run)


class Record:
    """A copy of a folder is a sweep of its own: it gets a new id, and a new place in S3, before it writes anywhere."""

    def __init__(self, folder: Path, artifacts_uri: str | None = None) -> None:
        """A folder remembers its place in S3, and its job on a cluster."""
        self.folder = folder.expanduser().resolve()
        self._manifest, self._remote, self._location = (self.folder / name for name in (MANIFEST, REMOTE, LOCATION))
        self._lock = DriverLock(self.folder)
        self.offline = False  # S3 did not answer, so the folder may be behind
        self.remote: dict[str, Any] = _read(self._remote) if self._remote.exists() else {}
        copied = self._is_copy()
        self._copied = copied and self.exists  # until it has stored an id of its own
        self._original: Bucket | None = None  # where a copy's models are, until it has a place of its own
        if copied and "artifacts" not in self.remote:
            self.remote = {}  # the job is the original's
        if copied and self.remote:
            self._original, name = self._place(), self.folder.name
            if name == self.remote["name"]:
                name = f"{name}-{self.id}"
            self.remote = {"artifacts": self.remote["artifacts"], "name": name, "endpoint": self.remote["endpoint"]}
        if artifacts_uri and "artifacts" not in self.remote:
            self.remote |= {
                "artifacts": str(Bucket.at(artifacts_uri)),
                "name": self.folder.name,
                "endpoint": endpoint(),
            }
        self.bucket = Bucket.at(self.remote["artifacts"]) if "artifacts" in self.remote else None
        self.s3 = S3Sync(self.folder, self._place(), lambda: self.id) if self.bucket else None

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    @property
    def id(self) -> str | None:
        """None for a new folder. One that sends its sweep to a cluster has an id before it has a manifest."""
        if not self.exists:
            return self.remote.get("id")
        with undamaged(self._manifest):
            stored = str(_read(self._manifest)["id"])
        if self._copied:  # derived, so that commands which only read the copy agree on it
            here = Location.of(self.folder)
            return digest(stored, here.host, here.inode)[:8]
        return stored

    def manifest(self) -> Manifest:
        if not self.exists and "job" in self.remote:
            raise InputError(f"the job for {self.folder} has stored nothing yet: see `zerodiff logs`")
        if not self.exists:
            raise InputError(f"{self.folder} holds no sweep: it has no sweep.json")
        with undamaged(self._manifest):
            manifest = Manifest.parse(_read(self._manifest))
        manifest.id = self.id or manifest.id
        return manifest

    def save_manifest(self, manifest: Manifest) -> None:
        """The manifest takes the folder's id, if that has one."""
        self._write_manifest(manifest)
        if self.s3:
            self.s3.send(self._manifest)

    def remember(self, **facts: Any) -> None:
        self.remote |= facts
        write_json(self._remote, self.remote)
        self.note_location()

    def note_location(self) -> None:
        """So that a later copy can be told from this folder, also after it has moved."""
        here = vars(Location.of(self.folder))
        if not self._copied and not (self._location.exists() and _read(self._location) == here):
            write_json(self._location, here)

    def check_bucket(self, write: bool) -> None:
        assert self.bucket
        if self.remote["endpoint"] and not endpoint():  # the request would go to AWS
            raise InputError(f"{self.folder} keeps its record at {self.remote['endpoint']}: set AWS_ENDPOINT_URL")
        self.bucket.check(write)

    def refresh(self, adopt: bool = False) -> None:
        """Fetch what a driver elsewhere has put in S3. With `adopt`, a new folder becomes the sweep of its name."""
        if not self.s3 or self._copied or self.driven_here:
            return
        self.check_bucket(write=False)
        self.check_folder()
        if adopt and not self.id:
            self.remote["id"] = self.s3.stored_id()
        if self.s3.check_identity():
            self.remember()
            self.s3.pull()

    def model_uri(self, run: Run, whole: bool = False) -> str:
        """In S3 if the sweep is there, and otherwise a path, which starts in the folder unless it is `whole`."""
        path = (artifacts(Path(), run) / "model").as_posix()
        if self.s3:
            return f"{self._original or self.s3.bucket}/{path}"
        return str(self.folder / path) if whole else path

    def runs(self, cell: Cell) -> Iterator[Run]:
        for path in (self.folder / "record" / cell.id).glob("trial-*.json"):
            yield self.load(f"{cell.id}/{path.stem}").slim()

    def load(self, run_id: str) -> Run:
        path = self.folder / "record" / f"{run_id}.json"
        with undamaged(path, ". Delete it to run that again"):
            run = RUN.validate_json(path.read_bytes())
            run.check(run_id)
            return run

    def save(self, run: Run) -> None:
        path = self.folder / "record" / f"{run.id}.json"
        write_json(path, vars(run), indent=None)
        if self.s3:
            made = artifacts(self.folder, run).rglob("[!.]*") if run.state != "running" else ()
            self.s3.send(*filter(Path.is_file, made), path)

    def check_folder(self) -> None:
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and --out takes a folder")
        strays = [path.name for path in self.folder.glob("[!.]*") if path.name not in (LOCK, LOCATION)]
        if strays and not self.exists and not self._remote.exists():
            raise InputError(f"{self.folder} holds other files, such as {strays[0]}: give --out a new or empty folder")

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Keep out a second driver, here and in S3."""
        self.check_folder()
        with self._lock.holding(), ExitStack() as stack:
            if self.s3:
                self.s3.check_identity()
                if self._original:
                    self.s3.fetch_artifacts(self._original)
                self.remember()
                if self._copied:
                    self._write_manifest(self.manifest())
                self._original = None
                stack.enter_context(self.s3.driving())
            yield

    @property
    def driven(self) -> bool:
        return self.driven_here or bool(self.s3 and not self.offline and not self._copied and self.s3.lease.held)

    @property
    def driven_here(self) -> bool:
        return self._lock.held_by_another

    def _place(self) -> Bucket:
        return Bucket.at(self.remote["artifacts"]) / "sweeps" / self.remote["name"]

    def _is_copy(self) -> bool:
        if self._location.exists() and (self.exists or self.remote):
            with undamaged(self._location, ". Delete it, and the folder goes on as a copy"):
                return Location.of(self.folder).is_copy_of(Location(**_read(self._location)))
        if not self.exists:
            return False
        if _read(self._manifest).get("format") in (1, 2):  # these stored no location, so only a new name shows a copy
            return self.remote.get("name", self.folder.name) != self.folder.name
        return True

    def _write_manifest(self, manifest: Manifest) -> None:
        manifest.id = self.id or manifest.id
        self.folder.mkdir(parents=True, exist_ok=True)
        self.note_location()  # first, since a manifest with no location is a copy's
        write_json(self._manifest, manifest.as_stored())
        if self._copied:  # only now that it has its own id
            if not self.remote:
                self._remote.unlink(missing_ok=True)  # it names the original's job
            self._copied = False
            self.note_location()


def artifacts(folder: Path, run: Run) -> Path:
    return folder / "artifacts" / run.id


def _read(path: Path) -> dict[str, Any]:
    with undamaged(path):
        return dict(json.loads(path.read_bytes()))
