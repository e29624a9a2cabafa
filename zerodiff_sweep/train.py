"""`zerodiff train`: one model, in this process, with no services."""

import shutil
from pathlib import Path

from zerodiff_core.cache import Cache
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.errors import InputError
from zerodiff_core.files import write_json
from zerodiff_core.protocol import confirm, validate
from zerodiff_core.runtime import Runtime
from zerodiff_sweep.request import Request


def train(request: Request, seed: int, folder: Path) -> None:
    """Choose the checkpoint, cheap settings and penalty on folds of the seed's kept rows, then fit on all of them."""
    [cell] = request.manifest.cells
    if folder.is_file() or (folder / "metrics.json").exists():
        raise InputError(f"{folder} already holds a result or is a file: give --out a new folder")
    data, hardware = request.datasets[cell.dataset], request.site.hardware
    runtime = Runtime(hardware, Cache(folder / ".stages"))  # kept until the end, so that the same command resumes
    folds = class_folds(data, cell.ratio, request.options.folds, seed)
    for count, choice in enumerate(validate(data, folds, cell.recipe, runtime), start=1):
        print(f"Validation H after {count} of {len(folds)} folds: {choice.val_h:.1f}", flush=True)
    result = confirm(data, final_split(data, cell.ratio, seed), cell.recipe, choice, runtime)
    result.predictor.save(folder / "model")
    origin = {"dataset": cell.dataset, "ratio": cell.ratio, "seed": seed, "hashes": data.hashes} | vars(hardware)
    write_json(folder / "metrics.json", result.scores | origin | {"fine_tuned": data.fine_tuned})
    shutil.rmtree(runtime.cache.folder)
    print(", ".join(f"{name} {score:.1f}" for name, score in result.scores.items()))
    print(f"The model is in {folder / 'model'}")
