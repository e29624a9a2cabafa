"""Makes MLflow's copy of a run equal to the run. Every call can be repeated after a failure at any point."""

import json
import logging
import math
import os
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record, artifacts
from zerodiff_sweep.store.run import OUTCOMES, Cell, Run
from zerodiff_sweep.tracking.description import shared_table, with_table
from zerodiff_sweep.tracking.run_index import RunIndex, embedded_uri, tracking_uri
from zerodiff_sweep.tracking.standing import SCORES, UNCOUNTED, Standing, cell_standing, run_standing

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# By default one call to a server that is down blocks for minutes. The tracker does its own retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Experiment, LoggedModelOutput, Metric, Param, RunTag, ViewType

logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # the tracker reports what fails

STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "FINISHED", "interrupted": "KILLED"}
NAME, DESCRIPTION = "mlflow.runName", "mlflow.note.content"
LAST_TABLE = "mlflow.zerodiff.table"  # our part of a description. MLflow's pages hide tags with this prefix
# Where the embedded store says that the models which users registered or logged are.
MODEL_PLACES = (
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("logged_models", "artifact_location"),
)


class MlflowWriter:
    def __init__(self, record: Record, manifest: Manifest) -> None:
        folder = record.folder
        self.record, self.manifest, self.index = record, manifest, RunIndex(folder)
        self.cells = {cell.id: cell for cell in manifest.cells}
        uri = tracking_uri(folder)
        self.embedded = embedded = uri == embedded_uri(folder)
        if embedded:
            _create_store(folder)
        self.client = MlflowClient(uri)
        experiment = self._find_experiment(embedded) or self._create_experiment(uri)
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        self.experiment = experiment.experiment_id
        if embedded:
            _keep_artifacts_in(folder, self.experiment, experiment.artifact_location)
        self.index.follow((self.experiment, str(experiment.creation_time)))
        self.known, self.standings = self.index.runs(), self.index.standings()
        self.sent: dict[str, int] = {}  # points of the runs under way
        self.made: set[str] = set()  # MLflow's ids of the runs that this writer created
        self.checked: set[str] = set()
        self.doubtful: set[tuple[str, str]] = set()

    def has(self, run: Run) -> bool:
        return run.id in self.known and self.known[run.id][1] == run.version

    def copy(self, run: Run, new: bool) -> None:
        """`new` promises that no earlier call can have made this run's copy."""
        last = self.known.get(run.id)
        if last and last[1].split()[0] in OUTCOMES and last[1] != run.version:
            self.client.delete_run(last[0])  # the run's file was deleted, and parameters cannot be changed
            del self.known[run.id]
        mlflow_id, had = self.known.get(run.id) or (self._find_or_create(run, new), "")
        points = run.points[self.sent.get(run.id, 0) :]
        values = [(_metric_name(name), step, value) for name, step, value in points]
        settings, tags = {}, {}
        changed, standing = had != run.version, self._standing(run, winner=None)
        if changed:
            settings = _settings(run, self.cells[run.cell])
            tags = {"state": run.state, "cause": run.cause[:5000], "host": run.host, "standing": standing.label}
            tags |= standing.tags | {NAME: standing.name}
            if standing.scores:
                values += [(name, 0, value) for name, value in (standing.metrics | {"seconds": run.seconds}).items()]
            if run.state != "running":
                self._log_files(run, mlflow_id)
        # The same point always has the same time, so MLflow drops it when a retry sends it again.
        metrics = [Metric(name, value, int(run.started * 1000), step) for name, step, value in values]
        params = [Param(name, str(value)) for name, value in settings.items()]
        self.client.log_batch(mlflow_id, metrics, params, [RunTag(*tag) for tag in tags.items()], synchronous=True)
        self.sent[run.id] = self.sent.get(run.id, 0) + len(points)
        if not changed:
            return
        if run.state == "running":
            self.client.update_run(mlflow_id, "RUNNING")
        else:
            ended = int(run.ended * 1000) if run.ended else None
            self.client.set_terminated(mlflow_id, STATUS.get(run.state, "FAILED"), ended)
            del self.sent[run.id]
            if mlflow_id in self.made:  # any other may hold an earlier standing, which `publish` has to take back
                self._note(mlflow_id, standing)
        self.known[run.id] = mlflow_id, run.version
        self.index.note(run.id, *self.known[run.id])

    def publish(self, cells: Sequence[CellProgress], stamp: str, table: str, files: Sequence[str]) -> None:
        """How each run and cell stands, the table as the experiment's description, and a run that holds the report."""
        for progress in cells:
            copied = [run for run in progress.runs.values() if run.id in self.known]
            for run in copied:
                self._restate(self.known[run.id][0], self._standing(run, progress.winner))
            if copied:
                self._publish_cell(progress)
        mlflow_id = self._group("report", "Report", {"phase": "report"})
        self._describe(mlflow_id, table)
        for file in map(Path, files):
            place = file.parent.as_posix() if file.parent.name else None
            self.client.log_artifact(mlflow_id, str(self.record.folder / file), place)
        self.index.note("report", mlflow_id, stamp)

    def repair(self, cells: Sequence[CellProgress]) -> tuple[int, int]:
        """Bring back our deleted runs, and the files that the embedded store lost. Returns how many of each."""
        ours = {mlflow_id for mlflow_id, _ in self.known.values()}
        deleted = self.client.search_runs([self.experiment], run_view_type=ViewType.DELETED_ONLY, max_results=50_000)
        restored = [each.info.run_id for each in deleted if each.info.run_id in ours]
        for mlflow_id in restored:
            self.client.restore_run(mlflow_id)
        lost, store = [], self.record.folder / "mlflow-artifacts"
        if self.embedded and "report" in self.known:
            results = (
                run for progress in cells for run in progress.runs.values() if run.scores and run.id in self.known
            )
            lost = [run for run in results if not (store / self.known[run.id][0]).exists()]
            for run in lost:
                self._log_files(run, self.known[run.id][0])
        if "report" in self.known and (restored or lost or (self.embedded and not store.exists())):
            self.index.note("report", self.known["report"][0], "")  # so that all is published again
            self.index.forget_standings()
        return len(restored), len(lost)

    def _publish_cell(self, progress: CellProgress) -> None:
        cell, mlflow_id = progress.cell, self._parent(progress.cell)
        standing = cell_standing(progress, self._model_uri(progress.results[0]) if progress.results else "")
        if self.standings.get(mlflow_id) != digest(standing):
            for path in self.record.folder.glob(f"figures/cells/{cell.id}.*.svg"):
                self.client.log_text(mlflow_id, path.read_text(encoding="utf-8"), "search_and_classes.svg")
        self._restate(mlflow_id, standing)

    def _find_experiment(self, embedded: bool) -> Experiment | None:
        """A copied folder has a new id, and keeps the experiment in its own store, with all that users added."""
        condition = "LIKE '%'" if embedded else f"= '{self.manifest.id}'"
        found = self.client.search_experiments(ViewType.ALL, filter_string=f"tags.sweep {condition}")
        return min(found, key=lambda each: (each.tags["sweep"] != self.manifest.id, each.creation_time), default=None)

    def _create_experiment(self, uri: str) -> Experiment:
        name = f"{self.manifest.title[:200]} ({self.manifest.id})"
        location = None if uri.startswith("http") else _artifact_location(self.record.folder)
        tags = {"sweep": self.manifest.id, "mlflow.experimentKind": "custom_model_development"}
        return self.client.get_experiment(self.client.create_experiment(name, location, tags))

    def _standing(self, run: Run, winner: Run | None) -> Standing:
        return run_standing(run, self.cells[run.cell], winner, self._model_uri(run))

    def _model_uri(self, run: Run) -> str:
        model = self.record.model_uri(run, whole=True)
        return model if self.record.s3 else Path(model).as_uri()

    def _restate(self, mlflow_id: str, standing: Standing) -> None:
        if self.standings.get(mlflow_id) == digest(standing):
            return
        held = self.client.get_run(mlflow_id)
        if held.info.lifecycle_stage != "active":  # a user deleted it, and MLflow would refuse any change
            return
        # MLflow cannot delete a metric. It shows the latest value, and sorts NaN last.
        names = [prefix + name for name in (*SCORES, *standing.scores) for prefix in ("", UNCOUNTED)]
        values = {name: math.nan for name in names if name in held.data.metrics} | standing.metrics
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, 0) for name, value in values.items() if held.data.metrics.get(name) != value
        ]
        tags = standing.tags | {"standing": standing.label}
        if standing.gave(held.info.run_name):
            tags[NAME] = standing.name
        self.client.log_batch(mlflow_id, metrics, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)
        self._note(mlflow_id, standing)

    def _note(self, mlflow_id: str, standing: Standing) -> None:
        self.standings[mlflow_id] = digest(standing)
        self.index.note_standing(mlflow_id, digest(standing))

    def _describe(self, report_id: str, table: str) -> None:
        """Put the table in the descriptions of the experiment and of the report's run."""
        owners: list[tuple[dict[str, str], Callable[[str, str], object]]] = [
            (
                self.client.get_experiment(self.experiment).tags,
                partial(self.client.set_experiment_tag, self.experiment),
            ),
            (self.client.get_run(report_id).data.tags, partial(self.client.set_tag, report_id)),
        ]
        unnoted = shared_table(*(tags.get(DESCRIPTION, "") for tags, _ in owners))
        for tags, set_tag in owners:
            description, shown = with_table(tags.get(DESCRIPTION, ""), tags.get(LAST_TABLE, unnoted), table)
            set_tag(DESCRIPTION, description)
            set_tag(LAST_TABLE, shown)

    def _log_files(self, run: Run, mlflow_id: str) -> None:
        folder = artifacts(self.record.folder, run)
        for path in [*folder.glob("*.png"), *folder.glob("log.txt")]:
            self.client.log_artifact(mlflow_id, str(path))
        if run.scores and run.seed == 0 and (folder / "model" / "MLmodel").exists():
            self.client.log_artifacts(mlflow_id, str(folder / "model"), "model")
            self._log_model(run, mlflow_id, folder / "model")

    def _log_model(self, run: Run, mlflow_id: str, folder: Path) -> None:
        """For the Models tab."""
        cell = self.cells[run.cell]
        name = re.sub(r"[^\w+-]+", "-", f"{cell.method} {cell.percent} {cell.dataset}")[:200]
        found = self.client.search_logged_models(
            [self.experiment], f"source_run_id = '{mlflow_id}' AND name = '{name}'"
        )
        tags = {key: str(value) for key, value in _tags(cell).items()}
        model = found[0] if found else self.client.create_logged_model(self.experiment, name, mlflow_id, tags)
        self.client.log_model_artifacts(model.model_id, str(folder))
        self.client.finalize_logged_model(model.model_id, "READY")
        if not found:
            self.client.log_outputs(mlflow_id, [LoggedModelOutput(model.model_id, 0)])

    def _name_data(self, mlflow_id: str, cell: Cell) -> None:
        data = self.manifest.data[cell.dataset]
        source = json.dumps({"uri": data.get("reference") or cell.dataset})
        named = Dataset(cell.dataset[:500], digest(data["hashes"]), "local", source)
        self.client.log_inputs(mlflow_id, [DatasetInput(named)])

    def _parent(self, cell: Cell) -> str:
        is_new, name = cell.id not in self.known, cell_standing(CellProgress(cell), "").name
        mlflow_id = self._group(cell.id, name, _tags(cell) | {"phase": "cell"})
        if is_new:
            self._name_data(mlflow_id, cell)
        return mlflow_id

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
            if key in self.known:
                for double in set(self._copies(tag, key)) - {self.known[key][0]}:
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
        name = self._standing(run, winner=None).name
        mlflow_id = self._create("run", run.id, name, tags, int(run.started * 1000))
        self.made.add(mlflow_id)
        if run.seed is not None:  # trials are many, and have it as a tag
            self._name_data(mlflow_id, cell)
        return mlflow_id

    def _create(self, tag: str, key: str, name: str, tags: dict[str, object], started: int | None = None) -> str:
        texts = {each: str(value) for each, value in tags.items()} | {tag: key}
        try:
            return str(self.client.create_run(self.experiment, started, texts, name).info.run_id)
        except Exception:
            self.doubtful.add((tag, key))
            raise


def _settings(run: Run, cell: Cell) -> dict[str, object]:
    """A parameter cannot be changed, so those that validation chooses wait for the outcome."""
    settings = run.settings(cell)
    if not run.finished:
        return {name: value for name, value in settings.items() if name not in cell.recipe.cheap}
    if run.state == "diverged":
        return settings
    return settings | {"checkpoint": run.choice["checkpoint"], "penalty": run.choice["penalty"]}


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


def _keep_artifacts_in(folder: Path, experiment: str, old: str) -> None:
    """A store that was moved, or is a stranger's, would write to another folder. MLflow has no call to change that."""
    new = _artifact_location(folder)
    with closing(sqlite3.connect(folder / "mlflow.db", timeout=30)) as db, db:
        places = "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?"
        db.execute(places, (new, experiment))
        if old == new:
            return
        db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment))
        folders = [f"{location.rpartition('/')[0]}/" for location in (old, new)]
        for table, column in MODEL_PLACES:
            db.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1) = 1", folders
            )
