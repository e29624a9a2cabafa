"""Failures, outages and full disks, on real Ray, Optuna and MLflow."""

import os
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest

from tests.sweep.harness import SLOW, can_unshare, end, free_port, wait_for
from zerodiff_sweep.cli import main

pytestmark = pytest.mark.slow


def test_divergence_is_an_outcome_and_a_crash_is_retried_a_few_times(make_sweep, capsys):
    methods = {
        "sometimes": {"method": "zerodiff", "space": {"dfg.lr": [1e30, 0.001, 0.002]}},
        "always": {"method": "zerodiff", "set": {"dfg.lr": 1e30}},
        "crashes": {"method": "zerodiff", "set": {"dfg.hidden": 10**15}},
    }
    sweep = make_sweep(methods=methods, trials=5)
    log = sweep.run(status=1)
    trials = {name: [row for row in sweep.rows("trials.csv") if row["method"] == name] for name in methods}
    assert [len(rows) for rows in trials.values()] == [5, 5, 5]
    assert [(rows[0]["state"], rows[0]["val_h"]) for rows in trials.values()] == [
        ("diverged", ""),
        ("diverged", ""),
        ("failed", ""),
    ]
    best = max(float(row["val_h"]) for row in trials["sometimes"] if row["state"] == "complete")
    assert [(row["method"], float(row["val_h"])) for row in sweep.rows("results.csv")] == [("sometimes", best)] * 2
    main(["status", str(sweep.out)])
    table = (sweep.out / "table.md").read_text()
    assert "| always | failed |" in table and "| crashes | failed |" in table
    for text in (log, table, capsys.readouterr().out):
        assert "dfg diverged at step 1: the loss" in text and "5 trials failed: RuntimeError" in text
    assert {run.info.status for run in sweep.mlflow_runs() if run.data.tags["method"] != "sometimes"} == {"FAILED"}

    before, failed = sweep.finished(), sweep.records("failed")
    sweep.run_here(status=1)
    assert sweep.finished() == before and len(sweep.mlflow_runs()) == 17
    assert all(run["ended"] > failed[name]["ended"] for name, run in sweep.records("failed").items())


def test_a_tracking_outage_stops_nothing_and_mlflow_catches_up(make_sweep, tmp_path):
    port, sweep = free_port(), make_sweep(SLOW, trials=6)
    sweep.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"

    def healthy():
        assert sweep.started[0].poll() is None
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health")

    def serve():
        command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
        env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        sweep.started.insert(0, subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL))
        wait_for(healthy)
        return sweep.started[0]

    server = serve()
    sweep.start()
    wait_for(lambda: sweep.busy_workers() and sweep.mlflow().search_runs(["1"]))
    end(server)
    assert "MLflow lacks" in sweep.finish()
    before = sweep.finished()
    assert len(before) == 8 and not (sweep.out / "mlflow.db").exists()
    serve()
    sweep.run_here()
    assert sweep.records() == before
    sweep.assert_done(trials=6, seeds=2)


@pytest.mark.skipif(not can_unshare("-rm"), reason="needs a mount namespace for a small disk")
@pytest.mark.parametrize(("place", "kilobytes"), [("out", 1200), pytest.param("cache", 500, marks=pytest.mark.long)])
def test_a_full_disk_stops_the_sweep_and_costs_no_trial(make_sweep, place, kilobytes):
    sweep = make_sweep(trials=20)
    (sweep.folder / place).mkdir()
    script = f"""
        mount -t tmpfs -o size={kilobytes}k none {place}
        "$@"; status=$?
        cp -r {place} copy; exit $status
    """
    log = sweep.run(status=1, wrapper=["unshare", "-rm", "bash", "-c", script, "--"])
    assert "No space left on device" in log and "the same command resumes" in log and "Traceback" not in log
    (sweep.folder / "copy").replace(sweep.folder / place)
    before = sweep.finished()
    assert before and not sweep.records("failed")
    sweep.run_here()
    assert before.items() <= sweep.records().items()
    sweep.assert_done(trials=20, seeds=2)
