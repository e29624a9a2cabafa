"""Makes MLflow's copy of a run equal to the run. Every call can be repeated after a failure at any point."""

import logging
import os
from pathlib import Path

from zerodiff_sweep.ledger import Ledger, embedded_uri, tracking_uri
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.record import Record, artifacts
from zerodiff_sweep.run import Run

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# By default one call to a server that is down blocks for minutes. The tracker does its own retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # the tracker reports what fails

STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "FINISHED", "interrupted": "KILLED"}


class Mirror:
    def __init__(self, record: Record, manifest: Manifest) -> None:
        folder = record.folder
        self.record, self.manifest, self.ledger = record, manifest, Ledger(folder)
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
            location = (folder / "mlflow-artifacts").as_uri() if not uri.startswith("http") else None
            tags = {"sweep": manifest.id, "mlflow.experimentKind": "custom_model_development"}
            experiment = self.client.get_experiment(self.client.create_experiment(name, location, tags))
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        self.experiment = experiment.experiment_id
        self.ledger.follow((self.experiment, str(experiment.creation_time)))
        self.known = self.ledger.runs()
        self.sent: dict[str, int] = {}  # points of the runs under way
        self.doubtful: set[str] = set()

    def has(self, run: Run) -> bool:
        return run.id in self.known and self.known[run.id][1] == _version(run)

    def copy(self, run: Run, new: bool) -> None:
        """`new` promises that no earlier call can have made this run's copy."""
        cell, ongoing = self.cells[run.cell], not run.finished
        started = int(run.started * 1000)
        mlflow_id, had = self.known.get(run.id) or (self._find_or_create(run, new), "")
        # The same point always has the same time, so MLflow drops it when a retry sends it again.
        points = run.points[self.sent.get(run.id, 0) :]
        metrics = [Metric(name, value, started, step) for name, step, value in points]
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
            tags["model_uri"] = model if self.record.replica else (self.record.folder / model).as_uri()
            for figure in artifacts(self.record.folder, run).glob("*.png"):
                self.client.log_artifact(mlflow_id, str(figure))
        if had == _version(run):
            settings, tags = {}, {}
        params = [Param(name, str(value)) for name, value in settings.items()]
        self.client.log_batch(mlflow_id, metrics, params, [RunTag(*tag) for tag in tags.items()], synchronous=True)
        self.sent[run.id] = self.sent.get(run.id, 0) + len(points)
        if had == _version(run):
            return
        if run.state == "running":
            self.client.update_run(mlflow_id, "RUNNING")
        else:
            ended = int(run.ended * 1000) if run.ended else None
            self.client.set_terminated(mlflow_id, STATUS.get(run.state, "FAILED"), ended)
            del self.sent[run.id]
        self.known[run.id] = mlflow_id, _version(run)
        self.ledger.note(run.id, *self.known[run.id])

    def drop_doubles(self) -> None:
        """A call that timed out can still make its run, after a retry has made another."""
        for run_id in self.doubtful & self.known.keys():
            for double in set(self._copies(run_id)) - {self.known[run_id][0]}:
                self.client.delete_run(double)

    def _copies(self, run_id: str) -> list[str]:
        return [found.info.run_id for found in self.client.search_runs([self.experiment], f"tags.run = '{run_id}'")]

    def _find_or_create(self, run: Run, new: bool) -> str:
        if not new and (found := self._copies(run.id)):
            return found[0]
        cell = self.cells[run.cell]
        tags = {name: getattr(cell, name) for name in ("dataset", "semantics", "ratio", "method", "revision")}
        tags |= {"device": cell.device, "precision": cell.precision, "run": run.id, "trial": run.trial}
        tags |= {"phase": "search"} if run.seed is None else {"phase": "confirmation", "seed": run.seed}
        tags |= {f"hash.{name}": value for name, value in self.manifest.data[cell.dataset]["hashes"].items()}
        name = f"{cell} trial {run.trial}" + ("" if run.seed is None else f" seed {run.seed}")
        texts = {key: str(value) for key, value in tags.items()}
        try:
            return str(self.client.create_run(self.experiment, int(run.started * 1000), texts, name).info.run_id)
        except Exception:
            self.doubtful.add(run.id)
            raise


def _version(run: Run) -> str:
    return f"{run.state} {run.ended}"


def _create_store(folder: Path) -> None:
    """MLflow cannot open a store whose creation was cut short, so the file appears only when it is whole."""
    if (folder / "mlflow.db").exists():
        return
    draft = folder / ".mlflow.db.part"
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    MlflowClient(embedded_uri(folder, draft.name)).search_experiments()
    draft.replace(folder / "mlflow.db")
