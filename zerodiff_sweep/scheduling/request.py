"""Turns a spec into data in memory, hardware and cells. All bad input is found here, before any work."""

import os
from dataclasses import dataclass, replace

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, outer_split, with_test_rows
from zerodiff_core.encoders.backbone import fetch_backbone
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.evaluation.protocol import VERSION
from zerodiff_core.runtime.context import VERSIONS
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
                first = ["extractor"] * any(setting.startswith("extractor.") for setting in recipe.settings)
                versions = [VERSIONS[stage] for stage in (*first, "space", "classifier", *variant.code.stages)]
                revision = digest(variant.key(bool(data.images)), versions, where)[:12]
                budget = options.trials if recipe.space else 1, options.seeds
                cell = Cell(name, data.semantics_name, 1, label, revision, recipe, *where, *budget)
                cells += [replace(cell, ratio=r, family=family, varied=varied, probes=spec.probes) for r in spec.ratios]
        described = {name: _described(data, spec) for name, data in datasets.items()}
        protocol = {"version": VERSION, "folds": options.folds, "outer_split": options.outer_split}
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
    return datasets


def _check_extractors(spec: Spec, images: bool) -> None:
    for variant in (row.variant for row in spec.rows):
        if images:
            recipe = variant.recipe(images=True)
            for setting in ("extractor.backbone", "extractor.sc_backbone"):
                for name in filter(None, recipe.space.get(setting, [recipe.settings[setting]])):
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
