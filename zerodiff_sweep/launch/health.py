"""`zerodiff doctor`: whether this machine, or each node of a cluster, is fit for a sweep."""

import os
import platform
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from zerodiff_core.doctor import Finding, card_finding, checked
from zerodiff_core.errors import InputError
from zerodiff_sweep.store.bucket import Bucket

LIBRARIES = "torch", "ray", "numpy", "safetensors"  # on which results, and what nodes send each other, depend
LEAST_FREE_GB = 2


def versions() -> dict[str, str]:
    """Without the parts that may differ between nodes: Python's patch level, and the build of torch."""
    python = platform.python_version().rpartition(".")[0]
    return {"Python": python} | {name: version(name).partition("+")[0] for name in LIBRARIES}


def version_findings(by_host: dict[str, dict[str, str]]) -> Iterator[Finding]:
    for name in ("Python", *LIBRARIES):
        hosts = defaultdict(list)
        for host, found in by_host.items():
            hosts[found[name]].append(host)
        listed = "; ".join(f"{number} on {', '.join(names)}" for number, names in hosts.items())
        advice = f"Install the same {name} on every node" + ("" if name == "Python" else ", from constraints.txt")
        yield Finding(name, f"{listed}. {advice}", ok=False) if len(hosts) > 1 else Finding(name, next(iter(hosts)))


def on_any_node(path: Path) -> Path:
    """A worker's home may be elsewhere."""
    path = path.expanduser().absolute()
    return Path("~", path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else path


def check_cache(cache: Path) -> str:
    """Every run would fail on a cache that it cannot write to."""
    folder = cache.expanduser()
    try:
        for each in (folder / "stages", folder / "locks"):
            each.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=each).close()
    except OSError as error:
        raise InputError(
            f"cannot write to the cache, {folder} ({error.strerror}): give --cache another folder"
        ) from None
    return f"{folder} can be written"


def node_findings(cache: Path, bucket: Bucket | None) -> list[Finding]:
    found = [card_finding(), checked("cache", partial(check_cache, cache))]
    for folder in filter(Path.exists, (cache.expanduser(), Path(tempfile.gettempdir()))):
        free = shutil.disk_usage(folder).free / 1e9
        advice = "" if free >= LEAST_FREE_GB else f". Make room for at least {LEAST_FREE_GB} GB"
        found.append(Finding("disk", f"{free:.0f} GB are free in {folder}{advice}", ok=not advice))
    if bucket:
        found.append(checked("S3", partial(_ask_s3, bucket)))
    if os.environ.get("MLFLOW_TRACKING_URI"):
        found.append(checked("MLflow", _ask_mlflow, "Check MLFLOW_TRACKING_URI, and its user name and password"))
    return found


def _ask_s3(bucket: Bucket) -> str:
    bucket.check()
    return f"{bucket} can be read and written"


def _ask_mlflow() -> str:
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", MLFLOW_HTTP_REQUEST_TIMEOUT="10"
    )
    from mlflow import MlflowClient

    MlflowClient().search_experiments(max_results=1)
    return "the server answers"
