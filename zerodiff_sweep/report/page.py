"""report.html, and the tables, figures and configurations that it shows, each also as a file."""

import base64
import hashlib
import re
import shlex
import time
from typing import Any

import numpy as np

from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.report.figures import Picture, drawing, saved
from zerodiff_sweep.report.figures.cell import cell_figure
from zerodiff_sweep.report.figures.probe_figures import probe_pictures
from zerodiff_sweep.report.figures.study import study_pictures
from zerodiff_sweep.report.notes import counted, fault_lines, reuse_lines
from zerodiff_sweep.report.probe_tables import Found, probe_tables, probed
from zerodiff_sweep.report.results import SHOWN, TERMS
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.report.templates import render
from zerodiff_sweep.shipped import TEMPLATES, code_version
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.time_left import duration
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.spec import Spec
from zerodiff_sweep.study.variant import Variant

WEAKEST = 10
KINDS = "svg", "pdf"
Shown = dict[str, Any]
_drawn: dict[str, tuple[list[Shown], list[Shown]]] = {}


def write_page(record: Record, summary: Summary, mlflow_ids: dict[str, str], link: str, lifetime: float) -> list[str]:
    """`link` leads to the sweep's runs in MLflow. A running sweep writes again within `lifetime` seconds.

    Returns the files for a reader.
    """
    cells, running, table = summary.cells, summary.running, summary.table
    found = probed(record, cells)
    of_probes = probe_tables(found)
    files = {"table.md": table.main.markdown(), "table.csv": table.csv(), "table.tex": table.main.latex()}
    for name, each in of_probes.items():
        files |= {f"{name}.md": each.markdown(), f"{name}.csv": each.csv(), f"{name}.tex": each.latex()}
    with drawing():
        pictures, probes = _figures(record, summary, found)
        sections = [_section(record, summary.manifest, progress, running) for progress in cells]
    times = [run.ended or run.started for progress in cells for run in progress.runs.values()]
    when = time.time() if running or not times else max(times)
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    files["report.html"] = render(
        "report.html",
        summary=summary,
        probe_tables=of_probes,
        pictures=pictures,
        probes=probes,
        sections=sections,
        scores=SHOWN,
        terms=TERMS,
        failures=fault_lines(cells),
        compute=reuse_lines(cells),
        stamp=time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(when)),
        stale=round(when + lifetime),
        code=code_version(),
        run_link=lambda name: link and name in mlflow_ids and link.replace("/runs?", f"/runs/{mlflow_ids[name]}?"),
        link=link,
        ui_command=shlex.join(["zerodiff", "ui", str(record.folder)]),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        duration=duration,
        counted=counted,
    )
    for name, text in files.items():
        write_whole(record.folder / name, text)
    drawn = [name for each in (*pictures, *probes) for name in each["files"]]
    return [*files, *drawn, *(section["config_file"] for section in sections if "config_file" in section)]


def _figures(record: Record, summary: Summary, found: dict[str, Found]) -> tuple[list[Shown], list[Shown]]:
    """The study's and the probes'. While a sweep runs, they are drawn again only for a new result."""
    key = digest(str(record.folder), [(run.id, run.version) for each in summary.cells for run in each.results])
    if summary.running and key in _drawn:
        return _drawn[key]
    names: set[str] = set()

    def shown(picture: Picture) -> Shown:
        name = "figures/" + re.sub(r"[^\w.]+", "-", picture.name)[:100]
        names.add(name := f"{name}-{len(names)}" if name in names else name)
        images = {f"{name}.{kind}": saved(picture.figure, kind) for kind in (["svg"] if summary.running else KINDS)}
        for file, content in images.items():
            write_whole(record.folder / file, content)
        return {"files": list(images), "caption": picture.caption, "source": _embedded(images[f"{name}.svg"])}

    _drawn.clear()
    _drawn[key] = list(map(shown, study_pictures(summary.shown[1]))), list(map(shown, probe_pictures(found)))
    return _drawn[key]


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
        "command": shlex.join(["zerodiff", "sweep", str(record.folder / config)]),
        "config": (record.folder / config).read_text(encoding="utf-8"),
    }


def _rerun(manifest: Manifest, progress: CellProgress) -> Spec:
    """With all its settings fixed, a cell runs one trial, which chooses the same checkpoint and penalty again."""
    cell, protocol = progress.cell, manifest.protocol
    assert progress.winner
    variant = Variant(cell.recipe.method, cell.preset or "fast", progress.winner.settings(cell), {}, cell.recipe.source)
    where: Any = {"device": cell.device, "precision": cell.precision, "threads": progress.winner.threads or 1}
    draw = manifest.data[cell.dataset].get("draw")
    where |= {name: protocol[name] for name in ("folds", "outer_split", "validation", "objective")}
    options = Options(1, cell.seeds, class_splits=draw["number"] if draw else 0, adapt=cell.adapt, **where)
    data = manifest.data[cell.dataset].get("reference") or cell.dataset
    return Spec(cell.id, str(cell), [data], {cell.method: variant}, [cell.ratio], options, probes=cell.probes)


def _embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
