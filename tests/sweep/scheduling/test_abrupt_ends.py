"""Kills and Ctrl-C, on real Ray, Optuna and MLflow."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.sweep.harness import SLOW, wait_for
from zerodiff_sweep.cli import main

pytestmark = pytest.mark.slow


def test_a_killed_driver_resumes_and_gets_an_uninterrupted_sweeps_results(make_sweep):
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
    assert len({repr(run["params"]) for run in cut.records().values()}) == 8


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


@pytest.mark.long
def test_eight_workers_on_an_empty_store_and_one_is_killed(make_sweep):
    sweep = make_sweep({"dfg.length": 100}, trials=8, seeds=1, workers=8)
    sweep.start()
    victim = wait_for(lambda: len(sweep.records("running")) == 8 and sweep.busy_workers())[0]
    asked = {name: run["params"] for name, run in sweep.records().items()}
    victim.kill()
    sweep.finish()
    sweep.assert_done(trials=8, seeds=1)
    assert asked == {name: run["params"] for name, run in sweep.records().items() if run["seed"] is None}
    assert len({run.data.params["dfg.lr"] for run in sweep.mlflow_runs()}) == 8


# Garbage that holds Ray's references, as a killed worker's error does, and a collection that spans Ray's shutdown.
COLLECTING = """
import gc, threading, time
from zerodiff_sweep.launch.local_ray import local_ray

class Cycle:
    def __init__(self):
        self.reference, self.cycle = ray.put(0), self

    def __del__(self):
        time.sleep(0.002)
        del self.reference

with local_ray(1, 0, 0):
    import ray

    gc.disable()
    for _ in range(1000):
        Cycle()
    shutdown = ray.shutdown
    ray.shutdown = lambda: (threading.Thread(target=gc.collect, daemon=True).start(), shutdown())
print("on to the report")
"""


def test_a_collection_while_ray_shuts_down_does_not_end_the_driver():
    done = subprocess.run([sys.executable, "-c", COLLECTING], capture_output=True, text=True)
    assert done.stdout == "on to the report\n", done.stderr


@pytest.mark.long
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
        keep_going()
        return sweep.busy_workers()

    def more_finished():
        keep_going()
        return len(sweep.finished()) > len(seen)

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
