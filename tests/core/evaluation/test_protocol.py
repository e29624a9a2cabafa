"""Whole trials: what they learn, and what may not influence them."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests import toys
from zerodiff_core.data.splits import final_split, kept_rows
from zerodiff_core.errors import Diverged, InputError
from zerodiff_core.evaluation.protocol import confirm
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import part
from zerodiff_core.stages.synthesis import TrainingSet
from zerodiff_core.stages.training import Training

DATA = toys.dataset()
CHANCE = 100 / toys.UNSEEN
TABLE_3 = [
    {"generators": "dfg", "dfg.critics": "adv", "dfg.mutual.weight": 0},
    {"generators": "dfg", "dfg.critics": "adv,diff", "dfg.mutual.weight": 0},
    {"generators": "drg"},
    {"dfg.mutual.weight": 0},
    {},
]


def scrambled(rows, labels_too=False):
    rng = np.random.default_rng(1)
    features, labels = DATA.features.copy(), DATA.labels.copy()
    for group in rows:
        features[group] = 100 * rng.normal(size=features[group].shape)
        labels[group] = rng.permutation(labels[group]) if labels_too else labels[group]
    return dataclasses.replace(DATA, features=features, labels=labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{}, {"classifier.kind": "softmax", "classifier.lr": 0.01}, {"synthesis.steps": 4}, TABLE_3[2]]
)
def test_it_learns_unseen_classes(runtime, changes):
    _, result = toys.trial(DATA, toys.recipe(changes), runtime)
    assert result.scores["t1"] > 3.5 * CHANCE and result.scores["h"] > 35


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "authors"])
@pytest.mark.long
def test_the_published_recipes_learn(runtime, preset):
    longer = {"generators": "dfg", "dfg.critics": "adv,diff", "dfg.length": 800, "dfg.critic_hidden": 48}
    changes = longer | {"dfg.lr": 0.003, "dfg.critic_steps": 2, "classifier.lr": 0.03}
    assert toys.trial(DATA, toys.recipe(changes, preset), runtime, folds=1)[1].scores["t1"] > 2.5 * CHANCE


@pytest.mark.slow
def test_each_row_of_table_3_trains_something_else(tmp_path):
    models, losses = [], []
    for changes in TABLE_3:
        losses.append(set())
        runtime = toys.runtime(tmp_path, log=lambda step, values: losses[-1].update(values))
        models.append(
            toys.trial(DATA, toys.recipe(changes | {"checkpoints": 1, "classifier.r_weight": 0.5}), runtime, folds=1)[
                1
            ].predictor.state
        )
    named = [{n for n in each if n.startswith("d") and ("/w_" in n or "mutual" in n)} for each in losses]
    drg, dfg = {"drg/w_adv", "drg/w_diff"}, {"dfg/w_adv", "dfg/w_diff", "dfg/w_rep"}
    assert named == [{"dfg/w_adv"}, dfg - {"dfg/w_rep"}, drg, drg | dfg, drg | dfg | {"dfg/mutual"}]
    views = [{name.partition(".")[0] for name in part(model, "classifier")} - {"bias"} for model in models]
    assert views == [{"v"}, {"v"}, {"r"}, {"v", "r"}, {"v", "r"}]
    for first, second in ((0, 1), (3, 4)):
        assert not toys.same_tensors(part(models[first], "dfg"), part(models[second], "dfg"))


def test_the_oracle_scores_are_the_best_of_what_each_choice_would_have_scored(runtime):
    data, recipe = toys.dataset(noise=2), toys.recipe({"dfg.length": 10, "stop_early": False})

    def scores(checkpoint, penalty):
        choice = Choice(checkpoint, recipe.options()[0], penalty, 0, [])
        return confirm(data, final_split(data, 1, 0), recipe, choice, runtime).scores

    first, last = scores(1, 0), scores(2, 0)
    assert first["h"] != last["h"] and first["oracle_h"] == last["oracle_h"] == max(first["h"], last["h"])
    assert first["oracle_h_calibrated"] == max(first["oracle_h_penalty"], last["oracle_h_penalty"]) > first["oracle_h"]
    assert scores(1, 0.8)["h"] < first["oracle_h_penalty"]


@pytest.mark.slow
def test_one_seed_repeats_exactly_and_another_differs(tmp_path):
    results = []
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        torch.manual_seed(len(results))
        results.append(toys.trial(DATA, toys.recipe(), toys.runtime(tmp_path / name), seed=seed)[1])
    first, again, other = results
    assert first.scores == again.scores and toys.same_tensors(first.predictor.state, again.predictor.state)
    assert not toys.same_tensors(part(first.predictor.state, "dfg"), part(other.predictor.state, "dfg"))


@pytest.mark.slow
def test_test_rows_choose_nothing(tmp_path):
    """Z6."""
    choice, result = toys.trial(DATA, toys.recipe(), toys.runtime(tmp_path / "a"))
    noise = scrambled([DATA.test_seen, DATA.test_unseen], labels_too=True)
    other_choice, other = toys.trial(noise, toys.recipe(), toys.runtime(tmp_path / "b"))
    assert choice == other_choice and toys.same_tensors(result.predictor.state, other.predictor.state)
    assert other.scores["h"] < result.scores["h"] / 2


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fast", "authors"])
def test_discarded_rows_change_nothing(tmp_path, preset):
    noise = scrambled([np.setdiff1d(DATA.trainval, kept_rows(DATA, 0.3, 0))])
    (choice, result), (other_choice, other) = (
        toys.trial(data, toys.recipe({}, preset), toys.runtime(tmp_path / name), ratio=0.3)
        for name, data in (("a", DATA), ("b", noise))
    )
    assert choice == other_choice and result.scores == other.scores


@pytest.mark.slow
def test_two_rows_a_class_give_a_sound_result(runtime):
    choice, result = toys.trial(toys.dataset(rows=2), toys.recipe(), runtime)
    assert choice.val_h > 30 and result.scores["h"] > 30 and result.scores["t1"] > 3 * CHANCE


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scale", "shift"), [(3, 1, 0), (600, 1, -50), (20, 1e25, 0), (20, 1e-25, 0)])
def test_any_width_and_range(runtime, width, scale, shift):
    """Z7."""
    data = toys.dataset(width=width, noise=0.2)
    features = np.hstack([data.features * scale + shift, np.zeros((len(data.labels), 1), np.float32)])
    data = dataclasses.replace(data, features=features, semantics=np.tile(data.semantics * scale, 300))
    assert toys.trial(data, toys.recipe(), runtime, folds=1)[1].scores["t1"] > 2.5 * CHANCE


@pytest.mark.slow
def test_a_given_r_takes_the_heads_place(runtime):
    data = dataclasses.replace(DATA, representations=np.tanh(DATA.features[:, :9] / 3))
    model = toys.trial(data, toys.recipe(), runtime)[1].predictor
    assert "head" not in runtime.costs and len(model.predict(data.features, data.representations)) == len(data.labels)
    with pytest.raises(InputError, match="needs representations as rows of 9"):
        model.predict(data.features)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "draws"), [("softmax", {(18, 15), (24, 15)}), ("cosine", {(0, 50)})])
def test_n_syn_is_scaled_with_the_ratio_where_rows_are_trained_on(runtime, monkeypatch, kind, draws):
    asked, draw = set(), TrainingSet._draw
    monkeypatch.setattr(TrainingSet, "_draw", lambda self, *rows: asked.add(rows) or draw(self, *rows))
    toys.trial(DATA, toys.recipe({"synthesis.n_syn": 50, "classifier.kind": kind}), runtime, ratio=0.3)
    assert asked == draws  # the first class drawn, and the rows of each


@pytest.mark.slow
def test_divergence_after_the_chosen_checkpoint_costs_no_score(tmp_path, monkeypatch):
    split, stretch = final_split(DATA, 1, 0), Training._stretch
    recipe = toys.recipe({"stop_early": False})

    def confirmed(checkpoint, name):
        choice = Choice(checkpoint, recipe.options()[0], 0, 0, [])
        return confirm(DATA, split, recipe, choice, toys.runtime(tmp_path / name))

    def late(training, *arguments):
        if training.stage == "dfg" and training.done >= 20:
            raise Diverged("dfg", 21, "a loss")
        stretch(training, *arguments)

    whole = confirmed(1, "whole")
    monkeypatch.setattr(Training, "_stretch", late)
    assert confirmed(1, "cut").scores["h"] == whole.scores["h"]
    with pytest.raises(Diverged):
        confirmed(2, "cut")


@pytest.mark.parametrize("stage", ["head", "drg", "dfg"])
def test_divergence_names_its_stage_and_step(runtime, stage):
    with pytest.raises(Diverged, match=rf"{stage} diverged at step [12]: the loss '\w+' is not finite"):
        toys.trial(DATA, toys.recipe({f"{stage}.lr": 1e30}), runtime)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cosine", "softmax"])
def test_a_saved_model_predicts_what_was_scored(tmp_path, runtime, kind):
    _, result = toys.trial(DATA, toys.recipe({"classifier.kind": kind}), runtime)
    result.predictor.save(tmp_path / "model")
    right = np.array(Predictor.load(tmp_path / "model").predict(DATA.features)) == np.take(
        DATA.class_names, DATA.labels
    )
    assert 100 * right[DATA.test_unseen].mean() == pytest.approx(result.scores["u"])
    assert 100 * right[DATA.test_seen].mean() == pytest.approx(result.scores["s"])


@pytest.mark.slow
def test_a_model_loads_in_a_fresh_process_without_the_platform(tmp_path, runtime):
    model = toys.trial(DATA, toys.recipe(), runtime)[1].predictor
    model.save(tmp_path / "model")
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "optuna", "h5py", "zerodiff_sweep"]))
from zerodiff_core.predictor import Predictor
print(*Predictor.load(sys.argv[1]).predict({DATA.features[-1].tolist()}))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model"], text=True)
    assert printed.splitlines() == model.predict(DATA.features)[-1:]
    described = tmp_path / "model" / "model.json"
    described.write_text(json.dumps(json.loads(described.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="upgrade zerodiff"):
        Predictor.load(tmp_path / "model")


@pytest.mark.slow
def test_bfloat16_costs_no_accuracy(tmp_path):
    def mean_h(precision):
        runtime = toys.runtime(tmp_path, Hardware("cpu", precision, 1))
        return np.mean([toys.trial(DATA, toys.recipe(), runtime, seed=seed)[1].scores["h"] for seed in range(3)])

    assert mean_h("bfloat16") == pytest.approx(mean_h("float32"), abs=3)
