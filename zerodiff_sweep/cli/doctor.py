"""`zerodiff doctor`: checking a machine or a cluster."""

import os
import socket
from argparse import Namespace
from pathlib import Path

from platformdirs import user_cache_path

from zerodiff_sweep.cli.arguments import Commands, add_command
from zerodiff_sweep.cli.clusters import add_cluster, artifacts_uri, check_cluster, new_job


def add_commands(group: Commands) -> None:
    add_cluster(add_command(group, "doctor", "Check this machine or a cluster, and say what to mend", doctor))


def doctor(args: Namespace) -> None:
    check_cluster(args)
    if not (_as_job(args) if args.cluster else _here(args)):
        raise OSError("some checks failed: see the lines above")


def _as_job(args: Namespace) -> bool:
    from zerodiff_sweep.launch.submit import packed_program

    job, uri = new_job(args, Path("runs", "doctor").absolute()), artifacts_uri(args)
    given = {"artifacts": uri, "cache": args.cache and args.cache.expanduser().absolute()}
    with packed_program() as program:
        job.start(program, ["doctor", *(f"--{name}={value}" for name, value in given.items() if value)])
    return job.follow()


def _here(args: Namespace) -> bool:
    from zerodiff_core.doctor import card_steps, show
    from zerodiff_sweep.launch import health
    from zerodiff_sweep.store.bucket import Bucket

    uri = artifacts_uri(args)
    cache, bucket = args.cache or user_cache_path("zerodiff"), Bucket.at(uri) if uri else None
    if os.environ.get("RAY_ADDRESS", "") not in ("", "local"):
        from zerodiff_sweep.launch.cluster import cluster_findings

        return show(cluster_findings(health.on_any_node(cache), bucket))
    versions = health.version_findings({socket.gethostname(): health.versions()})
    return show([*versions, *health.node_findings(cache, bucket)]) & show(card_steps())
