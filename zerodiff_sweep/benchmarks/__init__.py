"""`zerodiff bench`: what each feature costs, beside a yardstick."""

import pkgutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zerodiff_core.errors import unknown

SHAPES = "small", "awa2", "sun", "awa2 x10", "sun x10"
# Each group's function, and its sizes from the smallest up.
GROUPS: dict[str, tuple[str, Sequence[Any]]] = {
    "start": ("interfaces:start", [""]),
    "files": ("interfaces:files", SHAPES),
    "steps": ("training:steps", SHAPES[:1]),
    "stages": ("training:stages", SHAPES),
    "trials": ("training:trials", SHAPES),
    "tuning": ("training:tuning", [128]),
    "sweep": ("interfaces:sweep", [10, 10_000]),
    "predict": ("interfaces:predict", [1, 100_000, 1_000_000]),
    "tables": ("models:tables", [2_000, 200_000]),
    "texts": ("models:texts", [400, 4_000]),
    "images": ("models:images", [48, 240]),
    "paper": ("training:paper", ["small", "awa2"]),
}
HEADER = "Feature", "Through", "Input", "Seconds", "Peak MB", "Yardstick", "Its seconds", "Ratio"


def bench_all(only: Sequence[str], small: bool) -> Iterator[Sequence[str]]:
    """Rows under `HEADER`. Each group and size has a process of its own, so that its peak memory is its own."""
    import multiprocessing  # the command's help imports this module
    from concurrent.futures import ProcessPoolExecutor

    for name in only:
        if name not in GROUPS:
            raise unknown("benchmark", name, GROUPS)
    for function, sizes in (GROUPS[name] for name in only or GROUPS):
        for size in sizes[: 1 if small else None]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield from pool.submit(_measure, function, size).result()


def _measure(function: str, size: Any) -> list[Sequence[str]]:
    with tempfile.TemporaryDirectory() as folder:
        return [figure.row() for figure in pkgutil.resolve_name(f"{__name__}.{function}")(size, Path(folder))]
