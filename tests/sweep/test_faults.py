"""Kills, outages and failures, on real Ray, Optuna and MLflow."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import psutil
import pytest

from tests.sweep.harness import SLOW, can_unshare, end, free_port, wait_for
from zerodiff_sweep.cli import main


def test_a_killed_driver_resumes_and_gets_an_uninterrupted_sweeps_results(make_sweep):
    """S1, S4."""
    whole, cut = (make_sweep({"dfg.length": 100}, trials=8) for _ in range(2))
    cut.start()
    wait_for(lambda: len(cut.finished()) >= 3 and cut.records("running"))
    cut.kill_driver()
    before = cut.finished()
    assert len(before) < 8
    cut.run()
    whole.run_here()
    cut.assert_done(trials=8, seeds=2)
    assert before.items() <= cut.records().items()
    outcomes = [
        {name: [run[key] for key in ("params", "state", "choice", "scores", "points")] for name, run in runs.items()}
        for runs in (whole.records(), cut.records())
    ]
    assert outcomes[0] == outcomes[1]
    assert len({json.loads(row["settings"])["dfg.lr"] for row in cut.rows("trials.csv")}) == 8


def test_ctrl_c_and_a_second_driver(make_sweep, capsys):
    sweep = make_sweep(SLOW, trials=6)
    driver = sweep.start()
    wait_for(lambda: sweep.finished() and sweep.busy_workers())
    assert main(sweep.arguments()) == 2
    assert main(["status", str(sweep.out)]) == 0
    printed = capsys.readouterr()
    assert "another driver is running" in printed.err and "Running: " in printed.out and "about" in printed.out

    begun = len(sweep.records())
    wait_for(lambda: len(sweep.records()) > begun)  # so that the signal falls inside a run
    time.sleep(0.2)
    os.killpg(driver.pid, signal.SIGINT)
    assert "Traceback" not in sweep.finish(130)
    statuses = {run.info.status for run in sweep.mlflow_runs()}
    assert "KILLED" in statuses and "RUNNING" not in statuses
    main(["status", str(sweep.out)])
    assert "Stopped: " in capsys.readouterr().out
    sweep.run_here()
    sweep.assert_done(trials=6, seeds=2)


def test_eight_workers_on_an_empty_store_and_one_is_killed(make_sweep):
    """S5, S8, S9."""
    sweep = make_sweep(SLOW, trials=8, seeds=1, workers=8)
    sweep.start()
    victim = wait_for(lambda: len(sweep.records("running")) == 8 and sweep.busy_workers())[0]
    asked = {name: run["params"] for name, run in sweep.records().items()}
    victim.kill()
    sweep.finish()
    sweep.assert_done(trials=8, seeds=1)
    assert asked == {name: run["params"] for name, run in sweep.records().items() if run["seed"] is None}
    assert len({run.data.params["dfg.lr"] for run in sweep.mlflow_runs()}) == 8


def test_twenty_kills_at_random_moments(make_sweep):
    rng = random.Random(0)
    sweep = make_sweep({"dfg.length": 100}, ratios=[1, 0.3], trials=3, workers=2)
    seen = {}

    def keep_going():
        """The budget grows whenever it is met, so that kills fall in searches and confirmations alike."""
        if sweep.started[-1].poll() is not None:
            sweep.finish()
            sweep.spec["trials"] += 3
            sweep.start()

    def busy_workers():
        return keep_going() or sweep.busy_workers()

    def more_finished():
        return keep_going() or len(sweep.finished()) > len(seen)

    # A driver gives up on a run that is killed four times, so each loses three workers at most.
    victims = ["worker", "worker", "worker", "driver", "starting driver"] * 4
    sweep.start()
    for count, victim in enumerate(victims):
        if count % 5 in (0, 3):  # however slow the machine, there are new results to lose
            wait_for(more_finished)
        if victim == "starting driver":
            time.sleep(rng.uniform(0, 4))
        else:
            wait_for(busy_workers)
            time.sleep(rng.uniform(0, 0.5))
        if victim == "worker":
            with suppress(psutil.NoSuchProcess):
                rng.choice(wait_for(busy_workers)).kill()
        else:
            sweep.kill_driver()
            sweep.start()
        before, seen = seen, sweep.finished()
        assert before.items() <= seen.items()
    sweep.finish()
    assert len(seen) >= 8 and seen.items() <= sweep.finished().items()
    sweep.assert_done(trials=sweep.spec["trials"], seeds=2, cells=2)


def test_divergence_is_an_outcome_and_a_crash_is_retried_a_few_times(make_sweep, capsys):
    """S11, Z8."""
    methods = {
        "sometimes": {"method": "zerodiff", "space": {"dfg.lr": [1e30, 0.001, 0.003]}},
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
        assert "dfg diverged at step 1: the loss" in text and "5 failed: RuntimeError" in text
    assert {run.info.status for run in sweep.mlflow_runs() if run.data.tags["method"] != "sometimes"} == {"FAILED"}

    before, failed = sweep.finished(), sweep.records("failed")
    sweep.run_here(status=1)
    assert sweep.finished() == before and len(sweep.mlflow_runs()) == 17
    assert all(run["ended"] > failed[name]["ended"] for name, run in sweep.records("failed").items())


def test_a_tracking_outage_stops_nothing_and_mlflow_catches_up(make_sweep, tmp_path):
    """S14."""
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
@pytest.mark.parametrize(("place", "kilobytes"), [("out", 1200), ("cache", 500)])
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
