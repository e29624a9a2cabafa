"""A Ray on free ports and behind a token. Unless asked, it listens on loopback only, and connects to nothing else."""

import gc
import logging
import os
import secrets
import signal
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zerodiff_core.errors import InputError

STORE_MARGIN = 200 << 20
WORKER_ENVIRONMENT = {
    # Tune gives each run a new thread, and glibc each thread a heap that keeps what it frees: gigabytes, on images.
    "MALLOC_ARENA_MAX": "1",
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "60",  # for a run to clean up. After that, the worker's next run fails unrun
}


def connect(**options: Any) -> None:
    """`ray.init`, without its logs, since a crash is reported with its run, and without its own way out at SIGTERM."""
    import ray
    from ray._private import worker

    show = worker.print_to_stdstream

    def show_unless_death(data: Any, ignore_prefix: bool) -> None:
        """Ray's notice of a dead worker guesses at memory, whatever the cause, and no option turns it off."""
        if not data["lines"][0].startswith("A worker died"):
            show(data, ignore_prefix)

    worker.print_to_stdstream = show_unless_death
    handler = signal.getsignal(signal.SIGTERM)
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    signal.signal(signal.SIGTERM, handler)


@contextmanager
def local_ray(cpus: int, gpus: int, data_bytes: int, networked: bool = False) -> Iterator[None]:
    """If it is `networked`, other machines can join it with its token, which is then in the environment."""
    if "ray" in sys.modules and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":  # it is read on import
        raise InputError("Ray is already imported, so it would listen on the network: call zerodiff_sweep.sweep()")
    os.environ.update(
        WORKER_ENVIRONMENT,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=str(int(networked)),  # on any system, 0 puts every socket on 127.0.0.1
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_MAC_LARGE_OBJECT_STORE="1",  # without these two, Ray refuses large data
        RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE="1",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        PYTHONUSERBASE=site.getuserbase(),  # packages stay in sight of a process with another home
    )
    if networked:  # Ray's metrics ports ask for no token
        os.environ.update(RAY_enable_metrics_collection="0", RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL="minor")
    import ray

    # Socket paths have a length limit that the usual temporary folder of macOS exceeds.
    with tempfile.TemporaryDirectory(prefix="zerodiff-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # Ray asks the cloud providers' metadata addresses about its host, unless its home holds this file.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        home, os.environ["HOME"] = str(Path.home()), scratch
        try:
            try:
                connect(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=data_bytes + STORE_MARGIN,
                    _temp_dir=scratch,
                )
            finally:
                os.environ["HOME"] = home
            yield
        finally:
            # The errors of a dead worker leave Ray's object references in cycles. If another thread collects one
            # while Ray shuts down, Ray exits the process with "the core worker has already been shutdown".
            gc.freeze()
            ray.shutdown()
