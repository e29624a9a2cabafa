"""Makes MLflow's copy of a run equal to the run. Every call can be repeated after a failure at any point."""

import logging
import os
import re
import sqlite3
import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record, artifacts
from zerodiff_sweep.store.run import OUTCOMES, Cell, Run
from zerodiff_sweep.tracking.run_index import RunIndex, embedded_uri, tracking_uri

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# By default one call to a server that is down blocks for minutes. The tracker does its own retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # the tracker reports what fails

STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "FINISHED", "interrupted": "KILLED"}
NOTE, LONGEST_NOTE = "mlflow.note.content", 5000  # a description, in Markdown


class MlflowWriter:
    def __init__(self, record: Record, manifest: Manifest) -> None:
        folder = record.folder
        self.record, self.manifest, self.index = record, manifest, RunIndex(folder)
        self.cells = {cell.id: cell for cell in manifest.cells}
        uri = tracking_uri(folder)
        if uri == embedded_uri(folder):
            _create_store(folder)
        self.client = MlflowClient(uri)
        name = f"{manifest.title[:200]} ({manifest.id})"
        found = self.client.search_experiments(ViewType.ALL, filter_string=f"tags.sweep = '{manifest.id}'")
        if found:
            experiment = found[0]
        else:
            location = _artifact_location(folder) if not uri.startswith("http") else None
            tags = {"sweep": manifest.id, "mlflow.experimentKind": "custom_model_development"}
            experiment = self.client.get_experiment(self.client.create_experiment(name, location, tags))
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        self.experiment = experiment.experiment_id
        if uri == embedded_uri(folder):
            _keep_artifacts_in(folder, self.experiment)
        self.index.follow((self.experiment, str(experiment.creation_time)))
        self.known = self.index.runs()
        self.sent: dict[str, int] = {}  # points of the runs under way
        self.checked: set[str] = set()
        self.doubtful: set[tuple[str, str]] = set()

    def has(self, run: Run) -> bool:
        return run.id in self.known and self.known[run.id][1] == run.version

    def copy(self, run: Run, new: bool) -> None:
        """`new` promises that no earlier call can have made this run's copy."""
        cell, ongoing = self.cells[run.cell], not run.finished
        started = int(run.started * 1000)
        if (last := self.known.get(run.id)) and last[1].split()[0] in OUTCOMES and last[1] != run.version:
            self.client.delete_run(last[0])  # the run's file was deleted, and parameters cannot be changed
            del self.known[run.id]
        mlflow_id, had = self.known.get(run.id) or (self._find_or_create(run, new), "")
        # The same point always has the same time, so MLflow drops it when a retry sends it again.
        points = run.points[self.sent.get(run.id, 0) :]
        metrics = [Metric(_metric_name(name), value, started, step) for name, step, value in points]
        # A parameter cannot be changed, so those that validation chooses wait for the outcome.
        settings = {
            name: value for name, value in run.settings(cell).items() if not (ongoing and name in cell.recipe.cheap)
        }
        tags = {"state": run.state, "cause": run.cause[:5000], "host": run.host}
        if run.state in ("complete", "pruned"):
            scores = run.scores | {"val_h": run.val_h, "seconds": run.seconds}
            metrics += [Metric(name, value, started, 0) for name, value in scores.items()]
            settings |= {"checkpoint": run.choice["checkpoint"], "penalty": run.choice["penalty"]}
        if run.scores:
            model = self.record.model_uri(run)
            tags["model_uri"] = model if self.record.s3 else (self.record.folder / model).as_uri()
            for figure in artifacts(self.record.folder, run).glob("*.png"):
                self.client.log_artifact(mlflow_id, str(figure))
            if run.seed == 0 and (folder := artifacts(self.record.folder, run) / "model" / "MLmodel").exists():
                self.client.log_artifacts(mlflow_id, str(folder.parent), "model")
        if had == run.version:
            settings, tags = {}, {}
        params = [Param(name, str(value)) for name, value in settings.items()]
        self.client.log_batch(mlflow_id, metrics, params, [RunTag(*tag) for tag in tags.items()], synchronous=True)
        self.sent[run.id] = self.sent.get(run.id, 0) + len(points)
        if had == run.version:
            return
        if run.state == "running":
            self.client.update_run(mlflow_id, "RUNNING")
        else:
            ended = int(run.ended * 1000) if run.ended else None
            self.client.set_terminated(mlflow_id, STATUS.get(run.state, "FAILED"), ended)
            del self.sent[run.id]
        self.known[run.id] = mlflow_id, run.version
        self.index.note(run.id, *self.known[run.id])

    def publish(self, cells: Sequence[CellProgress], stamp: str, table: str, files: Sequence[str]) -> None:
        """Each cell's mean scores, the table as the experiment's description, and a run that holds the report."""
        now = int(time.time() * 1000)
        for progress in cells:
            if results := progress.results:
                names = set.intersection(*(set(run.scores) for run in results))
                means = [Metric(name, statistics.fmean(r.scores[name] for r in results), now, 0) for name in names]
                self.client.log_batch(self._parent(progress.cell), means, synchronous=True)
        if len(table) > LONGEST_NOTE:
            table = table[: LONGEST_NOTE - 50].rpartition("\n")[0] + "\n\nThe run called Report has the rest."
        self.client.set_experiment_tag(self.experiment, NOTE, table)
        mlflow_id = self._group("report", "Report", {"phase": "report"})
        self.client.set_tag(mlflow_id, NOTE, table)
        for file in map(Path, files):
            place = file.parent.as_posix() if file.parent.name else None
            self.client.log_artifact(mlflow_id, str(self.record.folder / file), place)
        self.index.note("report", mlflow_id, stamp)

    def _parent(self, cell: Cell) -> str:
        return self._group(cell.id, str(cell), _tags(cell) | {"phase": "cell"})

    def _group(self, key: str, name: str, tags: dict[str, object]) -> str:
        """A run of MLflow's that stands for none of ours."""
        if key not in self.known:
            mlflow_id = next(iter(self._copies("group", key)), None) or self._create("group", key, name, tags)
            self.client.set_terminated(mlflow_id)
            self.known[key] = mlflow_id, ""
            self.index.note(key, mlflow_id, "")
        elif key not in self.checked and self.client.get_run(self.known[key][0]).info.lifecycle_stage != "active":
            self.client.restore_run(self.known[key][0])  # someone deleted it in MLflow's pages
        self.checked.add(key)
        return self.known[key][0]

    def drop_doubles(self) -> None:
        """A call that timed out can still make its run, after a retry has made another."""
        for tag, key in self.doubtful:
            for double in set(self._copies(tag, key)) - {self.known[key][0]} if key in self.known else ():
                self.client.delete_run(double)

    def _copies(self, tag: str, key: str) -> list[str]:
        return [found.info.run_id for found in self.client.search_runs([self.experiment], f"tags.{tag} = '{key}'")]

    def _find_or_create(self, run: Run, new: bool) -> str:
        if not new and (found := self._copies("run", run.id)):
            return found[0]
        cell = self.cells[run.cell]
        tags = _tags(cell) | {"trial": run.trial, "mlflow.parentRunId": self._parent(cell)}
        tags |= {"phase": "search"} if run.seed is None else {"phase": "confirmation", "seed": run.seed}
        tags |= {f"hash.{name}": value for name, value in self.manifest.data[cell.dataset]["hashes"].items()}
        name = f"{cell} trial {run.trial}" + ("" if run.seed is None else f" seed {run.seed}")
        return self._create("run", run.id, name, tags, int(run.started * 1000))

    def _create(self, tag: str, key: str, name: str, tags: dict[str, object], started: int | None = None) -> str:
        texts = {each: str(value) for each, value in tags.items()} | {tag: key}
        try:
            return str(self.client.create_run(self.experiment, started, texts, name[:250]).info.run_id)
        except Exception:
            self.doubtful.add((tag, key))
            raise


def _metric_name(name: str) -> str:
    """A plug-in may call a loss anything, and MLflow would refuse its whole run."""
    return re.sub(r"[^/\w\- ]|/(?=/|$)", "_", name)[:250]


def _tags(cell: Cell) -> dict[str, object]:
    names = "dataset", "semantics", "ratio", "method", "revision", "device", "precision"
    return {name: getattr(cell, name) for name in names}


def _create_store(folder: Path) -> None:
    """MLflow cannot open a store whose creation was cut short, so the file appears only when it is whole."""
    if (folder / "mlflow.db").exists():
        return
    draft = folder / ".mlflow.db.part"
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    MlflowClient(embedded_uri(folder, draft.name)).search_experiments()
    draft.replace(folder / "mlflow.db")


def _artifact_location(folder: Path) -> str:
    return (folder / "mlflow-artifacts").as_uri()


def _keep_artifacts_in(folder: Path, experiment: str) -> None:
    """A store that was moved, or is a stranger's, would write to another folder. MLflow has no call to change that."""
    new = _artifact_location(folder)
    with closing(sqlite3.connect(folder / "mlflow.db", timeout=30)) as db, db:
        db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment))
        places = "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?"
        db.execute(places, (new, experiment))
