"""A Ray that listens on loopback only, and connects to nothing off this machine."""

import logging
import os
import secrets
import signal
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STORE_MARGIN = 200 << 20
# Tune gives each run a new thread, and glibc each thread a heap that keeps what it frees: gigabytes, on images.
WORKER_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}


def connect(**options: Any) -> None:
    """`ray.init`, without its logs, since a crash is reported with its run, and without its own way out at SIGTERM."""
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    signal.signal(signal.SIGTERM, handler)


@contextmanager
def local_ray(cpus: int, gpus: int, data_bytes: int) -> Iterator[None]:
    """Ray must not have been imported yet."""
    os.environ.update(
        WORKER_ENVIRONMENT,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this puts every socket on 127.0.0.1
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_MAC_LARGE_OBJECT_STORE="1",  # without these two, Ray refuses large data
        RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE="1",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        PYTHONUSERBASE=site.getuserbase(),  # packages stay in sight of a process with another home
    )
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
            ray.shutdown()
