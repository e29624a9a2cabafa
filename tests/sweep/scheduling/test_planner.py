"""The planner, the search and the tracker, with made-up outcomes in place of workers."""

import math
import random
import statistics
import time
from dataclasses import replace
from typing import get_args

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import toys
from tests.sweep.harness import wait_for
from zerodiff_core.methods.recipe import Recipe
from zerodiff_sweep.launch.site import Capacity
from zerodiff_sweep.scheduling.planner import ATTEMPTS, STALLS, Planner
from zerodiff_sweep.scheduling.update import Update, Usage
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Cell, Run
from zerodiff_sweep.store.time_left import seconds_left
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.search import importances, suggest
from zerodiff_sweep.tracking.tracker import Tracker


def cell(ratio=1.0, trials=4, seeds=2):
    return Cell("toy", "att", ratio, "zerodiff", "r1", toys.recipe(), "cpu", "float32", trials, seeds)


def planner_of(folder, *cells, deadline=math.inf, workers=2, sharers=0, **options):
    record = Record(folder)
    progress = [CellProgress(each, record.runs(each)) for each in cells]
    return Planner(
        progress, record, Options(folds=2, **options), Capacity(workers, sharers, 1), deadline, lambda run: None
    )


def update(*means, state="complete", seconds=1):
    choice = {"val_h": means[-1], "checkpoint": 1, "penalty": 0}
    return Update(state, list(means), choice, usage=Usage(seconds))


def trial(number, params, outcome, cell_id=""):
    run = Run(cell_id, number, None, params)
    outcome.apply(run)
    return run


def finish(planner, run, score):
    confirmed = Update("complete", scores={"h": score}, by_class={"unseen": [score]}, usage=Usage(1))
    assert planner.report(run, update(score, score) if run.seed is None else confirmed)


def test_pruning_compares_the_same_folds_within_a_cell(tmp_path):
    planner = planner_of(tmp_path, cell(1.0), cell(0.1))
    easy, hard = planner.start(), planner.start()
    planner.report(easy, update(80, 70))
    planner.report(hard, update(30, 40))
    easy, hard = planner.start(), planner.start()
    assert planner.report(easy, update(75, state="running")) and easy.state == "pruned"
    assert not planner.report(hard, update(35, state="running"))
    assert planner.cells[easy.cell].winner.val_h == 70  # a pruned trial cannot win, whatever it showed


def test_pruning_can_be_turned_off(tmp_path):
    planner = planner_of(tmp_path, cell(), prune=False)
    planner.report(planner.start(), update(80, 70))
    assert not planner.report(planner.start(), update(1, state="running"))


def test_a_new_winner_is_confirmed_afresh_and_stands_whatever_its_test_score(tmp_path):
    for trials, val_h, test_h in ((1, 50, 90), (2, 60, 10)):
        planner = planner_of(tmp_path, cell(trials=trials))
        while run := planner.start():
            finish(planner, run, val_h if run.seed is None else test_h)
    progress = CellProgress(cell(), Record(tmp_path).runs(cell()))
    assert [(run.trial, run.seed, run.scores["h"]) for run in progress.results] == [(1, 0, 10), (1, 1, 10)]


def test_a_revised_method_keeps_its_place_in_the_table():
    def manifest(**revisions):
        cells = [replace(cell(), method=method, revision=revision) for method, revision in revisions.items()]
        return Manifest("title", {}, {}, cells, 1)

    cells = manifest(a="1", b="1").extended(manifest(a="2", c="1")).cells
    assert [each.method + each.revision for each in cells if each.current] == ["a2", "b1", "c1"]


def test_a_cell_is_confirmed_while_another_still_searches(tmp_path):
    planner = planner_of(tmp_path, cell(1.0, trials=1), cell(0.1, trials=1))
    first, _ = planner.start(), planner.start()
    assert planner.start() is None and not planner.done
    finish(planner, first, 50)
    assert [(run.cell, run.seed) for run in (planner.start(), planner.start())] == [(first.cell, 0), (first.cell, 1)]


def test_a_crash_is_retried_a_bounded_number_of_times(tmp_path):
    planner, attempts = planner_of(tmp_path, cell(trials=1)), []
    while run := planner.start():
        attempts.append((run.id, run.params, run.started))
        planner.report(run, Update("failed", cause="boom"))
    assert attempts == [attempts[0]] * ATTEMPTS and planner.done


def test_a_run_that_a_retiring_worker_hands_back_loses_no_attempt(tmp_path):
    planner = planner_of(tmp_path, cell(trials=1))
    for _ in range(2 * ATTEMPTS):
        assert planner.report(planner.start(), Update("interrupted", retiring=True))
    assert planner.start().seed is None


@pytest.mark.parametrize(
    ("stalling", "budget", "started"),
    [
        (range(8), math.inf, list(range(STALLS))),
        (range(8), 60, [0]),  # too little to wait for a second stall
        ([0, 1, 3, 4, 6], math.inf, [*range(8), 2, 2]),
    ],
)
def test_a_stall_is_not_retried_and_a_cell_that_keeps_stalling_is_given_up(tmp_path, stalling, budget, started):
    planner, seen = planner_of(tmp_path, cell(trials=8), deadline=time.monotonic() + budget), []
    while run := planner.start():
        seen.append(run.trial)
        if run.trial in stalling:
            planner.report(run, Update("failed", trouble="stall"))
        else:
            finish(planner, run, 50)
    assert seen == started and planner.done and not planner.cells[cell().id].whole


def test_a_run_out_of_gpu_memory_gets_a_larger_share_until_it_has_the_card(tmp_path):
    planner, shares = planner_of(tmp_path, cell(trials=2), workers=1, sharers=7), []
    while run := planner.start():
        shares.append(run.sharers)
        planner.report(run, Update("failed", trouble="gpu_memory"))
    assert shares == [7, 3] + [1] * 2 * ATTEMPTS


def test_the_search_ends_in_time_for_the_confirmations(tmp_path, monkeypatch):
    """One worker, trials of 10 s, and confirmations of 7.5 s."""
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    planner = planner_of(tmp_path, cell(1.0, trials=99), cell(0.1, trials=99), deadline=100, workers=1)
    while run := planner.start():
        now[0] += (seconds := 10 if run.seed is None else 7.5)
        planner.report(run, update(1, 1, seconds=seconds))
    assert 80 < now[0] <= 100 and all(len(progress.results) == 2 for progress in planner.cells.values())


def test_the_time_left_counts_fine_tuning_once_for_the_cells_that_share_it():
    def progress(method, seconds, figure):
        recipe = Recipe.of(method, "fast", "", {"extractor.tune": "auto"}, {}, takes="images")
        costs = {
            name: {"seconds": 0, "saved_seconds": 0, figure: x} for name, x in (("backbone", 500), ("extractor", 200))
        }
        run = replace(trial(0, {}, update(1, 1, seconds=seconds)), costs=costs)
        return CellProgress(Cell("toy", "att", 1, method, "r1", recipe, "cpu", "float32", 4, 2), [run])

    cells = [progress("zerodiff", 710, "seconds"), progress("vaegan", 10, "saved_seconds")]
    # Each cell has three trials of 10 s and two seeds of 7.5 s to go. Each seed is tuned once, in 150 s.
    assert seconds_left(cells, workers=1) == 2 * (30 + 15) + 2 * 150
    cells[0].add(Run("", 0, 0, {}, "complete", seconds=407, costs={"extractor": {"seconds": 400}}))
    assert seconds_left(cells, workers=1) == (30 + 7) + (30 + 15) + 400


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_any_order_of_events_ends_with_exactly_the_budget(tmp_path_factory, seed):
    rng, folder, cells = random.Random(seed), tmp_path_factory.mktemp("plan"), [cell(1.0, 5), cell(0.1, 3)]
    planner, running, finished = planner_of(folder, *cells), [], []
    while not planner.done or not (planner := planner_of(folder, *cells)).done:
        event = rng.choice(["start"] * 6 + ["finish"] * 4 + ["crash", "restart"])
        if event == "restart":
            planner, running = planner_of(folder, *cells), []
        elif event == "start":
            running += filter(None, [planner.start()])
        elif running:
            run = running.pop(rng.randrange(len(running)))
            if event == "crash":
                planner.report(run, Update("failed"))
            else:
                finish(planner, run, rng.random())
                finished.append(run.id)
    assert len(finished) == len(set(finished))
    assert [(len(p.trials), p.trials_left, len(p.results)) for p in planner.cells.values()] == [(5, 0, 2), (3, 0, 2)]


def searched(sampler, ratio, outcome, trials=24):
    progress = CellProgress(cell(ratio))
    for number in range(trials):
        params = suggest(progress, number, sampler).params
        progress.add(trial(number, params, outcome(params)))
    return progress


def test_the_sampler_sees_the_trials_of_earlier_drivers(monkeypatch):
    progress, seen, ask = searched("tpe", 1, lambda params: update(params["dfg.lr"]), 4), [], optuna.Study.ask
    monkeypatch.setattr(optuna.Study, "ask", lambda study, space: seen.extend(study.trials) or ask(study, space))
    suggest(progress, 4, "tpe")
    assert [trial.params for trial in seen] == [run.params for run in progress.trials]
    assert [trial.value for trial in seen] == pytest.approx([run.val_h for run in progress.trials])


@pytest.mark.slow
def test_importance_finds_a_listed_setting_in_ten_trials():
    def outcome(params):
        return update(params["dfg.semantics.power"] + 0.1 * params["dfg.semantics.flatten"])

    firsts = [next(iter(importances(searched("random", ratio, outcome, 10)))) for ratio in range(10)]
    assert firsts.count("dfg.semantics.power") >= 8


def test_trials_at_one_point_give_no_importances():
    params = suggest(CellProgress(cell()), 0, "tpe").params
    assert importances(CellProgress(cell(), [trial(n, params, update(n)) for n in range(6)])) == {}


@pytest.mark.slow
def test_the_sampler_learns_to_avoid_divergence():
    def outcome(params):
        return Update("diverged") if params["dfg.lr"] > 0.006 else update(params["dfg.semantics.flatten"])

    def diverged(sampler):
        searches = (searched(sampler, ratio, outcome) for ratio in range(6))
        return statistics.mean(run.state == "diverged" for each in searches for run in each.trials[8:])

    assert diverged(Options.sampler) < 0.6 * diverged("random")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "nth", "late"),  # a cell's own run is made and ended first
    [
        ("create_run", 1, True),
        ("create_run", 2, False),
        ("create_run", 2, True),
        ("log_batch", 1, False),
        ("set_terminated", 2, False),
    ],
)
def test_a_call_that_times_out_makes_no_second_run_or_point(tmp_path, monkeypatch, method, nth, late):
    from zerodiff_sweep.tracking.mlflow_writer import MlflowClient

    real, lost, calls = getattr(MlflowClient, method), [], []

    def flaky(*arguments, **options):
        calls.append(method)
        if len(calls) != nth:
            return real(*arguments, **options)
        lost.append(lambda: real(*arguments, **options))
        if not late:
            lost[0]()
        raise TimeoutError

    monkeypatch.setattr(MlflowClient, method, flaky)
    record = Record(tmp_path)
    run = replace(trial(0, {}, update(5), cell().id), points=[["loss", 1, 0.5], ["loss", 2, 0.25]], ended=1e9)
    record.save(run)
    tracker = Tracker(record, Manifest("title", {}, {"toy": {"hashes": {}}}, [cell()], 1), [])
    tracker.follow(run)
    wait_for(lambda: not tracker.pending)
    if late:
        lost[0]()
    tracker.close()
    assert lost and not tracker.pending
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    parent, copy = sorted(client.search_runs(["1"]), key=lambda each: each.data.tags["phase"])
    assert copy.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert copy.info.status == "FINISHED" and len(client.get_metric_history(copy.info.run_id, "loss")) == 2


def listed(**space):
    fixed = {name: toys.recipe().settings[name] for name in toys.recipe().space if name not in space}
    return replace(cell(), recipe=toys.recipe(fixed, space=space))


@pytest.mark.parametrize("sampler", get_args(Options.__annotations__["sampler"]))
def test_every_sampler_starts_at_the_defaults_and_tries_no_point_twice(sampler):
    progress = CellProgress(listed(**{"dfg.latent": [4, 8, 16], "dfg.semantics.power": [0.5, 1]}))
    for number in range(progress.cell.recipe.points):
        run = suggest(progress, number, sampler)
        update(run.params["dfg.latent"]).apply(run)
        progress.add(run)
    points = [(run.params["dfg.latent"], run.params["dfg.semantics.power"]) for run in progress.trials]
    assert points[0] == (16, 1) and sorted(points) == [(z, power) for z in (4, 8, 16) for power in (0.5, 1)]


def test_a_cell_tries_what_won_with_fewer_rows_but_never_what_won_with_more(tmp_path):
    planner = planner_of(tmp_path, cell(0.1, trials=8), cell(1.0, trials=8))
    small, large = planner.cells.values()
    while (run := planner.start()).seed is None:
        if run.trial == 1:
            run.params["dfg.lr"] = 0.003 + planner.cells[run.cell].cell.ratio / 1000  # no sampler would find these
        finish(planner, run, 90 if run.trial == 1 else 50)
    assert large.has_tried(small.winner.params) and not small.has_tried(large.winner.params)
