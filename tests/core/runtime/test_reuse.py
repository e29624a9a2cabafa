"""The stage cache, and training that is cut short."""

import math
import os
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

from tests import toys
from zerodiff_core.data.splits import final_split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.protocol import final_model
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.runtime.cache import RESUME, Cache
from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.rehearsal import Rehearsal
from zerodiff_core.stages.model_trainer import ModelTrainer

DATA = toys.dataset()
STAGES = {"space", "head", "drg", "dfg"}


def logged_trial(folder, recipe, **options):
    points = []
    runtime = toys.runtime(folder, log=lambda *point: points.append(point), **options)
    choice, result = toys.trial(DATA, recipe, runtime, folds=1)
    return (choice, result.scores, points), result.predictor.state, runtime


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "retrained"),
    [
        ({}, set()),
        ({"synthesis.n_syn": 7, "synthesis.steps": 3, "classifier.kind": "softmax"}, set()),
        ({"dfg.lr": 0.001}, {"dfg"}),
        ({"dfg.semantics.flatten": 0.5}, {"dfg"}),
        ({"drg.lr": 0.001}, {"drg"}),
        ({"head.lr": 0.001}, STAGES),
        ({"space.shrinkage": 0.3}, STAGES),
    ],
)
def test_only_what_a_change_touches_is_retrained_and_the_result_equals_a_fresh_one(tmp_path, changes, retrained):
    changes = changes | (whole_length := {"stop_early": False})  # else another checkpoint may need more training
    logged_trial(tmp_path / "shared", toys.recipe(whole_length))
    outcome, model, runtime = logged_trial(tmp_path / "shared", toys.recipe(changes))
    fresh_outcome, fresh_model, _ = logged_trial(tmp_path / "fresh", toys.recipe(changes))
    assert {stage for stage, cost in runtime.costs.items() if cost.computed} == retrained
    assert outcome == fresh_outcome and toys.same_tensors(model, fresh_model)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"salt": "x"}, {"hardware": Hardware("cpu", "bfloat16", 1)}])
def test_another_salt_or_precision_shares_nothing(tmp_path, options):
    logged_trial(tmp_path, toys.recipe())
    assert not any(cost.reused for cost in logged_trial(tmp_path, toys.recipe(), **options)[2].costs.values())


def test_two_that_want_a_stage_at_once_compute_it_once(tmp_path):
    inside, results = threading.Event(), []

    def slow():
        inside.set()
        threading.Event().wait(0.3)
        return {"x": torch.ones(1)}

    first, second = toys.runtime(tmp_path), toys.runtime(tmp_path)
    thread = threading.Thread(target=lambda: results.append(first.once("drg-1", slow)))
    thread.start()
    inside.wait()
    results.append(second.once("drg-1", lambda: {"x": torch.zeros(1)}))
    thread.join()
    assert [result["x"].item() for result in results] == [1, 1]


def test_a_stage_inside_another_is_counted_once(runtime):
    def inner():
        threading.Event().wait(0.2)
        return {"x": torch.ones(1)}

    start = time.perf_counter()
    runtime.once("outer-1", lambda: runtime.once("inner-1", inner))
    assert 0.2 <= runtime.costs["inner"].seconds <= runtime.staged_seconds <= time.perf_counter() - start


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "precision"), [("fast", "float32"), ("fast", "bfloat16"), ("authors", "float32")])
@pytest.mark.parametrize(("cut", "lost"), [(30, 5), (83, 3), (119, 4)])
def test_a_resumed_trial_equals_an_uninterrupted_one(tmp_path, monkeypatch, preset, precision, cut, lost):
    """The DRG has 40 steps, and the DFG has checkpoints at 40 and 80. The state is saved every 25."""
    recipe, hardware = toys.recipe({"dfg.length": 80, "stop_early": False}, preset), Hardware("cpu", precision, 1)
    outcome, model, _ = logged_trial(tmp_path / "whole", recipe, hardware=hardware)
    steps, step = [], ModelTrainer.step

    def counted(trainer):
        steps.append(1)
        if len(steps) == cut + 1:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr(ModelTrainer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        logged_trial(tmp_path / "cut", recipe, hardware=hardware, resume_seconds=0)
    resumed_outcome, resumed_model, _ = logged_trial(tmp_path / "cut", recipe, hardware=hardware)
    assert outcome == resumed_outcome and toys.same_tensors(model, resumed_model)
    assert len(steps) - 1 == 2 * 120 + lost
    assert not list(tmp_path.rglob(f"*.{RESUME}.*"))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
@pytest.mark.parametrize("entry", ["dfg-*.20.*", "dfg-*.40.*", "space-*"])
def test_a_lost_or_damaged_entry_is_rebuilt(tmp_path, damage, entry):
    outcome, model, _ = logged_trial(tmp_path, toys.recipe())
    for path in list(tmp_path.glob(f"stages/{entry}")):
        damage(path)
    again, other_model, runtime = logged_trial(tmp_path, toys.recipe())
    assert outcome == again and toys.same_tensors(model, other_model)
    assert runtime.costs[entry.partition("-")[0]].computed


def test_eviction_takes_the_least_recently_used_and_nothing_else(tmp_path):
    cache, value = Cache(tmp_path, limit_bytes=13_000), {"x": torch.zeros(1000)}
    write_whole(tmp_path / "stages" / "model.safetensors", bytes(50_000))
    for age, (key, entry) in enumerate([("b", "1"), ("c", RESUME), ("a", "1")]):
        cache.put(key, entry, value)
        os.utime(tmp_path / "stages" / f"{key}.{entry}.stage", (age, age))
    cache.get("b", "1", "cpu")
    cache.put("d", "1", value)
    assert sorted(path.name[0] for path in (tmp_path / "stages").iterdir()) == ["a", "b", "d", "m"]


@pytest.mark.slow
def test_a_cache_that_holds_nothing_changes_no_result(tmp_path):
    outcome, _, runtime = logged_trial(tmp_path / "a", toys.recipe())
    runtime.cache = Cache(tmp_path / "b", limit_bytes=0)
    assert toys.trial(DATA, toys.recipe(), runtime, folds=1)[1].scores == outcome[1]
    assert not list((tmp_path / "b" / "stages").iterdir())


def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError):
        write_whole(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("ending", ["stops early", "diverges"])
def test_a_training_that_will_never_go_on_leaves_no_state_to_resume_from(tmp_path, monkeypatch, ending):
    recipe, step, steps = toys.recipe({"dfg.length": 80}), ModelTrainer.step, []

    def failing(trainer):
        steps.append(1)
        return {name: loss * (math.nan if len(steps) > 70 else 1) for name, loss in step(trainer).items()}

    if ending == "diverges":
        monkeypatch.setattr(ModelTrainer, "step", failing)
    with pytest.raises(Diverged) if ending == "diverges" else nullcontext():
        choice = Choice(1, recipe.options()[0], 0, 0, [])
        final_model(DATA, final_split(DATA, 1, 0), recipe, choice, toys.runtime(tmp_path, resume_seconds=0))
    assert list(tmp_path.rglob("drg-*.40.*")) and not list(tmp_path.rglob(f"*.{RESUME}.*"))


def test_a_rehearsal_runs_a_few_steps_and_projects_the_rest(tmp_path, monkeypatch):
    done = []
    monkeypatch.setattr(time, "perf_counter", lambda: 2 * len(done))
    rehearsal = Rehearsal(toys.CPU, Cache(tmp_path), steps=3)
    assert [len(rehearsal.map(done.append, range(25))) for _ in range(4)] == [25] * 4
    assert len(done) == 4 and rehearsal.clock() == 200
