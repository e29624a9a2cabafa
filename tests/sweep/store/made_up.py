"""Sweeps whose runs are made up, for tests of what is stored and shown."""

from dataclasses import replace
from unittest import mock

from tests.sweep.harness import main_without_ray
from tests.sweep.scheduling.test_planner import cell
from zerodiff_sweep.report.results import SHOWN
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.record import Record, artifacts
from zerodiff_sweep.store.run import Run

CELL = cell(trials=1, seeds=1)
REVISED = replace(CELL, revision="r2")


def trial(number, val_h, state="complete", of=CELL):
    params = {name: of.recipe.settings[name] for name in of.recipe.space}
    choice = {"val_h": val_h, "checkpoint": 1, "penalty": 0, "cheap": {}}
    times = {"started": 1e9 + number, "ended": 2e9}
    return Run(of.id, number, None, params, state, fold_means=[val_h], choice=choice, **times)


def seed(winner, h):
    by_class = {"seen": [h, h], "unseen": [h, h]}
    return replace(winner, seed=0, started=winner.started + 0.5, scores=dict.fromkeys(SHOWN, h), by_class=by_class)


def confirmed(val_h, h, of=CELL):
    winner = trial(0, val_h, of=of)
    return winner, seed(winner, h)


def drive(folder, *runs, of=CELL, uri=None):
    """What a driver does with a folder, with these runs as its results."""
    data = {"toy": {"hashes": {}, "fine_tuned": False}}
    manifest, record = Manifest("title", {"folds": 1, "outer_split": 0}, data, [of], 1), Record(folder, uri)
    with record.driving():
        record.save_manifest(record.manifest().extended(manifest) if record.exists else manifest)
        for run in runs:
            made = artifacts(record.folder, run)
            (made / "model").mkdir(parents=True)
            (made / "log.txt").write_text(f"printed by {run.id}")
            if run.scores:
                (made / "model" / "MLmodel").write_text(str(run.scores["h"]))
            record.save(run)
    return record


def report(folder, *options):
    """Without the page, whose figures take most of the time."""
    with mock.patch("zerodiff_sweep.report.page.write_page", return_value=[]):
        assert main_without_ray(["report", folder, *options]) == 0
