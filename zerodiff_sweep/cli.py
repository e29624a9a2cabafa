"""The `zerodiff` command. Each subcommand imports what it needs when it runs, so that help and errors are quick."""

import argparse
import errno
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from zerodiff_core.errors import Diverged, InputError
from zerodiff_core.schema import leaves
from zerodiff_sweep.options import Options
from zerodiff_sweep.ui import PORT, serve

DATA_HELP = "`digits`, a folder, or FOLDER:SEMANTICS"


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all the work is done, 2 for bad input, 130 if interrupted, and 1 otherwise."""
    args = _parser().parse_args(argv)
    try:
        return int(args.command(args) or 0)
    except InputError as error:
        return _fail(2, *error.args)
    except Diverged as error:
        return _fail(1, str(error))
    except KeyboardInterrupt:
        return _fail(130, "interrupted. The same command resumes")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return _fail(1, f"{error}" + ". Make room for the output and the cache, and the same command resumes" * full)


def _fail(status: int, *lines: str) -> int:
    print(*(f"zerodiff: {line}" for line in lines), sep="\n", file=sys.stderr)
    return status


def _sweep(args: argparse.Namespace) -> int:
    start = time.monotonic()
    from zerodiff_sweep.spec import load_spec

    spec = load_spec(args.study, _given(args))
    from zerodiff_sweep.driver import sweep
    from zerodiff_sweep.preview import preview
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.request import Request

    request, record = Request.of(spec), Record(args.out or Path("runs", spec.name))
    if args.dry_run:
        preview(request, record).show()
        return 0
    return (
        0 if sweep(request, record, args.cache, start) else _fail(1, "some runs or cells failed: see the notes above")
    )


def _status(args: argparse.Namespace) -> None:
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.status import status

    status(Record(args.folder)).show()


def _report(args: argparse.Namespace) -> None:
    from zerodiff_sweep.progress import CellProgress
    from zerodiff_sweep.record import Record
    from zerodiff_sweep.report import write_report

    record = Record(args.folder)
    manifest = record.manifest()
    write_report(record, manifest, [CellProgress(cell, record.runs(cell)) for cell in manifest.cells]).show()


def _ui(args: argparse.Namespace) -> None:
    from zerodiff_sweep.record import Record

    record = Record(args.folder)
    record.manifest()
    serve(record.folder, args.port)


def _train(args: argparse.Namespace) -> None:
    from zerodiff_sweep.spec import parse_spec

    given = _given(args) | {"data": [args.data], "methods": [args.method], "ratios": [args.ratio]}
    spec = parse_spec("train", {}, given)
    from zerodiff_sweep.request import Request
    from zerodiff_sweep.train import train

    train(Request.of(spec), args.seed, args.out)


def _check(args: argparse.Namespace) -> None:
    from zerodiff_core.data import load_data

    data = load_data(args.data)
    print(f"{data.id}: no faults", *(f"  {name:<10} {text}" for name, text in data.summary().items()), sep="\n")


def _bench_step(args: argparse.Namespace) -> None:
    from zerodiff_core.bench import bench_trainer, median_step_seconds
    from zerodiff_core.hardware import Hardware

    hardware = Hardware.choose(args.device, args.precision, args.threads)
    trainer = bench_trainer(args.features, args.semantics, args.hidden, args.batch, hardware)
    count = sum(parameter.numel() for parameter in trainer.networks.parameters())
    print(f"{count:,} parameters on {hardware.device} in {hardware.precision}. Median seconds an iteration:")
    print(f"{median_step_seconds(trainer, args.iterations, hardware):.5f}")


def _bench_sweep(args: argparse.Namespace) -> None:
    from zerodiff_sweep.bench import seconds_a_trial

    print(f"Seconds a trial:\n{seconds_a_trial(args.trials, args.out):.4f}")


def _given(args: argparse.Namespace) -> dict[str, Any]:
    """The parts of a spec that the command line sets."""
    keys = ["data", "methods", "ratios", "preset", *leaves(Options)]
    return {key: value for key in keys if (value := getattr(args, key, None)) is not None} | {"set": dict(args.set)}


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
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def add(group: Any, name: str, text: str, command: Any = None) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = group.add_parser(name, help=text, description=text)
        parser.set_defaults(command=command)
        return parser

    sweep = add(commands, "sweep", "Run a study, or resume it", _sweep)
    sweep.add_argument("study", help="a built-in study, such as limited_data, or a YAML file")
    sweep.add_argument("--data", action="append", help=f"{DATA_HELP}; may be repeated")
    sweep.add_argument("--methods", metavar="A,B", help="methods, or variants that the spec defines")
    sweep.add_argument("--ratios", metavar="1,0.3,0.1", help="shares of each seen class's rows to keep")
    sweep.add_argument("--out", type=Path, metavar="DIR", help="the sweep's folder (default: runs/STUDY)")
    sweep.add_argument("--cache", type=Path, metavar="DIR", default=user_cache_path("zerodiff"), help="the stage cache")
    sweep.add_argument("--dry-run", action="store_true", help="show the plan and a time estimate")
    _add_recipe(sweep, *leaves(Options))

    add(commands, "status", "Show a sweep's progress and failures", _status).add_argument("folder", type=Path)
    add(commands, "report", "Rebuild a sweep's tables from its record", _report).add_argument("folder", type=Path)
    ui = add(commands, "ui", "Open a sweep in MLflow", _ui)
    ui.add_argument("folder", type=Path)
    ui.add_argument("--port", type=int, default=PORT)

    train = add(commands, "train", "Train one model, with no search and no services", _train)
    train.add_argument("--data", required=True, help=DATA_HELP)
    train.add_argument("--out", required=True, type=Path, metavar="DIR")
    train.add_argument("--method", default="zerodiff")
    train.add_argument("--ratio", default="1")
    train.add_argument("--seed", type=_at_least(0), default=0)
    _add_recipe(train, "folds", "outer_split", "device", "precision", "threads")

    data = add(commands, "data", "Work with data sets").add_subparsers(required=True, metavar="COMMAND")
    add(data, "check", "Sum up a data set, or list all its faults", _check).add_argument("data", help=DATA_HELP)

    bench = add(commands, "bench", "Measure speed").add_subparsers(required=True, metavar="COMMAND")
    step = add(bench, "step", "Time one DFG iteration", _bench_step)
    sizes = {"features": 2048, "semantics": 85, "hidden": 4096, "batch": 64, "threads": 1, "iterations": 5}
    for name, default in sizes.items():
        step.add_argument(f"--{name}", type=_at_least(1), default=default, help=f"default: {default}")
    step.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    step.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    engine = add(bench, "sweep", "Time the engine on trials that do no work", _bench_sweep)
    engine.add_argument("--trials", type=_at_least(2), default=24)
    engine.add_argument("--out", type=Path, metavar="DIR", help="keep the sweep in this new folder")
    return root
