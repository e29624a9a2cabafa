"""Turns a spec into data in memory, hardware and cells. All bad input is found here, before any work."""

from dataclasses import dataclass, replace

import joblib
import torch

from zerodiff_core.data import load_data
from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, outer_split
from zerodiff_core.errors import InputError
from zerodiff_core.hardware import Hardware
from zerodiff_core.keys import digest
from zerodiff_core.protocol import VERSION
from zerodiff_core.runtime import VERSIONS
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.options import Options
from zerodiff_sweep.run import Cell
from zerodiff_sweep.spec import Spec

WORKERS_A_GPU = 4


@dataclass(frozen=True)
class Request:
    manifest: Manifest
    datasets: dict[str, Dataset]
    hardware: Hardware
    options: Options  # with the number of workers filled in

    @classmethod
    def of(cls, spec: Spec) -> "Request":
        options, datasets = spec.options, _load_all(spec)
        hardware = Hardware.choose(options.device, options.precision, options.threads)
        workers = max(1, cores() // options.threads)
        if hardware.device == "cuda":
            workers = min(workers, WORKERS_A_GPU * torch.cuda.device_count())
        options = replace(options, workers=options.workers or workers)
        cells = []
        for label, variant in spec.variants.items():
            where = hardware.device, hardware.precision
            revision = digest(variant.key(), VERSIONS, where)[:12]
            for name, data in datasets.items():
                recipe = variant.recipe(data.name)
                budget = options.trials if recipe.space else 1, options.seeds
                cells += [
                    Cell(name, data.semantics_name, r, label, revision, recipe, *where, *budget) for r in spec.ratios
                ]
        described = {name: _described(data, spec) for name, data in datasets.items()}
        protocol = {"version": VERSION, "folds": options.folds, "outer_split": options.outer_split}
        return cls(Manifest(spec.title, protocol, described, cells, options.workers), datasets, hardware, options)

    @property
    def resources(self) -> dict[str, float]:
        """Of one worker."""
        if self.hardware.device != "cuda":
            return {"cpu": self.options.threads}
        a_card = -(-self.options.workers // torch.cuda.device_count())
        return {"cpu": self.options.threads, "gpu": 10_000 // a_card / 10_000}  # Ray counts in ten-thousandths


def cores() -> int:
    return int(joblib.cpu_count(only_physical_cores=True))


def _load_all(spec: Spec) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    faults: list[str] = []
    for reference in spec.data:
        try:
            data = load_data(reference)
            if spec.options.outer_split:
                data = outer_split(data, spec.options.outer_split)
            if datasets.setdefault(data.id, data).hashes != data.hashes:
                faults.append(f"two different data sets are called {data.id}: rename one's folder")
            for ratio in spec.ratios:
                class_folds(data, ratio, spec.options.folds)
        except InputError as error:
            faults += error.args
    if faults:
        raise InputError(*faults)
    return datasets


def _described(data: Dataset, spec: Spec) -> dict[str, object]:
    folds = class_folds(data, 1, spec.options.folds)
    return {"hashes": data.hashes, "fine_tuned": data.fine_tuned, "fold_classes": [f.unseen.tolist() for f in folds]}
