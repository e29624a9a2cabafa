"""Turns a spec into data in memory, hardware and cells. All bad input is found here, before any work."""

import os
from dataclasses import dataclass, replace

import numpy as np

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, outer_split, with_test_rows
from zerodiff_core.encoders.backbone import fetch_backbone
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.evaluation.provenance import dependencies
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.trial_run import check_interface
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.launch.site import Site
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.datasets import open_data
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.run import Cell
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.spec import Spec


@dataclass(frozen=True)
class Request:
    manifest: Manifest
    datasets: dict[str, Dataset]
    site: Site
    options: Options

    @classmethod
    def of(cls, spec: Spec, datasets: dict[str, Dataset], site: Site) -> "Request":
        options, where = spec.options, (site.hardware.device, site.hardware.precision)
        cells = []
        for label, family, varied, variant in spec.rows:
            for name, data in datasets.items():
                recipe = variant.recipe(data.name, bool(data.images))
                code = dependencies(recipe)
                revision = digest(variant.key(bool(data.images)), code, where)[:12]
                recipe = _without_idle_power(recipe, data)
                budget = options.trials if recipe.space else 1, options.seeds
                cell = Cell(name, data.semantics_name, 1, label, revision, recipe, *where, *budget, code=code)
                cells += [replace(cell, ratio=r, family=family, varied=varied, probes=spec.probes) for r in spec.ratios]
        described = {name: _described(data, spec) for name, data in datasets.items()}
        protocol = {"folds": options.folds, "outer_split": options.outer_split}
        manifest = Manifest(spec.title, protocol, described, cells, site.capacity.workers, against=spec.against)
        return cls(manifest, datasets, site, options)


def find_site(options: Options, artifacts: Bucket | None) -> Site:
    if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
        return Site(options)
    from zerodiff_sweep.launch.cluster import Cluster  # imports Ray, which a local site has to set up first

    return Cluster(options, artifacts)


def load_all(spec: Spec, for_search: bool = True) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    faults: list[str] = []
    for reference in spec.data:
        try:
            data = replace(open_data(reference), reference=reference)
            if spec.options.outer_split:
                data = outer_split(data, spec.options.outer_split)
            data = with_test_rows(data) if for_search else data
            if datasets.setdefault(data.id, data).hashes != data.hashes:
                faults.append(f"two different data sets are called {data.id}: rename one's folder")
            for ratio in spec.ratios:
                class_folds(data, ratio, spec.options.folds)
        except InputError as error:
            faults += error.args
    refuse(faults)
    _check_extractors(spec, any(data.images for data in datasets.values()))
    plug_ins = {row.family: row.variant for row in spec.rows if row.variant.source}
    for variant in plug_ins.values():
        check_interface(variant.recipe())
    return datasets


def _without_idle_power(recipe: Recipe, data: Dataset) -> Recipe:
    """A power leaves attributes of 0 and 1 as they are, so searching it would waste trials."""
    if not np.isin(data.semantics, (0, 1)).all():
        return recipe
    return recipe.fixing({name: recipe.settings[name] for name in recipe.space if name.endswith("semantics.power")})


def _check_extractors(spec: Spec, images: bool) -> None:
    for variant in (row.variant for row in spec.rows):
        if images:
            for name in variant.recipe(images=True).backbones:
                fetch_backbone(name)
        else:
            idle = [name for name in variant.fixed | variant.space if name.startswith("extractor.")]
            refuse([f"{name} is for images, and this data has none" for name in idle if name != "extractor.views"])


def _described(data: Dataset, spec: Spec) -> dict[str, object]:
    return {
        "hashes": data.hashes,
        "fine_tuned": data.fine_tuned,
        "fold_classes": [fold.unseen.tolist() for fold in class_folds(data, 1, spec.options.folds)],
        "reference": data.reference,
        "held_out": data.whole and {"seen": len(data.seen), "unseen": len(data.unseen)},
    }
