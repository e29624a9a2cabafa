"""One contract for every method."""

import dataclasses
import inspect
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import toys
from zerodiff_core.data.splits import final_split
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.methods import find_method
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.schema import leaves
from zerodiff_core.stages.training import Training
from zerodiff_core.stages.views import embed

DATA = toys.dataset()
SHORT = {"model.length": 4, "drg.length": 4, "dfg.length": 4, "classifier.epochs": 1, "synthesis.n_syn": 4}


@pytest.mark.slow
@pytest.mark.parametrize("method", [*toys.ON_FEATURES, toys.EXAMPLE, toys.SCORER, toys.VARIANT])
def test_it_learns_repeats_resumes_and_reloads(tmp_path, monkeypatch, method):
    recipe = toys.recipe_of(method)
    choice, result = toys.trial(DATA, recipe, toys.runtime(tmp_path / "whole"), folds=1)
    t1, h = (45, 20) if method == "dap" else (58, 40)  # it knows of each attribute only whether it is high
    assert result.scores["t1"] > t1 and result.scores["h"] > h

    # Again in a new cache, and cut off in every training after its first stretch.
    stretch, starts = Training._stretch, []

    def cut(training, *arguments):
        starts.append((training.key, training.done))
        if training.done == 25 and starts.count(starts[-1]) == 1:
            raise KeyboardInterrupt
        stretch(training, *arguments)

    monkeypatch.setattr(Training, "_stretch", cut)
    again = None
    while not again:
        try:
            again = toys.trial(DATA, recipe, toys.runtime(tmp_path / "cut", resume_seconds=0), folds=1)
        except KeyboardInterrupt:
            torch.manual_seed(len(starts))
    assert again[0] == choice and toys.same_tensors(again[1].predictor.state, result.predictor.state)
    assert {done for key, done in starts if starts.count((key, done)) > 1} == (
        {25} if recipe.code.model.defines("step") else set()
    )

    result.predictor.save(tmp_path / "model")
    model = Predictor.load(tmp_path / "model", method if method == toys.SCORER else "")
    right = np.array(model.predict(DATA.features)) == np.take(DATA.class_names, DATA.labels)
    assert 100 * right[DATA.test_unseen].mean() == pytest.approx(result.scores["u"])


@pytest.mark.slow
@pytest.mark.parametrize("method", toys.ON_FEATURES)
def test_the_published_preset_runs_in_bfloat16_and_reads_a_given_r(tmp_path, method):
    for name in ("AWA2", "SUN", "FLO"):
        Recipe.of(method, "paper", name, {}, {})
    data = dataclasses.replace(DATA, representations=np.tanh(DATA.features[:, :9]))
    runtime = toys.runtime(tmp_path, Hardware("cpu", "bfloat16", 1))
    model = toys.trial(data, toys.recipe_of(method, SHORT, "paper"), runtime, folds=1)[1].predictor
    assert not np.allclose(*(model.scores(data.features, sign * data.representations) for sign in (1, -1)))


@pytest.mark.parametrize("method", [name for name in toys.ON_FEATURES if name != "dap"])  # which needs the raw spread
def test_all_search_the_same_feature_spaces_with_the_same_classifier(method):
    own, usual = (Recipe.of(name, "fast", "", {}, {}) for name in (method, "zerodiff"))
    groups = ("space.",) if find_method(method).model.defines("score") else ("space.", "classifier.crowding")
    for name, value in (usual.settings | usual.space).items():
        assert not name.startswith(groups) or (own.settings | own.space)[name] == value


@pytest.mark.parametrize("method", toys.ON_FEATURES)
def test_a_copy_of_a_built_in_methods_file_is_a_plug_in_with_the_same_settings(method):
    file = inspect.getsourcefile(find_method(method).model)
    source = Path(file).read_text().replace("Path(__file__)", f"Path({file!r})")
    for preset in ("fast", "paper"):
        copy = Recipe.of("copy", preset, "SUN", {}, {}, source)
        assert dataclasses.replace(copy, method=method, source="") == Recipe.of(method, preset, "SUN", {}, {})


def outcome(recipe, values, runtime):
    """The scores of held-out rows, after a short training."""
    fit = Fit(DATA, final_split(DATA, 1, 0), recipe.fixing(recipe.options()[-1] | values), runtime)
    with fit.checkpoints() as checkpoints:
        *_, last = checkpoints
    return last.scores(next(fit.classifiers(last)), embed(last.checkpoint.state, fit.held_out))


WIDER = {
    "dfg.mutual.gamma": [0.5, 3],
    "dfg.mutual.weight": [1, 5],
    "drg.lr": [0.001, 0.01],
    "head.lr": [0.001, 0.01],
    "classifier.lr": [0.001, 0.1],
    "classifier.seen_odds": [1, 100],
    "classifier.crowding": [0, 0.5],
    "classifier.r_weight": [0, 0.25, 0.5],
    "space.components": [3, 9],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "preset", "fixed", "space"),
    [(method, preset, {}, {}) for method in toys.ON_FEATURES for preset in ("fast", "paper")]
    + [
        ("zerodiff", "fast", fixed, WIDER)
        for fixed in (
            {"dfg.mutual.weight": 0},
            {"classifier.kind": "softmax"},
            {"dfg.critics": "adv,rep", "space.kind": "minmax"},
            {"generators": "drg"},
            {"generators": "dfg", "dfg.critics": "adv", "dfg.semantics.kind": "raw"},
        )
    ]
    + [("vaegan", "fast", {}, {"classifier.r_weight": [0, 0.5]})],
)
def test_each_searched_value_changes_the_result(runtime, method, preset, fixed, space):
    known = leaves(find_method(method).schema)
    if method == "ale":  # its margin matters once some classes lie beyond it
        fixed = {"model.length": 50, "model.lr": 0.01}
    fixed = {name: x for name, x in (toys.TINY | toys.TINY_MODEL | SHORT | fixed).items() if name in known}
    recipe = Recipe.of(method, preset, "", fixed | {"checkpoints": 1} if "checkpoints" in known else fixed, space)
    for name, values in (recipe.space | recipe.cheap).items():
        ends = values if isinstance(values, list) else [values["low"], values["high"]]
        inner = {"classifier.r_weight": 0.25} if "classifier.r_weight" in recipe.cheap else {}
        outcomes = [outcome(recipe, inner | {name: value}, runtime) for value in ends]
        assert not any(first.equal(second) for first, second in itertools.combinations(outcomes, 2)), name


def test_a_setting_is_searched_if_any_searched_value_gives_it_an_effect():
    space = {"classifier.lr": [0.001, 0.1], "dfg.mutual.gamma": [1, 2], "dfg.mutual.weight": [0, 1]}
    assert "classifier.lr" not in toys.recipe(space=space).cheap
    recipe = toys.recipe(space=space | {"classifier.kind": ["cosine", "softmax"]})
    assert space.keys() <= {*recipe.space, *recipe.cheap} and len(recipe.cheap["classifier.r_weight"]) == 3
