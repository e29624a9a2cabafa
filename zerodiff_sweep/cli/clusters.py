"""The options that name a cluster, which `sweep` and `doctor` share."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from zerodiff_core.errors import InputError, refuse
from zerodiff_core.schema import build, leaves
from zerodiff_sweep.cli.records import ARTIFACTS
from zerodiff_sweep.launch.jobs.slurm import SLURM, SlurmOptions

if TYPE_CHECKING:
    from zerodiff_sweep.launch.jobs.job import Job

ARTIFACTS_HELP = "s3://bucket/folder, for the record, the models and the cache (default: $ZERODIFF_ARTIFACTS)"
CLUSTER_HELP = "run on the `ray up` cluster of this file, through Ray's Jobs API at this address, or under SLURM"


def add_cluster(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, metavar="DIR", help="the stage cache (default: in your cache folder)")
    parser.add_argument("--artifacts", metavar="URI", help=ARTIFACTS_HELP)
    parser.add_argument("--cluster", nargs="?", const="ray_cluster.yaml", metavar="FILE|URL|slurm", help=CLUSTER_HELP)
    group = parser.add_argument_group("with --cluster slurm")
    for name, field in leaves(SlurmOptions).items():
        group.add_argument(f"--{name}", help=field.metadata["doc"])


def check_cluster(args: Namespace) -> None:
    if (args.cluster or "").lower() == SLURM:
        return
    refuse([f"--{name} is for --cluster slurm" for name in leaves(SlurmOptions) if getattr(args, name) is not None])
    if args.cache and args.cluster:
        raise InputError("--cache is for this machine, and each node of a cluster has its own cache: leave it out")


def new_job(args: Namespace, folder: Path) -> Job:
    from zerodiff_sweep.launch.submit import find_job

    given = {name: value for name in leaves(SlurmOptions) if (value := getattr(args, name)) is not None}
    return find_job(args.cluster, folder, options=build(SlurmOptions, given))


def artifacts_uri(args: Namespace) -> str | None:
    from zerodiff_sweep.launch.jobs.ray_up import RayUpJob, artifacts_of

    in_file = args.cluster and isinstance(new_job(args, Path()), RayUpJob) and artifacts_of(Path(args.cluster))
    return args.artifacts or in_file or os.environ.get(ARTIFACTS)
