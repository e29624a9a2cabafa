"""Turns a spec into data in memory, hardware and cells. All bad input is found here, before any work."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, outer_split, redrawn, with_test_rows
from zerodiff_core.encoders.backbone import fetch_backbone
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.evaluation.provenance import dependencies
from zerodiff_core.methods.recipe import ENCODER_ALONE, check_encoder_settings
from zerodiff_core.methods.trial_run import check_interface
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.launch.site import Site
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.datasets import absolute, open_data
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.run import Cell
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.spec import Spec
from zerodiff_sweep.study.variant import Row, Variant


@dataclass(frozen=True)
class Request:
    manifest: Manifest
    datasets: dict[str, Dataset]
    site: Site
    options: Options

    @classmethod
    def of(cls, spec: Spec, datasets: dict[str, Dataset], site: Site) -> Request:
        options, where = spec.options, (site.hardware.device, site.hardware.precision)
        cells = []
        for name, data in datasets.items():
            for label, family, varied, variant in _rows(spec, data):
                recipe = variant.recipe_for(data)
                code = dependencies(recipe)
                revision = digest(variant.key(data.takes), code, where, options.adapt)[:12]
                budget = min(options.trials, recipe.points), options.seeds
                cell = Cell(name, data.semantics_name, 1, label, revision, recipe, *where, *budget, code=code)
                cell = replace(
                    cell, family=family, varied=varied, preset=variant.preset, probes=spec.probes, adapt=options.adapt
                )
                cells += [replace(cell, ratio=ratio) for ratio in spec.ratios]
        methods = list(dict.fromkeys(cell.method for cell in cells))
        cells.sort(key=lambda cell: methods.index(cell.method))
        described = {name: _described(data, spec) for name, data in datasets.items()}
        manifest = Manifest(spec.title, options.protocol, described, cells, site.capacity.workers, against=spec.against)
        return cls(manifest, datasets, site, options)


def find_site(options: Options, artifacts: Bucket | None) -> Site:
    if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
        return Site(options)
    from zerodiff_sweep.launch.cluster import Cluster  # imports Ray, which a local site has to set up first

    return Cluster(options, artifacts)


def load_all(spec: Spec) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    faults: list[str] = []
    for reference in spec.data:
        try:
            data = replace(open_data(reference), reference=reference)
            if spec.options.outer_split:
                data = outer_split(data, spec.options.outer_split)
            draws = [redrawn(data, number + 1) for number in range(spec.options.class_splits)]
            for each in draws or [with_test_rows(data)]:
                if datasets.setdefault(each.id, each).hashes != each.hashes:
                    faults.append(f"two different data sets are called {each.id}: rename one's folder")
                for ratio in spec.ratios:
                    class_folds(each, ratio, spec.options.fold_count)
        except InputError as error:
            faults += error.args
    refuse(faults)
    _check_encoders(spec, datasets.values())
    plug_ins = {row.family: row.variant for row in spec.rows if row.variant.source}
    for variant in plug_ins.values():
        check_interface(variant.recipe())
    return datasets


def _rows(spec: Spec, data: Dataset) -> list[Row]:
    """Where a joint encoder reads the classes' names, its own score is the row that the others have to beat."""
    rows = spec.rows
    reading = [row.variant for row in rows if row.variant.recipe_for(data).reads_names]
    if not reading or any(row.variant.method == ENCODER_ALONE for row in rows):
        return rows
    encoders = {name: value for name, value in reading[0].fixed.items() if name.startswith("extractor.")}
    return [*rows, Row(ENCODER_ALONE, ENCODER_ALONE, {}, Variant(ENCODER_ALONE, "fast", encoders, {}))]


def _check_encoders(spec: Spec, datasets: Collection[Dataset]) -> None:
    for variant in (row.variant for row in spec.rows):
        check_encoder_settings(variant.fixed | variant.space, [data.takes for data in datasets])
        for data in (each for each in datasets if each.images):
            for name in variant.recipe_for(data).backbones:
                fetch_backbone(name)


def _described(data: Dataset, spec: Spec) -> dict[str, object]:
    return {
        "hashes": data.hashes,
        "fine_tuned": data.fine_tuned,
        "fold_classes": [fold.unseen.tolist() for fold in class_folds(data, 1, spec.options.fold_count)],
        "reference": absolute(data.reference),
        "draw": data.draw and {"number": data.draw, "of": replace(data, draw=0).id},
        "held_out": data.whole and {"seen": len(data.seen), "unseen": len(data.unseen)},
    }
