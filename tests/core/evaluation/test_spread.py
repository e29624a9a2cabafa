"""Generated rows spread as real ones do, a classifier can use that, and training stops when it has learnt."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from tests import toys
from zerodiff_core.data.splits import class_folds
from zerodiff_core.evaluation.metrics import PENALTIES
from zerodiff_core.evaluation.protocol import validate
from zerodiff_core.evaluation.selection import choose, has_stalled
from zerodiff_core.evaluation.train import recipes_for, train_one
from zerodiff_core.nets.adam import Adam
from zerodiff_core.nets.gaussians import fit_gaussians, log_densities, moments
from zerodiff_core.nets.losses import energy_score
from zerodiff_core.predictor import Predictor

LONG_ENOUGH = {"drg.length": 100, "dfg.length": 100, "model.length": 100, "checkpoints": 1}


def test_the_energy_score_is_least_at_the_real_spread():
    torch.manual_seed(0)
    x, first, second = torch.randn(3, 20_000, 4)
    scores = {scale: energy_score(scale * first, scale * second, 2 * x).item() for scale in (0, 1, 1.7, 2, 2.3, 4)}
    assert min(scores, key=scores.get) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "changes", "low", "high"),
    [
        *((method, {}, 0.8, 1.25) for method in ("zerodiff", "vaegan", "clswgan", "sdvae", "ddgan")),
        ("zerodiff", {"synthesis.steps": 4}, 0.8, 1.25),
        ("zerodiff", {"dfg.energy": 0, "dfg.reconstruction": 1}, 0, 0.5),
    ],
)
def test_generated_rows_spread_unless_squared_error_teaches_them(runtime, method, changes, low, high):
    result = toys.trial(toys.dataset(), toys.recipe_of(method, LONG_ENOUGH | changes), runtime, folds=1)[1]
    assert low < result.scores["scatter"] < high


@pytest.mark.parametrize("full", [True, False])
def test_class_densities_equal_scipys(full):
    torch.manual_seed(0)
    x, labels = torch.randn(90, 3) @ torch.randn(3, 3), torch.arange(90) % 2
    found = log_densities(fit_gaussians(moments(x, labels, full), 0), x)
    for label in (0, 1):
        covariance = x[labels == label].T.cov(correction=0)
        gaussian = multivariate_normal(x[labels == label].mean(0), covariance if full else covariance.diag().diag())
        np.testing.assert_allclose(found[:, label] - 1.5 * np.log(2 * np.pi), gaussian.logpdf(x), atol=0.01)


def shaking_sensors():
    """All classes have the same mean. Each attribute says whether one sensor shakes."""
    data, rng = toys.dataset(rows=40), np.random.default_rng(0)
    semantics = (rng.permutation(32)[:30, None] >> np.arange(5) & 1).astype(np.float32)
    features = rng.normal(size=(len(data.labels), 5)) * (1 + 19 * semantics[data.labels])
    return replace(data, features=features.astype(np.float32), semantics=semantics)


@pytest.mark.slow
def test_validation_chooses_the_gaussians_where_classes_differ_in_spread_alone(runtime, tmp_path):
    data = shaking_sensors()
    cosine, chosen = (
        train_one(data, recipes_for(data, "closed_form", "fast", fixed), runtime)
        for fixed in ({"classifier.kind": "cosine"}, {})
    )
    assert chosen[0].settings["classifier.kind"] == "gaussian" and chosen[1]["t1"] > cosine[1]["t1"] + 20
    chosen[0].save(tmp_path / "model")
    model, x = Predictor.load(tmp_path / "model"), data.features[data.test_unseen]
    assert model.predict(x) == chosen[0].predict(x)


def grid(*h):
    """[checkpoint, option, penalty]"""
    return np.array(h, float)[:, None, None] * np.ones(len(PENALTIES))


def test_a_training_has_stalled_when_doubling_it_gains_nothing_over_the_folds_so_far():
    assert has_stalled(grid(40, 50, 50.1), []) and not has_stalled(grid(40, 50, 51), [])
    assert not has_stalled(grid(40), []) and not has_stalled(grid(2, 1), [])  # the last may yet take off
    assert not has_stalled(grid(50, 49), [grid(40, 50, 60)])
    assert has_stalled(grid(50), [grid(50, 49)] * 2) and not has_stalled(grid(50), [grid(50, 49)])
    assert not has_stalled(grid(50), [grid(50, 55, 55)] * 2)
    assert choose([grid(40, 50), grid(40, 50, 60)], [{}]).curve == [40, 50, 55]


def test_the_objective_chooses_the_checkpoint_and_h_the_penalty():
    h = grid(50, 40)
    h[1, 0, 7] = 45
    choice = choose([np.concatenate([h, grid(60, 70)[..., :1]], axis=2)], [{}])
    assert (choice.checkpoint, choice.value, choice.val_h, choice.penalty) == (2, 70, 45, PENALTIES[7])


@pytest.mark.slow
def test_training_stops_long_before_a_generous_length(runtime):
    data, steps = toys.dataset(), []
    runtime.log = lambda step, values: steps.append(step)
    [choice] = validate(data, class_folds(data, 1, 1), toys.recipe({"dfg.length": 6400, "checkpoints": 9}), runtime)
    assert max(steps) <= 800 and choice.val_h > 50


def test_a_softmax_gets_about_as_many_updates_at_any_ratio(runtime, monkeypatch):
    data, recipe = toys.dataset(rows=100), toys.recipe_of("closed_form", {"classifier.kind": "softmax"})
    recipe, updates = recipe.fixing(recipe.options()[0]), []
    monkeypatch.setattr(Adam, "step", lambda adam: updates.append(ratio) or adam.clear())
    for ratio in (1, 0.1):
        list(validate(data, class_folds(data, ratio, 1), recipe, runtime))
    assert 0.8 < updates.count(0.1) / updates.count(1) < 1.4
