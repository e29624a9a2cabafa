"""`zerodiff train`: one model, in this process, with no services."""

import shutil
from argparse import Namespace
from functools import partial
from pathlib import Path

from zerodiff_core.errors import InputError
from zerodiff_core.schema import build, leaves
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_recipe, at_least, spec_keys
from zerodiff_sweep.study.options import Options


def add_commands(group: Commands) -> None:
    parser = add_command(group, "train", "Train one model, with no search and no services", train)
    parser.add_argument("--data", required=True, help=DATA_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--method", default="auto", help="a method or a plug-in's file (default: auto, the best one)")
    parser.add_argument("--ratio", default="1", help="the share of each seen class's rows to keep")
    parser.add_argument("--seed", type=at_least(0), default=0)
    add_recipe(parser, "folds", "outer_split", "device", "precision", "threads")


def train(args: Namespace) -> None:
    from zerodiff_core.data.splits import outer_split
    from zerodiff_core.evaluation.train import recipes_for, train_one
    from zerodiff_core.runtime.cache import Cache
    from zerodiff_core.runtime.context import Runtime
    from zerodiff_core.runtime.files import write_json, write_whole
    from zerodiff_core.runtime.hardware import Hardware, cores
    from zerodiff_sweep.report.model_summary import training_lines, training_page
    from zerodiff_sweep.store.datasets import open_data
    from zerodiff_sweep.study.spec import parse_ratio

    options = build(Options, {key: value for key, value in spec_keys(args).items() if key in leaves(Options)})
    folder, ratio = args.out, parse_ratio(args.ratio)
    _check_folder(folder)
    data = open_data(args.data)
    if options.outer_split:
        data = outer_split(data, options.outer_split)
    recipes = recipes_for(data, args.method, args.preset or "fast", dict(args.set))
    hardware = Hardware.choose(options.device, options.precision, options.threads, 0 if args.threads else cores())
    cache = Cache(folder / ".stages", options.cache_gb * 1e9)  # kept until the end, so that the same command resumes
    say = partial(print, flush=True)
    model, metrics = train_one(data, recipes, Runtime(hardware, cache), ratio, args.seed, options.folds, say)
    model.save(folder / "model")
    metrics |= {"dataset": data.id, "ratio": ratio, "seed": args.seed, "hashes": data.hashes} | vars(hardware)
    write_whole(folder / "report.html", training_page(model, metrics))
    write_json(folder / "metrics.json", metrics | {"fine_tuned": data.fine_tuned})
    shutil.rmtree(cache.folder, ignore_errors=True)
    print(*training_lines(model, metrics), f"The model is in {folder / 'model'}, beside report.html", sep="\n")


def _check_folder(folder: Path) -> None:
    results = ["metrics.json", "model.json", "sweep.json"]
    if not (folder / ".stages").exists():  # else these are from the same command, which was interrupted
        results += ["model", "report.html"]
    if folder.is_file() or any((folder / name).exists() for name in results):
        raise InputError(f"{folder} already holds a result or is a file: give --out a new folder")
