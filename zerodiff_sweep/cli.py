"""The `zerodiff` command's arguments, and its exit status."""

import argparse
import errno
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from zerodiff_core.errors import Diverged, InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep import commands
from zerodiff_sweep.benchmarks import GROUPS
from zerodiff_sweep.options import Options
from zerodiff_sweep.ui import PORT

RESUMABLE = commands.sweep, commands.train
DATA_HELP = "`digits`, a folder or s3://bucket/folder, with :SEMANTICS if it is not att"
ARTIFACTS_HELP = "s3://bucket/folder, for the record, the models and the cache (default: $ZERODIFF_ARTIFACTS)"


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all the work is done, 2 for bad input, 130 if interrupted, and 1 otherwise."""
    args = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is how Ray and SLURM stop a job
    try:
        return _fail(1, "some runs or cells failed: see the notes above") if args.command(args) is False else 0
    except InputError as error:
        return _fail(2, *error.args)
    except MemoryError:
        return _fail(1, "this machine has too little memory for that")
    except Diverged as error:
        return _fail(1, str(error))
    except KeyboardInterrupt:
        resumable = args.command in RESUMABLE and not getattr(args, "cluster", None)
        return _fail(130, "interrupted" + ". The same command resumes" * resumable)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return _fail(1, f"{error}" + ". Make room for the output and the cache, and the same command resumes" * full)


def _fail(status: int, *lines: str) -> int:
    print(*(f"zerodiff: {line}" for line in lines), sep="\n", file=sys.stderr)
    return status


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not key=value")
    return key.strip(), value


def _at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}")
        return int(text)

    return number


def _add_recipe(parser: argparse.ArgumentParser, *options: str) -> None:
    parser.add_argument("--preset", help="fast (the default), paper or authors")
    parser.add_argument(
        "--set", action="append", default=[], type=_assignment, metavar="KEY=VALUE", help="fix a setting"
    )
    for name in options:
        field = leaves(Options)[name]
        text = f"{field.metadata['doc']} (default: {str(field.default).lower()})"
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=name.upper(), help=text)


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("zerodiff", description="Fast, fair zero-shot learning experiments.")
    group = root.add_subparsers(required=True, metavar="COMMAND")

    def add(group: Any, name: str, text: str, command: Any = None) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = group.add_parser(name, help=text, description=text)
        parser.set_defaults(command=command)
        return parser

    sweep = add(group, "sweep", "Run a study, or resume it", commands.sweep)
    sweep.add_argument("study", help="a built-in study, such as limited_data, or a YAML file")
    sweep.add_argument("--data", action="append", help=f"{DATA_HELP}; may be repeated")
    sweep.add_argument("--methods", metavar="A,B", help="methods, or variants that the spec defines")
    sweep.add_argument("--ratios", metavar="1,0.3,0.1", help="shares of each seen class's rows to keep")
    sweep.add_argument("--out", type=Path, metavar="DIR", help="the sweep's folder (default: runs/STUDY)")
    sweep.add_argument("--cache", type=Path, metavar="DIR", default=user_cache_path("zerodiff"), help="the stage cache")
    sweep.add_argument("--dry-run", action="store_true", help="show the plan and a time estimate")
    sweep.add_argument("--artifacts", metavar="URI", help=ARTIFACTS_HELP)
    sweep.add_argument(
        "--cluster", type=Path, nargs="?", const="ray_cluster.yaml", metavar="FILE", help="run on this `ray up` cluster"
    )
    _add_recipe(sweep, *leaves(Options))

    def add_reader(name: str, text: str, command: Any) -> argparse.ArgumentParser:
        parser = add(group, name, text, command)
        parser.add_argument("folder", type=Path)
        parser.add_argument(
            "--artifacts", metavar="URI", help="for a new folder: fetch the sweep of its name from here"
        )
        return parser

    add_reader("status", "Show a sweep's progress and failures", commands.status)
    add_reader("report", "Rebuild a sweep's tables and MLflow runs from its record", commands.report)
    add_reader("ui", "Open a sweep in MLflow", commands.ui).add_argument("--port", type=int, default=PORT)
    add(group, "logs", "Follow a sweep on a cluster", commands.logs).add_argument("folder", type=Path)
    add(group, "stop", "Stop a sweep on a cluster", commands.stop).add_argument("folder", type=Path)

    train = add(group, "train", "Train one model, with no search and no services", commands.train)
    train.add_argument("--data", required=True, help=DATA_HELP)
    train.add_argument("--out", required=True, type=Path, metavar="DIR")
    train.add_argument("--method", default="zerodiff")
    train.add_argument("--ratio", default="1")
    train.add_argument("--seed", type=_at_least(0), default=0)
    _add_recipe(train, "folds", "outer_split", "device", "precision", "threads")

    predict = add(group, "predict", "Classify a table of features, or images", commands.predict)
    predict.add_argument("model", type=Path, help="a model's folder")
    predict.add_argument("samples", type=Path, help="CSV, TSV, XLSX, Parquet or NumPy; or an image, a folder or a zip")
    predict.add_argument("--out", required=True, type=Path, metavar="FILE.csv")
    predict.add_argument("--classes", type=Path, metavar="FILE", help="classes to add, or to describe anew")
    predict.add_argument("--among", choices=["all", "unseen"], default="all", help="the classes to choose from")
    predict.add_argument("--top", type=_at_least(1), default=1, metavar="K", help="answers for each row")
    predict.add_argument("--method", default="", metavar="FILE.py", help="with --classes: the plug-in that made it")

    data = add(group, "data", "Work with data sets").add_subparsers(required=True, metavar="COMMAND")
    add(data, "check", "Sum up a data set, or list all its faults", commands.check).add_argument("data", help=DATA_HELP)
    bring = add(data, "import", "Make a data set from a table of features or from images", commands.import_data)
    samples = bring.add_mutually_exclusive_group(required=True)
    samples.add_argument("--features", type=Path, metavar="FILE", help="CSV, TSV, XLSX, Parquet or NumPy")
    samples.add_argument("--images", type=Path, metavar="DIR", help="a folder or zip, with a folder for each class")
    bring.add_argument(
        "--classes", required=True, metavar="FILE", help="CSV or XLSX; for images, also an xlsa17 folder"
    )
    bring.add_argument("--labels", type=Path, metavar="FILE", help="each row's class, if the features have no label")
    bring.add_argument("--text-model", metavar="NAME", help="the sentence model for descriptions, or its folder")
    bring.add_argument("--out", required=True, type=Path, metavar="DIR")
    fetch = add(data, "fetch", "Download the public benchmark", commands.fetch)
    fetch.add_argument("name", choices=["xlsa17"])
    fetch.add_argument("--out", type=Path, default=Path("data", "xlsa17"), metavar="DIR", help="default: data/xlsa17")
    fetch.add_argument("--url", help="of a mirror")

    bench = add(group, "bench", "Measure speed").add_subparsers(required=True, metavar="COMMAND")
    step = add(bench, "step", "Time one DFG iteration", commands.bench_step)
    sizes = {"features": 2048, "semantics": 85, "hidden": 4096, "batch": 64, "threads": 1, "iterations": 5}
    for name, default in sizes.items():
        step.add_argument(f"--{name}", type=_at_least(1), default=default, help=f"default: {default}")
    step.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    step.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    engine = add(bench, "sweep", "Time the engine on trials that do no work", commands.bench_sweep)
    engine.add_argument("--trials", type=_at_least(2), default=24)
    engine.add_argument("--out", type=Path, metavar="DIR", help="keep the sweep in this new folder")
    every = add(bench, "all", "Time each feature through each interface, beside a yardstick", commands.bench_all)
    every.add_argument("--only", metavar="A,B", help=f"of {', '.join(GROUPS)}")
    every.add_argument("--small", action="store_true", help="only the smallest input of each")
    return root
