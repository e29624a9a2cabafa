"""`zerodiff train`: one model, in this process, with no services."""

import shutil
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import InputError
from zerodiff_sweep.cli.arguments import DATA_HELP, Commands, add_command, add_recipe, at_least, spec_keys

if TYPE_CHECKING:
    from zerodiff_sweep.scheduling.request import Request

MEANINGS = {
    "t1": "T1: new classes, among the new ones",
    "u": "U: new classes, among all",
    "s": "S: known classes, among all",
    "h": "H: the harmonic mean of U and S",
}


def add_commands(group: Commands) -> None:
    parser = add_command(group, "train", "Train one model, with no search and no services", train)
    parser.add_argument("--data", required=True, help=DATA_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--method", default="zerodiff")
    parser.add_argument("--ratio", default="1")
    parser.add_argument("--seed", type=at_least(0), default=0)
    add_recipe(parser, "folds", "outer_split", "device", "precision", "threads")


def train(args: Namespace) -> None:
    from zerodiff_sweep.study.spec import parse_spec

    given = spec_keys(args) | {"data": [args.data], "methods": [args.method], "ratios": [args.ratio]}
    spec = parse_spec("train", {}, given)
    from zerodiff_sweep.launch.site import Site, cores
    from zerodiff_sweep.scheduling.request import Request, load_all

    datasets, options = load_all(spec, for_search=False), spec.options
    if args.threads is None and any(data.images for data in datasets.values()):  # only there do more threads pay
        options = replace(options, threads=cores())
    _train(Request.of(spec, datasets, Site(options)), args.seed, args.out)


def _train(request: "Request", seed: int, folder: Path) -> None:
    from zerodiff_core.evaluation.train import train_one
    from zerodiff_core.runtime.cache import Cache
    from zerodiff_core.runtime.context import Runtime
    from zerodiff_core.runtime.files import write_json

    [cell] = request.manifest.cells
    results = ["metrics.json", "model.json", "sweep.json", *["model"] * (not (folder / ".stages").exists())]
    if folder.is_file() or any((folder / name).exists() for name in results):
        raise InputError(f"{folder} already holds a result or is a file: give --out a new folder")
    data, hardware, options = request.datasets[cell.dataset], request.site.hardware, request.options
    cache = Cache(folder / ".stages", options.cache_gb * 1e9)  # kept until the end, so that the same command resumes
    say = partial(print, flush=True)
    model, scores = train_one(data, cell.recipe, Runtime(hardware, cache), cell.ratio, seed, options.folds, say)
    model.save(folder / "model")
    origin = {"dataset": cell.dataset, "ratio": cell.ratio, "seed": seed, "hashes": data.hashes} | vars(hardware)
    write_json(folder / "metrics.json", scores | origin | {"fine_tuned": data.fine_tuned})
    shutil.rmtree(cache.folder)
    print(_summary(scores), f"The model is in {folder / 'model'}", sep="\n")


def _summary(scores: dict[str, Any]) -> str:
    if "estimate" not in scores:
        return ", ".join(f"{name} {score:.1f}" for name, score in scores.items())
    if not (estimate := scores["estimate"]):
        return f"There is no estimate of accuracy. {scores['no_estimate']}"
    sizes = estimate["held_out_classes"]
    lines = [
        f"Estimated accuracy (%), from {len(sizes)} groups of about {sizes[0]} held-out classes that chose nothing:"
    ]
    for name, meaning in MEANINGS.items():
        lines.append(
            "  {:<37}{mean:5.1f} ({low:.1f} to {high:.1f}), chance {chance:.1f}".format(meaning, **estimate[name])
        )
    if estimate["rough"]:
        lines.append("These are too few classes for more than a rough estimate.")
    return "\n".join(lines)
