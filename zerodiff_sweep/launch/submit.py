"""`--cluster`: sends a command to a cluster, with this copy of the program, so the cluster needs no update."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import write_json
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.launch.jobs.job import Job
from zerodiff_sweep.launch.jobs.ray_jobs import RayJob
from zerodiff_sweep.launch.jobs.ray_up import HOME, RayUpJob
from zerodiff_sweep.launch.jobs.slurm import SLURM, SlurmJob, SlurmOptions
from zerodiff_sweep.shipped import copy_program
from zerodiff_sweep.store.datasets import absolute, share_data
from zerodiff_sweep.store.manifest import new_id
from zerodiff_sweep.store.record import REMOTE, Record
from zerodiff_sweep.study.spec import Spec


def find_job(cluster: str, folder: Path, name: str = "", options: SlurmOptions | None = None) -> Job:
    """A new one, unless it is named. SLURM's keeps its files in `folder`."""
    name = name or f"zerodiff-{uuid.uuid4().hex[:8]}"
    if cluster.lower() == SLURM:
        return SlurmJob(SLURM, name, folder, options or SlurmOptions())
    if cluster.lower().startswith(("http://", "https://")):
        return RayJob(cluster.rstrip("/"), name)
    return RayUpJob(str(Path(cluster).resolve()), name)


def job_of(record: Record) -> Job:
    if "job" not in record.remote:
        raise InputError(f"{record.folder} holds no sweep that was started with --cluster")
    return find_job(folder=record.folder, **record.remote["job"])


@contextmanager
def packed_program() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy_program(Path(folder))
        yield Path(folder)


def submit(job: Job, spec: Spec, record: Record, cache: Path | None, dry_run: bool) -> None:
    record.check_folder()
    _check_backbones(spec)
    if "job" in record.remote:
        record.refresh(adopt=True)  # a folder of format 2 has no id until it has been fetched
    in_s3 = record.s3 and record.s3.check_identity()
    if not dry_run:
        _check_idle(job, record)
        if record.exists and not in_s3:
            with record.driving():  # a copy gets its own id, and a sweep that began here moves to any S3
                record.save_manifest(record.manifest())
        if record.s3:
            record.s3.lease.wait()
    identity = record.id or new_id()
    arguments = ["sweep", "study.yaml", *(["--dry-run"] if dry_run else [])]
    with packed_program() as program:
        if job.shares_disk:
            data = list(map(absolute, spec.data))
            arguments += [f"--out={record.folder}", *([f"--cache={cache.expanduser().absolute()}"] if cache else [])]
        else:
            assert record.bucket
            data = [share_data(reference, record.bucket / "data") for reference in spec.data]
            remote = {"artifacts": str(record.bucket), "name": record.remote["name"], "id": identity}
            write_json(program / REMOTE, remote | {"endpoint": None})  # the head has its own way to S3
            arguments += [f"--out={HOME}/runs/{digest(str(record.bucket))}/{digest(remote)}", f"--as-in={REMOTE}"]
        replace(spec, data=data).save(program / "study.yaml")
        if job.shares_disk and not dry_run:  # the job reads it, and may start at once
            record.remember(id=identity)
        job.start(program, arguments)
    if not dry_run:
        record.remember(job={"cluster": job.cluster, "name": job.name}, id=identity)


def _check_backbones(spec: Spec) -> None:
    for row in spec.rows:
        for setting in ("extractor.backbone", "extractor.sc_backbone", "extractor.joint"):
            name = row.variant.fixed.get(setting)
            if name and Path(name).is_dir() and not Path(name).is_absolute():
                raise InputError(f"{name} is not sent to the cluster: give a hub name, or a full path on every node")


def _check_idle(job: Job, record: Record) -> None:
    """A job takes the folder or the lease only when it has a worker, which can be hours after its start."""
    earlier = job_of(record) if "job" in record.remote else None
    queued = earlier and type(earlier) is type(job) and replace(earlier, cluster=job.cluster).state() == "under way"
    if queued or record.driven_here:
        raise InputError(f"the sweep in {record.folder} is still running: see `zerodiff logs` and `zerodiff stop`")
