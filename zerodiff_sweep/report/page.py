"""report.html, and the tables, figures and configurations that it shows, each also as a file."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.report.figures import Picture, drawing, saved
from zerodiff_sweep.report.figures.cell import cell_figure
from zerodiff_sweep.report.figures.probe_figures import probe_pictures
from zerodiff_sweep.report.figures.study import study_pictures
from zerodiff_sweep.report.probe_tables import probe_tables, probed
from zerodiff_sweep.report.results import SHOWN
from zerodiff_sweep.report.status import fault_lines, reuse_lines
from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.report.verdicts import findings
from zerodiff_sweep.shipped import TEMPLATES, code_version
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.time_left import duration
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.spec import Spec
from zerodiff_sweep.study.variant import Variant

WEAKEST = 10


def write_page(
    record: Record,
    manifest: Manifest,
    cells: Sequence[CellProgress],
    table: Table,
    mlflow_ids: dict[str, str],
    link: str,
    running: bool,
) -> list[str]:
    """`link` leads to the sweep's runs in MLflow. Returns the files for a reader."""
    files: list[str] = []

    def write(name: str, content: bytes | str) -> None:
        write_whole(record.folder / name, content)
        files.append(name)

    def shown(picture: Picture) -> dict[str, str]:
        name = "figures/" + re.sub(r"[^\w.]+", "-", picture.name)[:100]
        if f"{name}.svg" in files:
            name += f"-{len(files)}"
        svg = saved(picture.figure, "svg")
        write(f"{name}.svg", svg)
        if not running:
            write(f"{name}.pdf", saved(picture.figure, "pdf"))
        return {"name": name, "caption": picture.caption, "source": _embedded(svg)}

    found = probed(record, cells)
    tables = {"table": table} | probe_tables(found)
    for name, each in tables.items():
        for ending, text in (("md", each.markdown()), ("csv", each.csv()), ("tex", each.latex())):
            write(f"{name}.{ending}", text)
    with drawing():
        pictures = list(map(shown, study_pictures(cells)))
        probes = list(map(shown, probe_pictures(found)))
        sections = [_section(record, manifest, progress, running) for progress in cells]
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    environment.filters["duration"] = duration
    page = environment.get_template("report.html").render(
        manifest=manifest,
        tables=tables,
        findings=findings(manifest, cells),
        pictures=pictures,
        probes=probes,
        sections=sections,
        scores=SHOWN,
        failures=fault_lines(cells),
        compute=reuse_lines(cells),
        left=sum(progress.trials_left + len(progress.seeds_left) for progress in cells),
        running=running,
        code=code_version(),
        run_link=lambda name: link and name in mlflow_ids and link.replace("/runs?", f"/runs/{mlflow_ids[name]}?"),
        link=link,
    )
    write("report.html", page)
    return files + [section["config_file"] for section in sections if "config_file" in section]


def _section(record: Record, manifest: Manifest, progress: CellProgress, running: bool) -> dict[str, Any]:
    cell, runs, winner = progress.cell, list(progress.runs.values()), progress.winner
    pruned = [run for run in progress.trials if run.state == "pruned"]
    section: dict[str, Any] = {
        "progress": progress,
        "seconds": sum(run.seconds for run in runs),
        "saved": sum(run.saved_seconds for run in runs),
        "folds_pruned": sum(manifest.protocol["folds"] - len(run.fold_means) for run in pruned),
        "failures": [record.load(run.id) for run in progress.faults[:5]],
    }
    if not winner or not progress.results or (running and progress.seeds_left):
        return section
    first = record.load(progress.results[0].id)
    key = digest(code_version(), sorted((run.id, run.version) for run in runs))[:8]
    path = record.folder / "figures" / "cells" / f"{cell.id}.{key}.svg"
    if not path.exists():
        for stale in path.parent.glob(f"{cell.id}.*.svg"):
            stale.unlink(missing_ok=True)
        write_whole(path, saved(cell_figure(progress, first), "svg"))
    accuracies = np.mean([run.by_class["seen"] + run.by_class["unseen"] for run in progress.results], axis=0)
    names, seen = first.details.get("names", []), len(first.by_class["seen"])
    config = f"configs/{cell.id}.yaml"
    _rerun(manifest, progress).save(record.folder / config)
    return section | {
        "figure": _embedded(path.read_bytes()),
        "chosen": {name: winner.settings(cell)[name] for name in cell.recipe.space | cell.recipe.cheap},
        "weakest": [(names[i], i < seen, accuracies[i]) for i in accuracies.argsort()[: min(WEAKEST, len(names))]],
        "confusions": first.details.get("confusions", []),
        "config_file": config,
        "config": (record.folder / config).read_text(encoding="utf-8"),
    }


def _rerun(manifest: Manifest, progress: CellProgress) -> Spec:
    """With all its settings fixed, a cell runs one trial, which chooses the same checkpoint and penalty again."""
    cell, protocol = progress.cell, manifest.protocol
    assert progress.winner
    variant = Variant(cell.recipe.method, "fast", progress.winner.settings(cell), {}, cell.recipe.source)
    where: Any = {"device": cell.device, "precision": cell.precision, "threads": progress.winner.threads or 1}
    options = Options(1, cell.seeds, protocol["folds"], protocol["outer_split"], **where)
    data = manifest.data[cell.dataset].get("reference") or cell.dataset
    return Spec(cell.id, str(cell), [data], {cell.method: variant}, [cell.ratio], options, probes=cell.probes)


def _embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
