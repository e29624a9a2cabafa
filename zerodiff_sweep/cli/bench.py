"""`zerodiff bench`: measuring speed."""

import itertools
import os
from argparse import Namespace
from pathlib import Path

from zerodiff_sweep.benchmarks import GROUPS
from zerodiff_sweep.cli.arguments import Commands, add_command, at_least
from zerodiff_sweep.cli.records import ARTIFACTS
from zerodiff_sweep.study.options import Options


def add_commands(group: Commands) -> None:
    bench = add_command(group, "bench", "Measure speed").add_subparsers(required=True, metavar="COMMAND")
    step = add_command(bench, "step", "Time one DFG iteration", bench_step)
    sizes = {"features": 2048, "semantics": 85, "hidden": 4096, "batch": 64, "threads": 1, "iterations": 5}
    for name, default in sizes.items():
        step.add_argument(f"--{name}", type=at_least(1), default=default, help=f"default: {default}")
    step.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    step.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    engine = add_command(bench, "sweep", "Time the engine on trials that do no work", bench_sweep)
    engine.add_argument("--trials", type=at_least(2), default=24)
    engine.add_argument("--sampler", default=Options.sampler, help=f"default: {Options.sampler}")
    engine.add_argument("--out", type=Path, metavar="DIR", help="keep the sweep in this new folder")
    every = add_command(bench, "all", "Time each feature through each interface, beside a yardstick", bench_all)
    every.add_argument("--only", metavar="A,B", help=f"of {', '.join(GROUPS)}")
    every.add_argument("--small", action="store_true", help="only the smallest input of each")


def bench_step(args: Namespace) -> None:
    from zerodiff_core.methods.step_timing import bench_trainer, median_step_seconds
    from zerodiff_core.runtime.hardware import Hardware

    hardware = Hardware.choose(args.device, args.precision, args.threads)
    trainer = bench_trainer(args.features, args.semantics, args.hidden, args.batch, hardware)
    count = sum(parameter.numel() for parameter in trainer.model.parameters())
    print(f"{count:,} parameters on {hardware.device} in {hardware.precision}. Median seconds an iteration:")
    print(f"{median_step_seconds(trainer, args.iterations, hardware):.5f}")


def bench_sweep(args: Namespace) -> None:
    from zerodiff_sweep.benchmarks.overhead import seconds_a_trial

    seconds = seconds_a_trial(args.trials, args.sampler, args.out, os.environ.get(ARTIFACTS))
    print(f"Seconds a trial:\n{seconds:.4f}")


def bench_all(args: Namespace) -> None:
    from zerodiff_sweep import benchmarks

    rows = benchmarks.bench_all(args.only.split(",") if args.only else [], args.small)
    for row in itertools.chain([benchmarks.HEADER, ["---"] * len(benchmarks.HEADER)], rows):
        print("| {:<24} | {:<15} | {:<19} | {:>7} | {:>7} | {:<17} | {:>11} | {:>6} |".format(*row), flush=True)
