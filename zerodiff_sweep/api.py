"""`zerodiff sweep` from Python.

The command runs in a process of its own. Ray can be confined to loopback only before it is imported, and it changes
the environment and the signal handlers of whoever starts it.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

# Columns that are text even if they look like numbers.
TEXT = "dataset", "method", "against", "semantics", "run_id", "revision", "features_hash", "splits_hash"


@dataclass(frozen=True, eq=False)
class SweepResult:
    """Each data frame is the CSV file of its name, in `folder`."""

    folder: Path
    succeeded: bool  # false if a run failed, or a cell lacks a score
    results: DataFrame = field(repr=False)
    trials: DataFrame = field(repr=False)
    comparisons: DataFrame = field(repr=False)


def sweep(study: str | os.PathLike[str], **options: Any) -> SweepResult:
    """Run a built-in study or a YAML file, or resume it, and return its tables.

    The options are the command's, with underscores for hyphens. `data`, `methods` and `ratios` take lists, and `set`
    takes a dict. Bad input raises `InputError`. If only some runs fail, this warns and returns what there is.
    """
    from zerodiff_core.errors import InputError, refuse, unknown
    from zerodiff_sweep import cli

    parser = cli._parser()
    known = vars(parser.parse_args(["sweep", ""])).keys() - {"study", "command", "as_in"}
    refuse([str(unknown("option", name, known)) for name in options if name not in known])
    flags = [flag for name, value in options.items() for flag in _flags(name, value)]
    arguments = ["sweep", *flags, "--", os.fspath(study)]
    folder = cli.sweep.folder_of(parser.parse_args(arguments)).expanduser().resolve()
    status, faults = _run(arguments, cli.PREFIX)
    if status == 2:
        raise InputError(*faults)
    if status == 130:
        raise KeyboardInterrupt(*faults)
    if faults == [cli.INCOMPLETE]:
        warnings.warn(cli.INCOMPLETE, stacklevel=2)
    elif status != 0:
        raise RuntimeError("\n".join(faults) or f"the sweep's process ended with status {status}: see its output")
    tables = (_read(folder / f"{name}.csv") for name in ("results", "trials", "comparisons"))
    return SweepResult(folder, status == 0, *tables)


def _flags(name: str, value: Any) -> list[str]:
    from zerodiff_core.errors import InputError

    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return []
    if name == "dry_run" or (name == "cluster" and isinstance(value, bool)):
        return [flag] if value else []
    if name == "set":
        if not isinstance(value, Mapping):
            raise InputError("set takes a dict, such as {'dfg.lr': 0.001}")
        return [f"{flag}={assignment}" for assignment in _assignments(value)]
    if name == "data":
        return [f"{flag}={item}" for item in _texts(value) or [""]]
    return [f"{flag}={','.join(_texts(value))}"]


def _assignments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}={','.join(_texts(value))}"


def _texts(value: Any) -> list[str]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return [str(item) for item in value] if several else [str(value)]


def _run(arguments: list[str], prefix: str) -> tuple[int, list[str]]:
    """The command's exit status, and its last lines if they start with `prefix`. The rest is shown as it comes."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"}
    for name in ("FORCE_COLOR", "MPLBACKEND"):  # a notebook sets them for its own display
        environment.pop(name, None)
    command = [sys.executable, "-P", "-u", "-m", "zerodiff_sweep", *arguments]
    # In a session of its own, it hears of Ctrl-C only once, from here.
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout
        faults: list[str] = []
        try:
            for line in process.stdout:
                if line.startswith(prefix):
                    faults.append(line.removeprefix(prefix).rstrip())
                else:
                    print(line, end="", flush=True)
        except BaseException:
            process.terminate()
            print(process.communicate()[0], end="")
            raise
    return process.returncode, faults


def _read(path: Path) -> DataFrame:
    import pandas as pd

    if not path.exists():  # after a dry run
        return pd.DataFrame()
    return pd.read_csv(path, dtype=dict.fromkeys(TEXT, str), keep_default_na=False, na_values=[""])
