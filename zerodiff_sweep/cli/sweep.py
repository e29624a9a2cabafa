"""`zerodiff sweep`: running a study."""

import time
from argparse import SUPPRESS, Namespace
from pathlib import Path

from platformdirs import user_cache_path

from zerodiff_core.errors import InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_recipe, spec_keys
from zerodiff_sweep.cli.clusters import add_cluster, artifacts_uri, check_cluster, new_job
from zerodiff_sweep.cli.records import ARTIFACTS, follow
from zerodiff_sweep.study.options import Options


def add_commands(group: Commands) -> None:
    parser = add_command(group, "sweep", "Run a study, or resume it", sweep)
    parser.add_argument("study", help="a built-in study, such as limited_data, or a YAML file")
    parser.add_argument("--data", action="append", help=f"{DATA_HELP}; may be repeated")
    parser.add_argument("--methods", metavar="A,B", help="methods, or variants that the spec defines")
    parser.add_argument("--ratios", metavar="1,0.3,0.1", help="shares of each seen class's rows to keep")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the sweep's folder (default: runs/STUDY)")
    parser.add_argument("--dry-run", action="store_true", help="show the plan and a time estimate")
    parser.add_argument("--as-in", type=Path, help=SUPPRESS)  # a job's remote.json, which says whose sweep --out is
    add_cluster(parser)
    add_recipe(parser, *leaves(Options))


def sweep(args: Namespace) -> bool:
    start = time.monotonic()
    from zerodiff_core.runtime.files import write_whole
    from zerodiff_sweep.launch.submit import submit
    from zerodiff_sweep.store.bucket import Bucket
    from zerodiff_sweep.store.record import REMOTE, Record
    from zerodiff_sweep.study.spec import load_spec

    check_cluster(args)
    spec = load_spec(args.study, spec_keys(args))
    if args.as_in:
        write_whole(folder_of(args).expanduser() / REMOTE, args.as_in.read_bytes())
    record = Record(folder_of(args), artifacts_uri(args))
    job = new_job(args, record.folder) if args.cluster else None
    if args.artifacts and record.bucket != Bucket.at(args.artifacts):
        raise InputError(f"{record.folder} keeps its record in {record.bucket}: give --out another folder")
    if job and not job.shares_disk and not record.bucket:
        raise InputError(
            f"a sweep on a Ray cluster keeps its results in S3: give --artifacts or {ARTIFACTS}, "
            "or fill in `artifacts` in the cluster's file"
        )
    if record.bucket:
        record.check_bucket(write=True)
    from zerodiff_sweep.scheduling import driver, dry_run, request

    datasets = request.load_all(spec)
    if job:
        submit(job, spec, record, args.cache, args.dry_run)
        return job.follow() if args.dry_run else follow(record)
    asked = request.Request.of(spec, datasets, request.find_site(spec.options, record.bucket))
    if args.dry_run:
        record.refresh()
        dry_run.preview(asked, record).show()
        return True
    return driver.sweep(asked, record, args.cache or user_cache_path("zerodiff"), start)


def folder_of(args: Namespace) -> Path:
    return Path(args.out or Path("runs", Path(args.study).stem))
