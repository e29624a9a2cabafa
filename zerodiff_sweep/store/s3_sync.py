"""A sweep's manifest, record and artifacts in S3, under the same names as in its folder."""

import json
import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import write_whole
from zerodiff_sweep.store.bucket import Bucket, S3Error, same_content
from zerodiff_sweep.store.lease import Lease
from zerodiff_sweep.store.run import OUTCOMES
from zerodiff_sweep.store.uploads import UploadQueue

MANIFEST = "sweep.json"
SMALL = ".png", "/log.txt"  # the artifacts that every folder of the sweep gets
PATIENCE_SECONDS = 600  # at the end of a sweep, for an outage to pass
DOWNLOADS = 10  # at a time, which is the size of boto3's pool


class S3Sync:
    def __init__(self, folder: Path, bucket: Bucket, own_id: Callable[[], str | None]) -> None:
        self.folder, self.bucket, self.own_id, self.lease = folder, bucket, own_id, Lease(bucket)
        self.uploads: UploadQueue | None = None

    def stored_id(self) -> str | None:
        stored = self.bucket.get(MANIFEST)
        return json.loads(stored.content)["id"] if stored else None

    def check_identity(self) -> bool:
        """Whether S3 has this sweep. Another sweep in its place is refused."""
        stored, own = self.stored_id(), self.own_id()
        if stored and not own:
            artifacts = str(self.bucket).rpartition("/sweeps/")[0]
            fetch = shlex.join(["zerodiff", "report", str(self.folder), "--artifacts", artifacts])
            raise InputError(
                f"{self.bucket} already holds a sweep of this name. For a new one, give --out another name. "
                f"To go on with that one, fetch it first: {fetch}"
            )
        if stored and stored != own:
            raise InputError(f"{self.folder} and {self.bucket} hold different sweeps: give the folder another name")
        return stored is not None

    def fetch_artifacts(self, original: Bucket) -> None:
        """For a copied folder: the files of its runs that only the original's place has, such as a cluster's models."""
        for key in original.listing():
            path, run = self.folder / key, "/".join(key.split("/")[1:3])
            wanted = key.startswith("artifacts/") and not path.exists() and self._has_outcome(run)
            if wanted:
                original.download(key, path)

    def pull(self) -> list[str]:
        """Fetch what S3 knows better, models aside. Returns the files that S3 lacks, each run's record last."""
        listing = self.bucket.listing() if self.check_identity() else {}

        def fetch(key: str) -> bool:
            """Whether S3's file stands. A result that waited here through an outage outranks a run under way."""
            path = self.folder / key
            own = path.read_bytes() if path.exists() else None
            if own and same_content(listing[key], own):
                return True
            stored = self.bucket.get(key)
            if not stored:
                return True
            if own and key.startswith("record/") and _finished(own) and not _finished(stored.content):
                return False
            write_whole(path, stored.content)
            return True

        wanted = [key for key in listing if key == MANIFEST or key.startswith("record/") or key.endswith(SMALL)]
        with ThreadPoolExecutor(DOWNLOADS) as pool:
            behind = {key for key, stands in zip(wanted, pool.map(fetch, wanted), strict=True) if not stands}
        paths = (
            path for pattern in (MANIFEST, "artifacts/**/[!.]*", "record/*/[!.]*") for path in self.folder.glob(pattern)
        )
        keys = (self._key(path) for path in paths if path.is_file())
        return [key for key in keys if key not in listing or key in behind]

    @contextmanager
    def driving(self) -> Iterator[None]:
        self.lease.take()
        self.uploads = uploads = UploadQueue(self.folder, self.bucket, self.lease.renew)
        patience = 0
        try:
            uploads.send(*self.pull())
            yield
            uploads.send(*uploads.unless_down(self.pull) or [])  # a write that timed out can land after a newer one
            patience = PATIENCE_SECONDS
        finally:
            uploads.close(patience)
            uploads.unless_down(self.lease.release)
        if uploads.waiting:
            raise S3Error(f"{uploads.error}. Results wait in {self.folder}, and the same command sends them")
        for key, error in uploads.refused.items():
            raise S3Error(f"{key} was refused: {error}. It waits in {self.folder}, and the same command sends it")

    def send(self, *paths: Path) -> None:
        assert self.uploads
        if self.lease.lost:
            raise self.lease.refusal()
        self.uploads.send(*map(self._key, paths))

    def _has_outcome(self, run_id: str) -> bool:
        path = self.folder / "record" / f"{run_id}.json"
        return path.exists() and _finished(path.read_bytes())

    def _key(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def _finished(run: bytes) -> bool:
    try:
        return json.loads(run)["state"] in OUTCOMES
    except ValueError:
        return False
