"""`--cluster`: a sweep as a Ray job on the head of a `ray up` cluster, reached over the launcher's own SSH."""

import logging
import os
import re
import shlex
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import write_json
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.shipped import copy_program
from zerodiff_sweep.store.datasets import share_data
from zerodiff_sweep.store.manifest import new_id
from zerodiff_sweep.store.record import REMOTE, Record
from zerodiff_sweep.study.spec import Spec

HOME = "~/.zerodiff"  # on a node: see infra/node.sh
UNDER_WAY = "pending", "running"


def artifacts_of(cluster: Path) -> str | None:
    try:
        return yaml.safe_load(cluster.read_bytes())["provider"].get("artifacts")
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{cluster} is not a Ray cluster file ({error})") from None


@dataclass(frozen=True)
class Job:
    cluster: str  # the cluster's file
    name: str

    @classmethod
    def of(cls, record: Record) -> "Job":
        if "job" not in record.remote:
            raise InputError(f"{record.folder} holds no sweep that was started with --cluster")
        return cls(**record.remote["job"])

    def start(self, program: Path, out: str, arguments: list[str]) -> None:
        """`program` holds the remote.json that makes `out`, on the head, a folder of the same sweep."""
        folder = f"{HOME}/jobs/{self.name}"
        self.launcher(lambda sdk: sdk.rsync(self.cluster, source=f"{program}/", target=folder, down=False))
        command = f"{HOME}/venv/bin/python -u -m zerodiff_sweep {shlex.join(arguments)} --out {out}"
        script = f"cd {folder} && mkdir -p {out} && cp {REMOTE} {out} && exec {command}"
        self._ray(f"submit --no-wait --submission-id {self.name} -- bash -c {shlex.quote(script)} >/dev/null")

    def follow(self) -> bool:
        """Print the log until the job ends, and say whether it succeeded."""
        self._ray(f"logs --follow {self.name} || true")
        # SSH has the terminal, so Ctrl-C went to the head, and left the job under way.
        if (state := self.state()) in (*UNDER_WAY, "stopped"):
            raise KeyboardInterrupt
        if state == "refused":
            raise InputError("the cluster refused the sweep: see its log above")
        if state == "unknown":
            raise InputError("the head no longer knows the sweep's job: see `zerodiff status`")
        return state == "succeeded"

    def state(self) -> str:
        answer = self._ray(f"status {self.name} 2>&1 || true", with_output=True).decode(errors="replace")
        if found := re.search(r"Status for job '[^']*': (\w+)|Job '[^']*' (?:was )?(succeeded|failed|stopped)", answer):
            return "refused" if "failed with exit code 2," in answer else (found[1] or found[2]).lower()
        if "does not exist" not in answer:
            raise OSError(f"Ray does not answer on the head. Is it up? See `ray up {self.cluster}`")
        return "unknown"

    def stop(self) -> None:
        if self.state() not in UNDER_WAY:
            raise InputError("the sweep's job is not running")
        self._ray(f"stop {self.name}")

    def _ray(self, words: str, **options: bool) -> Any:
        command = f"trap : INT; {HOME}/node.sh ray job {words}"
        return self.launcher(lambda sdk: sdk.run_on_cluster(self.cluster, cmd=command, **options))

    def launcher(self, call: Callable[[Any], Any]) -> Any:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        from ray.autoscaler import sdk
        from ray.autoscaler._private.cli_logger import cli_logger

        # The launcher has no quiet mode, and repeats a page of hints at every call.
        cli_logger._print = lambda *_, **__: None  # type: ignore[method-assign]
        logging.getLogger("ray").setLevel(logging.ERROR)
        try:
            return call(sdk)
        except Exception as error:  # the launcher raises whatever its provider and SSH do
            cause = str(error).partition("\n")[0].rstrip(":.")
            raise OSError(f"cannot reach the cluster ({cause}). Is it up? See `ray up {self.cluster}`") from None


def submit(cluster: Path, spec: Spec, record: Record, dry_run: bool) -> Job:
    """The head gets this copy of the program, so the cluster needs no update when the code changes."""
    assert record.bucket and record.s3
    record.check_folder()
    for row in spec.rows:
        for setting in ("extractor.backbone", "extractor.sc_backbone"):
            name = row.variant.fixed.get(setting)
            if name and Path(name).is_dir() and not Path(name).is_absolute():
                raise InputError(f"{name} is not sent to the cluster: give a hub name, or a full path on every node")
    if "job" in record.remote:
        record.refresh(adopt=True)  # a folder of format 2 has no id until it has been fetched
    in_s3 = record.s3.check_identity()
    if not dry_run:
        # A job takes the lease only when it has a worker, which can be minutes after its start.
        if "job" in record.remote and replace(Job.of(record), cluster=str(cluster)).state() in UNDER_WAY:
            raise InputError(f"the sweep in {record.folder} is still running: see `zerodiff logs` and `zerodiff stop`")
        if record.exists and not in_s3:
            with record.driving():  # a sweep that began here moves to S3
                pass
        record.s3.lease.wait()
    job = Job(str(cluster.resolve()), f"zerodiff-{uuid.uuid4().hex[:8]}")
    remote = {"artifacts": str(record.bucket), "name": record.remote["name"], "id": record.id or new_id()}
    arguments = ["sweep", "study.yaml", "--dry-run"] if dry_run else ["sweep", "study.yaml"]
    with tempfile.TemporaryDirectory() as folder:
        copy_program(Path(folder))
        shared = [share_data(reference, record.bucket / "data") for reference in spec.data]
        replace(spec, data=shared).save(Path(folder, "study.yaml"))
        write_json(Path(folder, REMOTE), remote | {"endpoint": None})  # the head has its own way to S3
        job.start(Path(folder), f"{HOME}/runs/{digest(str(record.bucket))}/{digest(remote)}", arguments)
    if not dry_run:
        record.remember(job=vars(job), id=remote["id"])
    return job
