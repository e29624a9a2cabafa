"""Runs the real command on toy data, and reads what it leaves."""

import csv
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from unittest import mock

import optuna
import psutil
import pytest
import yaml
from mlflow import MlflowClient

from tests import toys
from zerodiff_sweep.cli import main
from zerodiff_sweep.launch.site import Link
from zerodiff_sweep.scheduling import driver
from zerodiff_sweep.scheduling.update import Update
from zerodiff_sweep.scheduling.watchdog import Watchdog
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.tracking import mlflow_writer
from zerodiff_sweep.tracking.run_index import embedded_uri

ZERODIFF = [sys.executable, "-m", "zerodiff_sweep"]
SLOW = {"dfg.length": 250}  # a fold then takes about a second, which leaves time to interfere


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return found


def can_unshare(flags):
    with suppress(OSError):
        return subprocess.run(["unshare", flags, "true"], capture_output=True).returncode == 0


def free_port():
    """Below the range that the system hands out, so that no other test's Ray takes it meanwhile."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 20000 + secrets.randbelow(12000))) as server:
            return server.getsockname()[1]


def end(process):
    """A process that a test started, with all that it started."""
    with suppress(psutil.Error):
        for each in [*psutil.Process(process.pid).children(recursive=True)[::-1], psutil.Process(process.pid)]:
            with suppress(psutil.Error):
                each.kill()
    process.wait()


class _Over(BaseException):
    pass


def _execute_here(request, manifest, planner, cache, kind):
    cells, folder = {name: progress.cell for name, progress in planner.cells.items()}, planner.record.folder
    worker = kind(
        manifest.id, cells, request.datasets, request.options, request.site.hardware, folder, Link(), cache, None
    )
    while not planner.done:
        run = planner.start()

        def send(update, run=run):
            if planner.report(run, Update.parse(update.as_json())):
                raise _Over

        with suppress(_Over):
            worker.attempt(Run(**json.loads(json.dumps(vars(run)))), send, Watchdog(0))


def _copy_store(folder, create=mlflow_writer._create_store, empty=[]):  # noqa: B006
    if not (path := folder / "mlflow.db").exists():
        path.write_bytes(empty[0]) if empty else create(folder)
        empty.append(path.read_bytes())


def main_without_ray(arguments):
    """The command in this process, one run at a time. It spares the start of Ray, where a test is not about Ray."""
    with (
        mock.patch.object(driver, "_execute", _execute_here),
        mock.patch.object(mlflow_writer, "_create_store", _copy_store),
    ):
        return main(list(map(str, arguments)))


class Sweep:
    def __init__(self, folder, settings=None, **spec):
        self.folder, self.out, self.env, self.started = folder, folder / "out", {}, []
        data = toys.write(folder / "toy", toys.xlsa_files(toys.dataset()))
        defaults = {"data": [data], "ratios": [1], "trials": 4, "seeds": 2, "folds": 2, "workers": 1, "device": "cpu"}
        self.spec = defaults | {"precision": "float32", "set": toys.TINY | (settings or {})} | spec

    def arguments(self, *options):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.spec))
        cache = [] if "--cluster" in options else ["--cache", str(self.folder / "cache")]
        return ["sweep", str(self.folder / "study.yaml"), "--out", str(self.out), *cache, *options]

    def start(self, *options, wrapper=()):
        with (self.folder / "log").open("w") as log:
            # A test run in a shell's background inherits an ignored SIGINT.
            command = ["env", "--default-signal=INT", *wrapper, *ZERODIFF, *self.arguments(*options)]
            process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self.env, stdout=log, stderr=log, start_new_session=True
            )
        self.started.append(process)
        return process

    def finish(self, status=0):
        assert self.started[-1].wait(600) == status, self.log
        return self.log

    def run(self, *options, status=0, wrapper=()):
        self.start(*options, wrapper=wrapper)
        return self.finish(status)

    def run_here(self, *options, status=0):
        environment = mock.patch.dict(os.environ, self.env)
        with (self.folder / "log").open("w") as log, redirect_stdout(log), redirect_stderr(log), environment:
            found = main_without_ray(self.arguments(*options))
        assert found == status, self.log
        return self.log

    def stop(self):
        for process in self.started:
            if process.poll() is None:
                end(process)

    def kill_driver(self):
        """Only the driver, as `kill -9` would. Its orphans are ended by the test's clean-up or by themselves."""
        self.started[-1].send_signal(signal.SIGKILL)
        self.started[-1].wait()

    def busy_workers(self):
        found = []
        with suppress(psutil.Error):
            for child in psutil.Process(self.started[-1].pid).children(recursive=True):
                with suppress(psutil.Error, IndexError):
                    if child.cmdline()[0].startswith("ray::ImplicitFunc.train"):
                        found.append(child)
        return found

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def records(self, *states):
        runs = {str(path.relative_to(self.out)): path.read_bytes() for path in self.out.glob("record/*/trial-*.json")}
        parsed = {name: json.loads(text) for name, text in runs.items()}
        return {name: run for name, run in parsed.items() if not states or run["state"] in states}

    def finished(self):
        return self.records("complete", "pruned", "diverged")

    def rows(self, name):
        with (self.out / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def mlflow(self):
        return MlflowClient(self.env.get("MLFLOW_TRACKING_URI", embedded_uri(self.out)))

    def mlflow_runs(self):
        experiments = self.mlflow().search_experiments()
        assert len(experiments) == 2  # Default, and the sweep's
        runs = self.mlflow().search_runs([each.experiment_id for each in experiments])
        assert all(run.info.experiment_id != "0" for run in runs)
        return [run for run in runs if run.data.tags["phase"] in ("search", "confirmation")]

    def studies(self):
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(f"{self.out}/optuna.log"))
        return [optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)]

    def assert_done(self, trials, seeds, cells=1):
        """The budget is met exactly, and the record, the tables, Optuna and MLflow agree."""
        searched, confirmed = self.rows("trials.csv"), self.rows("results.csv")
        assert Counter(int(row["trial"]) for row in searched) == dict.fromkeys(range(trials), cells)
        assert Counter(int(row["seed"]) for row in confirmed) == dict.fromkeys(range(seeds), cells)
        assert self.records() == self.finished()
        studies = self.studies()
        assert [len(study.trials) for study in studies] == [trials] * cells
        assert {trial.state.name for study in studies for trial in study.trials} <= {"COMPLETE", "PRUNED"}
        runs = {run.info.run_id: run for run in self.mlflow_runs()}
        assert sorted(f"record/{run.data.tags['run']}.json" for run in runs.values()) == sorted(self.records())
        assert {run.info.status for run in runs.values()} == {"FINISHED"}
        for row in searched:
            assert runs[row["run_id"]].data.params["dfg.lr"] == str(json.loads(row["settings"])["dfg.lr"])
            name = "val_h" if row["state"] == "complete" else "uncounted/val_h"
            assert runs[row["run_id"]].data.metrics[name] == pytest.approx(float(row["val_h"]))
