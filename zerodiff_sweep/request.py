"""Turns a spec into data in memory, hardware and cells. All bad input is found here, before any work."""

import os
from dataclasses import dataclass

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, outer_split
from zerodiff_core.errors import InputError
from zerodiff_core.keys import digest
from zerodiff_core.protocol import VERSION
from zerodiff_core.runtime import VERSIONS
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.options import Options
from zerodiff_sweep.remote.bucket import Bucket
from zerodiff_sweep.remote.data import open_data
from zerodiff_sweep.run import Cell
from zerodiff_sweep.site import Site
from zerodiff_sweep.spec import Spec


@dataclass(frozen=True)
class Request:
    manifest: Manifest
    datasets: dict[str, Dataset]
    site: Site
    options: Options

    @classmethod
    def of(cls, spec: Spec, datasets: dict[str, Dataset], site: Site) -> "Request":
        options, hardware = spec.options, site.hardware
        cells = []
        for label, variant in spec.variants.items():
            where = hardware.device, hardware.precision
            revision = digest(
                variant.key(), [VERSIONS[stage] for stage in ("space", "classifier", *variant.code.stages)], where
            )[:12]
            for name, data in datasets.items():
                recipe = variant.recipe(data.name)
                budget = options.trials if recipe.space else 1, options.seeds
                cells += [
                    Cell(name, data.semantics_name, r, label, revision, recipe, *where, *budget) for r in spec.ratios
                ]
        described = {name: _described(data, spec) for name, data in datasets.items()}
        protocol = {"version": VERSION, "folds": options.folds, "outer_split": options.outer_split}
        return cls(Manifest(spec.title, protocol, described, cells, site.capacity.workers), datasets, site, options)


def find_site(options: Options, artifacts: Bucket | None) -> Site:
    if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
        return Site(options)
    from zerodiff_sweep.remote.cluster import Cluster  # imports Ray, which a local site has to set up first

    return Cluster(options, artifacts)


def load_all(spec: Spec) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    faults: list[str] = []
    for reference in spec.data:
        try:
            data = open_data(reference)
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
