"""The commands that read a sweep's record, or follow and stop its job."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import InputError
from zerodiff_sweep.cli.arguments import Commands, add_command
from zerodiff_sweep.tracking.ui import PORT

if TYPE_CHECKING:
    from zerodiff_sweep.store.record import Record

ARTIFACTS = "ZERODIFF_ARTIFACTS"


def add_commands(group: Commands) -> None:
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


def status(args: Namespace) -> None:
    from zerodiff_sweep.report.summary import Summary

    Summary.of(_fetched(args)).progress.show()


def report(args: Namespace) -> None:
    from zerodiff_sweep.report.files import rebuild

    rebuild(_fetched(args), repair=True).show()


def ui(args: Namespace) -> None:
    from zerodiff_sweep.report.files import rebuild
    from zerodiff_sweep.tracking.ui import check_port, serve

    record = _fetched(args)
    check_port(record.folder, args.port)  # before the report's links lead there
    rebuild(record, args.port)
    serve(record.folder, args.port)


def logs(args: Namespace) -> bool:
    from zerodiff_sweep.store.record import Record

    return follow(Record(args.folder))


def stop(args: Namespace) -> None:
    from zerodiff_sweep.launch.submit import job_of
    from zerodiff_sweep.store.record import Record

    job_of(Record(args.folder)).stop()


def follow(record: Record) -> bool:
    from zerodiff_sweep.launch.submit import job_of
    from zerodiff_sweep.report.files import rebuild
    from zerodiff_sweep.tracking.ui import how_to_open

    job = job_of(record)
    print("Ctrl-C leaves the sweep running. `zerodiff logs` comes back here, and `zerodiff stop` ends it.", flush=True)
    succeeded = job.follow()
    record.refresh(adopt=True)
    if record.exists:
        rebuild(record)
        print(f"On this machine: {record.folder}\nMLflow: {how_to_open(record.folder)}")
    return succeeded


def _fetched(args: Namespace) -> Record:
    from zerodiff_sweep.store.record import Record

    record = Record(args.folder)
    new = not record.exists
    if new:
        record = Record(args.folder, args.artifacts or os.environ.get(ARTIFACTS))
    try:
        record.refresh(adopt=True)
    except InputError as error:
        if not record.exists:
            raise
        print(f"{error}.\nThis is the folder as it was last fetched.", file=sys.stderr)
        record.offline = True
    if new and record.exists and record.s3:
        print(f"Fetched {record.s3.bucket}. A sweep into {record.folder} now goes on with it.", file=sys.stderr)
    return record
