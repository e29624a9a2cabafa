"""What each subcommand does. Each imports what it needs when it runs, so that help and errors are quick.

A command returns False when some of its work failed.
"""

import itertools
import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.options import Options

if TYPE_CHECKING:
    from zerodiff_core.data.dataset import Dataset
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
        return submitted.follow() if args.dry_run else _follow(record)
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

    rebuild(record := _fetched(args), args.port)
    serve(record.folder, args.port)


def logs(args: Namespace) -> bool:
    from zerodiff_sweep.record import Record

    return _follow(Record(args.folder))


def _follow(record: "Record") -> bool:
    from zerodiff_sweep.remote.job import Job
    from zerodiff_sweep.report import rebuild
    from zerodiff_sweep.ui import how_to_open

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
    from zerodiff_sweep.site import Site, cores
    from zerodiff_sweep.train import train

    datasets, options = load_all(spec, for_search=False), spec.options
    if args.threads is None and any(data.images for data in datasets.values()):  # only there do more threads pay
        options = replace(options, threads=cores())
    train(Request.of(spec, datasets, Site(options)), args.seed, args.out)


def predict(args: Namespace) -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what it has freed
    from zerodiff_core.methods.plugin import name_and_source
    from zerodiff_core.predictions import write_predictions
    from zerodiff_core.predictor import Predictor

    model = Predictor.load(args.model)
    notes = [] if model.temperatures else ["This model has format 1, so its probabilities are not calibrated."]
    if args.classes:
        from zerodiff_core.extension import with_classes

        model, more = with_classes(model, args.classes, name_and_source(args.method)[1])
        notes += more
    count = write_predictions(model, args.samples, args.out, args.among, args.top)
    print(*notes, f"{count:,} rows, among {len(model.names(args.among)):,} classes: {args.out}", sep="\n")


def import_data(args: Namespace) -> None:
    from zerodiff_core import importing
    from zerodiff_core.data.store import write_imported
    from zerodiff_core.files import new_folder
    from zerodiff_core.tabular.attributes import TEXT_MODEL

    if args.images and args.labels:
        raise InputError("--labels goes with --features. An image's class is the name of its folder")
    with new_folder(args.out) as draft:
        if args.images:
            data, notes = importing.from_images(args.images, args.classes, draft, args.text_model or TEXT_MODEL)
        else:
            data, notes = importing.from_table(args.features, args.labels, args.classes, args.text_model or TEXT_MODEL)
        write_imported(data, draft)
    print(f"Imported into {args.out}", *_summary(data), *notes, sep="\n")


def fetch(args: Namespace) -> None:
    from zerodiff_core.data.fetch import fetch_xlsa17
    from zerodiff_core.data.xlsa import URL

    print("Give any of these as --data:", *fetch_xlsa17(args.url or URL, args.out), sep="\n  ")


def check(args: Namespace) -> None:
    from zerodiff_sweep.remote.data import open_data

    data = open_data(args.data)
    print(f"{data.id}: no faults", *_summary(data), sep="\n")


def _summary(data: "Dataset") -> list[str]:
    return [f"  {name:<10} {text}" for name, text in data.summary().items()]


def bench_step(args: Namespace) -> None:
    from zerodiff_core.bench import bench_trainer, median_step_seconds
    from zerodiff_core.hardware import Hardware

    hardware = Hardware.choose(args.device, args.precision, args.threads)
    trainer = bench_trainer(args.features, args.semantics, args.hidden, args.batch, hardware)
    count = sum(parameter.numel() for parameter in trainer.networks.parameters())
    print(f"{count:,} parameters on {hardware.device} in {hardware.precision}. Median seconds an iteration:")
    print(f"{median_step_seconds(trainer, args.iterations, hardware):.5f}")


def bench_sweep(args: Namespace) -> None:
    from zerodiff_sweep.benchmarks.overhead import seconds_a_trial

    print(f"Seconds a trial:\n{seconds_a_trial(args.trials, args.out, os.environ.get(ARTIFACTS)):.4f}")


def bench_all(args: Namespace) -> None:
    from zerodiff_sweep import benchmarks

    rows = benchmarks.bench_all(args.only.split(",") if args.only else [], args.small)
    for row in itertools.chain([benchmarks.HEADER, ["---"] * len(benchmarks.HEADER)], rows):
        print("| {:<24} | {:<15} | {:<19} | {:>7} | {:>7} | {:<17} | {:>11} | {:>6} |".format(*row), flush=True)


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
