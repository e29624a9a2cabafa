"""What each subcommand does. Each imports what it needs when it runs, so that help and errors are quick.

A command returns False when some of its work failed.
"""

import os
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.options import Options

if TYPE_CHECKING:
    from zerodiff_sweep.record import Record

ARTIFACTS = "ZERODIFF_ARTIFACTS"


def sweep(args: Namespace) -> bool:
    start = time.monotonic()
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.remote import job
    from zerodiff_sweep.remote.bucket import Bucket
    from zerodiff_sweep.spec import load_spec

    spec = load_spec(args.study, _given(args))
    uri = args.artifacts or (args.cluster and job.artifacts_of(args.cluster)) or os.environ.get(ARTIFACTS)
    record = Record(args.out or Path("runs", spec.name), uri)
    if args.artifacts and record.bucket != Bucket.at(args.artifacts):
        raise InputError(f"{record.folder} keeps its record in {record.bucket}: give --out another folder")
    if args.cluster and not record.bucket:
        raise InputError(
            f"a sweep on a cluster keeps its results in S3: fill in `artifacts` in {args.cluster}, "
            f"or give --artifacts or {ARTIFACTS}"
        )
    if record.bucket:
        record.check_bucket(write=True)
    from zerodiff_sweep import driver, preview, request

    datasets = request.load_all(spec)
    if args.cluster:
        submitted = job.submit(args.cluster, spec, record, args.dry_run)
        return submitted.follow() if args.dry_run else logs(Namespace(folder=record.folder))
    asked = request.Request.of(spec, datasets, request.find_site(spec.options, record.bucket))
    if args.dry_run:
        record.refresh()
        preview.preview(asked, record).show()
        return True
    return driver.sweep(asked, record, args.cache, start)


def status(args: Namespace) -> None:
    from zerodiff_sweep.status import status

    status(_fetched(args)).show()


def report(args: Namespace) -> None:
    from zerodiff_sweep.report import rebuild

    rebuild(_fetched(args)).show()


def ui(args: Namespace) -> None:
    from zerodiff_sweep.report import rebuild
    from zerodiff_sweep.ui import serve

    rebuild(record := _fetched(args))
    serve(record.folder, args.port)


def logs(args: Namespace) -> bool:
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.remote.job import Job
    from zerodiff_sweep.report import rebuild
    from zerodiff_sweep.ui import how_to_open

    record = Record(args.folder)
    job = Job.of(record)
    print("Ctrl-C leaves the sweep running. `zerodiff logs` comes back here, and `zerodiff stop` ends it.", flush=True)
    succeeded = job.follow()
    record.refresh()
    if record.exists:
        rebuild(record)
        print(f"On this machine: {record.folder}\nMLflow: {how_to_open(record.folder)}")
    return succeeded


def stop(args: Namespace) -> None:
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.remote.job import Job

    Job.of(Record(args.folder)).stop()


def train(args: Namespace) -> None:
    from zerodiff_sweep.spec import parse_spec

    given = _given(args) | {"data": [args.data], "methods": [args.method], "ratios": [args.ratio]}
    spec = parse_spec("train", {}, given)
    from zerodiff_sweep.request import Request, load_all
    from zerodiff_sweep.site import Site
    from zerodiff_sweep.train import train

    train(Request.of(spec, load_all(spec), Site(spec.options)), args.seed, args.out)


def check(args: Namespace) -> None:
    from zerodiff_sweep.remote.data import open_data

    data = open_data(args.data)
    print(f"{data.id}: no faults", *(f"  {name:<10} {text}" for name, text in data.summary().items()), sep="\n")


def bench_step(args: Namespace) -> None:
    from zerodiff_core.bench import bench_trainer, median_step_seconds
    from zerodiff_core.hardware import Hardware

    hardware = Hardware.choose(args.device, args.precision, args.threads)
    trainer = bench_trainer(args.features, args.semantics, args.hidden, args.batch, hardware)
    count = sum(parameter.numel() for parameter in trainer.networks.parameters())
    print(f"{count:,} parameters on {hardware.device} in {hardware.precision}. Median seconds an iteration:")
    print(f"{median_step_seconds(trainer, args.iterations, hardware):.5f}")


def bench_sweep(args: Namespace) -> None:
    from zerodiff_sweep.bench import seconds_a_trial

    print(f"Seconds a trial:\n{seconds_a_trial(args.trials, args.out, os.environ.get(ARTIFACTS)):.4f}")


def _fetched(args: Namespace) -> "Record":
    from zerodiff_sweep.record import Record

    record = Record(args.folder)
    if not record.exists:
        record = Record(args.folder, args.artifacts or os.environ.get(ARTIFACTS))
    try:
        record.refresh()
    except InputError as error:
        if not record.exists:
            raise
        print(f"{error}.\nThis is the folder as it was last fetched.", file=sys.stderr)
        record.offline = True
    return record


def _given(args: Namespace) -> dict[str, Any]:
    """The parts of a spec that the command line sets."""
    keys = ["data", "methods", "ratios", "preset", *leaves(Options)]
    return {key: value for key in keys if (value := getattr(args, key, None)) is not None} | {"set": dict(args.set)}
