"""The commands that run a sweep, and those that read one."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from zerodiff_core.errors import InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_recipe, spec_keys
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.tracking.ui import PORT

if TYPE_CHECKING:
    from zerodiff_sweep.store.record import Record

ARTIFACTS = "ZERODIFF_ARTIFACTS"
ARTIFACTS_HELP = "s3://bucket/folder, for the record, the models and the cache (default: $ZERODIFF_ARTIFACTS)"


def add_commands(group: Commands) -> None:
    parser = add_command(group, "sweep", "Run a study, or resume it", sweep)
    parser.add_argument("study", help="a built-in study, such as limited_data, or a YAML file")
    parser.add_argument("--data", action="append", help=f"{DATA_HELP}; may be repeated")
    parser.add_argument("--methods", metavar="A,B", help="methods, or variants that the spec defines")
    parser.add_argument("--ratios", metavar="1,0.3,0.1", help="shares of each seen class's rows to keep")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the sweep's folder (default: runs/STUDY)")
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", default=user_cache_path("zerodiff"), help="the stage cache"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the plan and a time estimate")
    parser.add_argument("--artifacts", metavar="URI", help=ARTIFACTS_HELP)
    parser.add_argument(
        "--cluster", type=Path, nargs="?", const="ray_cluster.yaml", metavar="FILE", help="run on this `ray up` cluster"
    )
    add_recipe(parser, *leaves(Options))

    def add_reader(name: str, text: str, command: Any) -> ArgumentParser:
        parser = add_command(group, name, text, command)
        parser.add_argument("folder", type=Path)
        parser.add_argument(
            "--artifacts", metavar="URI", help="for a new folder: fetch the sweep of its name from here"
        )
        return parser

    add_reader("status", "Show a sweep's progress and failures", status)
    add_reader("report", "Rebuild a sweep's tables and MLflow runs from its record", report)
    add_reader("ui", "Open a sweep in MLflow", ui).add_argument("--port", type=int, default=PORT)
    add_command(group, "logs", "Follow a sweep on a cluster", logs).add_argument("folder", type=Path)
    add_command(group, "stop", "Stop a sweep on a cluster", stop).add_argument("folder", type=Path)


def sweep(args: Namespace) -> bool:
    start = time.monotonic()
    from zerodiff_sweep.launch import job
    from zerodiff_sweep.store.bucket import Bucket
    from zerodiff_sweep.store.record import Record
    from zerodiff_sweep.study.spec import load_spec

    spec = load_spec(args.study, spec_keys(args))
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
    from zerodiff_sweep.scheduling import driver, dry_run, request

    datasets = request.load_all(spec)
    if args.cluster:
        submitted = job.submit(args.cluster, spec, record, args.dry_run)
        return submitted.follow() if args.dry_run else _follow(record)
    asked = request.Request.of(spec, datasets, request.find_site(spec.options, record.bucket))
    if args.dry_run:
        record.refresh()
        dry_run.preview(asked, record).show()
        return True
    return driver.sweep(asked, record, args.cache, start)


def status(args: Namespace) -> None:
    from zerodiff_sweep.report.status import status

    status(_fetched(args)).show()


def report(args: Namespace) -> None:
    from zerodiff_sweep.report.files import rebuild

    rebuild(_fetched(args)).show()


def ui(args: Namespace) -> None:
    from zerodiff_sweep.report.files import rebuild
    from zerodiff_sweep.tracking.ui import serve

    rebuild(record := _fetched(args), args.port)
    serve(record.folder, args.port)


def logs(args: Namespace) -> bool:
    from zerodiff_sweep.store.record import Record

    return _follow(Record(args.folder))


def stop(args: Namespace) -> None:
    from zerodiff_sweep.launch.job import Job
    from zerodiff_sweep.store.record import Record

    Job.of(Record(args.folder)).stop()


def _follow(record: "Record") -> bool:
    from zerodiff_sweep.launch.job import Job
    from zerodiff_sweep.report.files import rebuild
    from zerodiff_sweep.tracking.ui import how_to_open

    job = Job.of(record)
    print("Ctrl-C leaves the sweep running. `zerodiff logs` comes back here, and `zerodiff stop` ends it.", flush=True)
    succeeded = job.follow()
    record.refresh()
    if record.exists:
        rebuild(record)
        print(f"On this machine: {record.folder}\nMLflow: {how_to_open(record.folder)}")
    return succeeded


def _fetched(args: Namespace) -> "Record":
    from zerodiff_sweep.store.record import Record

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
