"""`--method auto`, and direct attribute prediction."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from tests import toys
from zerodiff_core.data.splits import class_folds
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.estimate import _range
from zerodiff_core.evaluation.race import race
from zerodiff_core.evaluation.train import ENTRANTS, recipes_for, train_one
from zerodiff_core.stages.model import Problem

DATA = toys.dataset()


def by_spread():
    """Each attribute makes one column vary more. All classes have the same mean."""
    rng, data = np.random.default_rng(0), toys.dataset(rows=60)
    has = (data.semantics > 0).astype(np.float32)
    x = rng.normal(size=(len(data.labels), 15)) * (1 + 5 * np.tile(has, 3)[data.labels])
    return replace(data, features=x.astype(np.float32), semantics=np.hstack([has, 1 - has]))


@pytest.mark.slow
@pytest.mark.parametrize(("data", "winner", "loser"), [(DATA, "eszsl", "dap"), (by_spread(), "dap", "eszsl")])
def test_the_method_that_suits_the_data_wins_and_the_loser_stops_early(runtime, data, winner, loser):
    recipes = [toys.recipe_of(name) for name in (loser, winner)]
    model, metrics = train_one(data, recipes, runtime)
    first, second = metrics["standings"]
    assert model.method == first["method"] == winner and first["folds"] == 4 > second["folds"]


def test_a_method_that_diverges_is_dropped(runtime):
    recipes, said = [toys.recipe({"dfg.lr": 1e30}), toys.recipe_of("eszsl")], []
    [entrant] = race(DATA, class_folds(DATA, 1, 1), recipes, runtime, said.append)
    assert entrant.recipe.method == "eszsl" and "zerodiff is dropped" in said[0]


def test_a_preset_or_a_setting_of_zerodiffs_means_zerodiff():
    def methods(preset="fast", **settings):
        return tuple(recipe.method for recipe in recipes_for(DATA, "auto", preset, settings))

    assert methods() == ENTRANTS and methods("paper") == methods(**{"dfg.lr": 0.01}) == ("zerodiff",)
    with pytest.raises(InputError, match="is for images"):
        methods(**{"extractor.epochs": 1})


def test_three_classes_get_defaults_and_are_told_so(runtime):
    data = replace(DATA, trainval=DATA.trainval[:36], test_seen=DATA.test_seen[:15], test_unseen=DATA.test_unseen[:0])
    _, metrics = train_one(data, recipes_for(data, "auto", "fast", {}), runtime)
    assert metrics["defaults"] and "3 classes" in metrics["no_estimate"] and metrics["s"] > 80


def test_the_range_of_an_estimate_holds_nine_in_ten_new_groups():
    draws = np.random.default_rng(0).normal(50, 5, (2000, 5)).tolist()
    ranges = [(_range(each[:4]), each[4]) for each in draws]
    assert np.mean([found["low"] <= new <= found["high"] for found, new in ranges]) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("learner", "oracle"), [("naive_bayes", GaussianNB), ("qda", QuadraticDiscriminantAnalysis)])
def test_daps_learners_are_scikit_learns(learner, oracle):
    data = toys.dataset(rows=40, width=4)
    x, labels, a = map(torch.from_numpy, (data.features[data.trainval], data.labels[data.trainval], data.semantics))
    changes = {"model.learner": learner, "model.softness": 0, "model.smoothing": 1e-9}
    model = toys.model("dap", changes, problem=Problem(x, labels, a[: toys.SEEN], a[toys.SEEN :], False))
    model.prepare()
    expected = [oracle().fit(x, has[labels]).predict_proba(x)[:, 1] for has in model.has.T]
    assert np.allclose(model.probabilities(x).T, expected, atol=5e-3)
