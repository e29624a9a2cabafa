"""`zerodiff sweep`: running a study."""

import os
import time
from argparse import Namespace
from pathlib import Path

from platformdirs import user_cache_path

from zerodiff_core.errors import InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_recipe, spec_keys
from zerodiff_sweep.cli.records import ARTIFACTS, follow
from zerodiff_sweep.study.options import Options

ARTIFACTS_HELP = "s3://bucket/folder, for the record, the models and the cache (default: $ZERODIFF_ARTIFACTS)"


def add_commands(group: Commands) -> None:
    parser = add_command(group, "sweep", "Run a study, or resume it", sweep)
    parser.add_argument("study", help="a built-in study, such as limited_data, or a YAML file")
    parser.add_argument("--data", action="append", help=f"{DATA_HELP}; may be repeated")
    parser.add_argument("--methods", metavar="A,B", help="methods, or variants that the spec defines")
    parser.add_argument("--ratios", metavar="1,0.3,0.1", help="shares of each seen class's rows to keep")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the sweep's folder (default: runs/STUDY)")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="the stage cache (default: in your cache folder)")
    parser.add_argument("--dry-run", action="store_true", help="show the plan and a time estimate")
    parser.add_argument("--artifacts", metavar="URI", help=ARTIFACTS_HELP)
    parser.add_argument(
        "--cluster", type=Path, nargs="?", const="ray_cluster.yaml", metavar="FILE", help="run on this `ray up` cluster"
    )
    add_recipe(parser, *leaves(Options))


def sweep(args: Namespace) -> bool:
    start = time.monotonic()
    from zerodiff_sweep.launch import job
    from zerodiff_sweep.store.bucket import Bucket
    from zerodiff_sweep.store.record import Record
    from zerodiff_sweep.study.spec import load_spec

    if args.cache and args.cluster:
        raise InputError("--cache is for this machine, and each node of a cluster has its own cache: leave it out")
    spec = load_spec(args.study, spec_keys(args))
    uri = args.artifacts or (args.cluster and job.artifacts_of(args.cluster)) or os.environ.get(ARTIFACTS)
    record = Record(folder_of(args), uri)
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
        return submitted.follow() if args.dry_run else follow(record)
    asked = request.Request.of(spec, datasets, request.find_site(spec.options, record.bucket))
    if args.dry_run:
        record.refresh()
        dry_run.preview(asked, record).show()
        return True
    return driver.sweep(asked, record, args.cache or user_cache_path("zerodiff"), start)


def folder_of(args: Namespace) -> Path:
    return Path(args.out or Path("runs", Path(args.study).stem))
