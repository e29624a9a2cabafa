"""Benchmarks of the commands, and of the same work through Python and a served model."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io

from zerodiff_core.data import load_data
from zerodiff_core.data.dataset import Dataset, Floats
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_sweep.benchmarks.measures import ZERODIFF, Figure, command, generated, once, timed
from zerodiff_sweep.benchmarks.server import SERVER, served
from zerodiff_sweep.launch.site import Capacity
from zerodiff_sweep.report.files import write_report
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.scheduling.planner import Planner
from zerodiff_sweep.shipped import STUDIES
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.study.options import Options

MOST_VALUES = 1e8  # in a generated CSV or MATLAB file
READERS: dict[str, Any] = {
    "csv": ("Arrow reads it", pyarrow.csv.read_csv),
    "parquet": ("Arrow reads it", pyarrow.parquet.read_table),
    "vectors.parquet": ("Arrow reads it", pyarrow.parquet.read_table),
    "npy": ("NumPy reads it", np.load),
}


def start(_: str, __: Path) -> Iterator[Figure]:
    bare = min(command("-c", "pass") for _ in range(5)).seconds
    for through, words in (("command", (*ZERODIFF, "sweep", "ablation")), ("script", (STUDIES / "ablation.py",))):
        for feature, more, status in (("help", ["--help"], 0), ("bad spec", ["--set", "dfg.lr=fast"], 2)):
            cost = min(command(*words, *more, status=status) for _ in range(5))
            yield Figure(feature, through, "", cost, "Python starts", bare)


def files(size: str, folder: Path) -> Iterator[Figure]:
    data = generated(size)
    rows, small = data.trainval, data.features.size < MOST_VALUES
    _classes(data).to_csv(folder / "classes.csv", index=False)
    np.save(folder / "labels.npy", labels := np.take(data.class_names, data.labels[rows]))
    paths = _write(folder, data.features[rows], {"label": labels}, ["csv", "parquet", "npy"] if small else ["npy"])
    if small:
        splits = {f"{name}_loc": getattr(data, name) + 1 for name in ("trainval", "test_seen", "test_unseen")}
        scipy.io.savemat(folder / "res101.mat", {"features": data.features.T, "labels": data.labels + 1})
        scipy.io.savemat(folder / "att_splits.mat", splits | {"att": data.semantics.T})
        yield _loading("MATLAB", size, folder, "res101.mat")
    del data
    for kind, path in paths.items():
        words = "--features", path, "--classes", folder / "classes.csv", "--out", folder / kind
        cost = command(*ZERODIFF, "data", "import", *words, *["--labels", folder / "labels.npy"] * (kind == "npy"))
        name, read = READERS[kind]
        yield Figure(f"import of {kind}", "command", size, cost, name, timed(partial(read, path)).seconds)
    yield _loading("imported data", size, folder / "npy", "arrays.safetensors")


def sweep(trials: int, folder: Path) -> Iterator[Figure]:
    """On a real sweep of ten trials, which is then filled up with copies of them."""
    record, size = Record(folder / "out"), f"{trials:,} trials"
    words: tuple[Any, ...] = *ZERODIFF, "sweep", "limited_data", "--methods=closed_form", "--ratios=1", "--trials=10"
    words += "--out", record.folder, "--cache", folder / "cache"
    plan, first = command(*words, "--dry-run"), command(*words)
    manifest = record.manifest()
    [cell] = manifest.cells
    if trials == cell.trials:
        bare, work = command("-c", "import torch").seconds, sum(run.seconds for run in record.runs(cell))
        yield Figure("sweep", "command", size, first, "its runs", work)
        yield Figure("dry run", "command", size, plan, "torch starts", bare)
        yield Figure("finished sweep", "command", size, command(*words), "torch starts", bare)
        yield Figure(
            "report, up to date", "command", size, command(*ZERODIFF, "report", record.folder), "torch starts", bare
        )
    real = [record.load(f"{cell.id}/trial-{number}") for number in range(cell.trials)]
    for number in range(cell.trials, trials):
        record.save(replace(real[number % len(real)], trial=number))
    cell.trials = trials
    record.save_manifest(manifest)
    paths = list(record.folder.glob("record/*/*"))
    reading = "record is read", timed(lambda: [json.loads(path.read_bytes()) for path in paths]).seconds
    yield Figure("status", "command", size, command(*ZERODIFF, "status", record.folder), *reading)

    def plan_one() -> None:
        cells = [CellProgress(replace(cell, trials=trials + 1), record.runs(cell))]
        Planner(cells, Record(folder / "scratch"), Options(), Capacity(1, 0, 1), float("inf"), lambda _: None).start()

    yield Figure("planning a resume", "Python", size, timed(plan_one), *reading)
    manifest.title += ", again"
    cost = once(lambda: write_report(record, Summary(manifest, [CellProgress(cell, record.runs(cell))], False), False))
    yield Figure("report", "Python", size, cost, *reading)


def predict(rows: int, folder: Path) -> Iterator[Figure]:
    data, size = generated("small"), f"{rows:,} × 256"
    frame = pd.DataFrame(data.features[data.trainval]).add_prefix("x_")
    model = ZeroShotClassifier(_classes(data), method="zerodiff", folds=1).fit(
        frame, np.take(data.class_names, data.labels[data.trainval])
    )
    model.save(folder / "model")
    x = np.random.default_rng(1).random((rows, 256), np.float32)
    yield Figure("predict", "Python", size, timed(partial(model.predict, x)), "array is copied", timed(x.copy).seconds)
    if rows < 1_000_000:
        sent = pd.DataFrame(x[:1000], columns=model.model_.columns)
        direct = timed(lambda: model.predict(json.loads(sent.to_json(orient="values")))).seconds
        exporting = command(*ZERODIFF, "export", folder / "model", "--out", folder / "model.onnx")
        yield Figure("export", "command", "", exporting, "torch starts", command("-c", "import torch").seconds)
        yield Figure("predict", SERVER, f"{len(sent):,} × 256", served(folder / "model", sent), "via JSON", direct)
    # Writing and reading the files takes gigabytes, which would count in this process's peak.
    for kind, path in _write(folder, x, {"id": np.arange(rows)}, list(READERS)).items():
        cost = command(*ZERODIFF, "predict", folder / "model", path, "--out", folder / "out.csv")
        name, read = READERS[kind]
        yield Figure(f"predict {kind}", "command", size, cost, name, timed(partial(read, path)).seconds)
        if kind == "csv":
            yield Figure(
                "predict csv", "command", size, cost, "pandas reads it", timed(partial(pd.read_csv, path)).seconds
            )


def _loading(what: str, size: str, folder: Path, file: str) -> Figure:
    cost = timed(lambda: load_data(str(folder)).hashes)
    return Figure(f"loading {what}", "Python", size, cost, "file is read", timed((folder / file).read_bytes).seconds)


def _classes(data: Dataset) -> pd.DataFrame:
    return pd.DataFrame(data.semantics, pd.Index(data.class_names, name="class")).add_prefix("a").reset_index()


def _write(folder: Path, x: Floats, others: dict[str, Any], kinds: list[str]) -> dict[str, Path]:
    paths = {kind: folder / f"samples.{kind}" for kind in kinds}
    np.save(paths["npy"], x)
    if "csv" in kinds:
        table = pa.table(others | {f"x_{i}": column for i, column in enumerate(np.ascontiguousarray(x.T))})
        pyarrow.csv.write_csv(table, paths["csv"])
        pyarrow.parquet.write_table(table, paths["parquet"])
    if "vectors.parquet" in kinds:
        vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
        pyarrow.parquet.write_table(pa.table(others | {"x": vectors}), paths["vectors.parquet"])
    return paths
