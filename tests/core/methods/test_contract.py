"""One contract for every method."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import toys
from zerodiff_core.methods import METHODS, MODELS
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.context import VERSIONS
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import part
from zerodiff_core.stages.model import ModelTrainer
from zerodiff_core.stages.training import Training, stepper

DATA = toys.dataset()
SHORT = {"model.length": 4, "drg.length": 4, "dfg.length": 4, "classifier.epochs": 1, "synthesis.n_syn": 4}


@pytest.mark.parametrize("method", [*METHODS, toys.EXAMPLE])
def test_it_learns_repeats_resumes_and_reloads(tmp_path, monkeypatch, method):
    recipe = toys.recipe_of(method)
    choice, result = toys.trial(DATA, recipe, toys.runtime(tmp_path / "whole"), folds=1)
    assert result.scores["t1"] > 3.5 * 100 / toys.UNSEEN and result.scores["h"] > 40

    # Again in a new cache, and cut off in every training after its first stretch.
    stretch, starts = Training._stretch, []

    def cut(training, steps):
        starts.append((training.key, training.done))
        if training.done == 25 and starts.count(starts[-1]) == 1:
            raise KeyboardInterrupt
        stretch(training, steps)

    monkeypatch.setattr(Training, "_stretch", cut)
    again = None
    while not again:
        try:
            again = toys.trial(DATA, recipe, toys.runtime(tmp_path / "cut", resume_seconds=0), folds=1)
        except KeyboardInterrupt:
            torch.manual_seed(len(starts))
    assert again[0] == choice and toys.same_tensors(again[1].predictor.state, result.predictor.state)
    assert {done for key, done in starts if starts.count((key, done)) > 1} == (
        {25} if method != "closed_form" else set()
    )

    result.predictor.save(tmp_path / "model")
    right = np.array(Predictor.load(tmp_path / "model").predict(DATA.features)) == np.take(
        DATA.class_names, DATA.labels
    )
    assert 100 * right[DATA.test_unseen].mean() == pytest.approx(result.scores["u"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"encoder", "decoder")', '"encoder", "decodr")', "no attribute `decodr`"),
        ("class Cvae(Model):", "class Cvae(Model):\n    kept = ('encoder',)", "no attribute 'decoder'"),
        (
            "        self.encoder =",
            "        self.w = nn.Parameter(torch.ones(1))\n        self.encoder =",
            "w would not",
        ),
    ],
)
def test_a_plug_in_cannot_score_with_weights_that_it_did_not_train(tmp_path, runtime, old, new, message):
    (tmp_path / "mine.py").write_text(Path(toys.EXAMPLE).read_text().replace(old, new))
    with pytest.raises((AttributeError, TypeError), match=message):
        toys.trial(DATA, toys.recipe_of(str(tmp_path / "mine.py"), SHORT), runtime)


@pytest.mark.parametrize("method", METHODS)
def test_the_published_preset_runs_in_bfloat16_and_reads_a_given_r(tmp_path, method):
    for name in ("AWA2", "SUN", "FLO"):
        Recipe.of(method, "paper", name, {}, {})
    data = dataclasses.replace(DATA, representations=np.tanh(DATA.features[:, :9]))
    runtime = toys.runtime(tmp_path, Hardware("cpu", "bfloat16", 1))
    model = toys.trial(data, toys.recipe_of(method, SHORT, "paper"), runtime, folds=1)[1].predictor
    assert not np.allclose(*(model.scores(data.features, sign * data.representations) for sign in (1, -1)))


@pytest.mark.parametrize("method", METHODS)
def test_all_search_the_same_feature_spaces_with_the_same_classifier(method):
    def shared(recipe):
        return {
            k: v for k, v in (recipe.settings | recipe.space).items() if k.startswith(("space.", "classifier.crowding"))
        }

    assert shared(Recipe.of(method, "fast", "", {}, {})) == shared(Recipe.of("zerodiff", "fast", "", {}, {}))


@pytest.mark.parametrize("method", MODELS)
def test_a_step_reads_no_value_on_the_host(monkeypatch, method):
    """Tensors on the meta device have no values, so whatever would wait for a GPU raises."""
    monkeypatch.setattr(torch, "_fused_adam_", lambda *_, **__: None)  # it has no kernel there
    monkeypatch.setattr(torch.Tensor, "bincount", lambda labels: labels.new_empty(9))  # used once, before the steps
    model = toys.model(method, device="meta")
    monkeypatch.setattr(model, "prepare", lambda: None)
    trainer = ModelTrainer(model, Hardware("meta", "bfloat16", 1))
    monkeypatch.delattr(torch.Tensor, "bincount")
    assert trainer.graphed and all(tensor.is_meta for tensor in [*trainer.step().values(), *trainer.tensors()])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", MODELS)
def test_a_cuda_graph_equals_the_eager_step(method):
    card = Hardware("cuda", "float32", 1)
    eager, graphed = (ModelTrainer(toys.model(method, device="cuda"), card) for _ in range(2))
    for step in (eager.step, stepper(graphed, "cuda")):
        with card.stream("test"):
            for _ in range(3):
                step()
    torch.testing.assert_close(eager.tensors(), graphed.tensors(), atol=1e-4, rtol=1e-4)


PINNED = {
    "extractor": (1, 35.8512),
    "branches": (1, 87.5732),
    "space": (1, 87.3019),
    "classifier": (1, 87.6732),
    "head": (1, 15.2959),
    "drg": (1, 20.3832),
    "dfg": (1, 25.8264),
    "clswgan": (1, 227.411),
    "vaegan": (1, 256.581),
    "tfvaegan": (1, 76.6158),
    "cegan": (1, 79.8812),
    "sdvae": (1, 82.4457),
    "dfcaflow": (1, 141.892),
    "ddgan": (1, 213.736),
    "zla": (1, 262.859),
    "classnorm": (1, 260.348),
    "closed_form": (1, 263.731),
    "model": (1, 170.311),
}


@pytest.mark.parametrize("stage", VERSIONS)
def test_a_stages_output_is_pinned_to_its_version(runtime, stage):
    """If this fails after a change that you meant, raise the stage's version, and pin the new pair."""
    method = stage if stage in METHODS else {"model": toys.EXAMPLE, "branches": "zerodiff++"}.get(stage, "zerodiff")
    fixed = {
        "checkpoints": 1,
        "classifier.r_weight": 0.25,
        "classifier.smoothing": 0.5,
        "kernel.width": 1,
        "kernel.ridge": 0.1,
    } | ({"extractor.views": "sc"} if stage == "extractor" else {})
    state = toys.trial(DATA, toys.recipe_of(method, SHORT | fixed), runtime, folds=1)[1].predictor.state
    if stage in ("space", "head", "drg", "dfg"):
        size = sum(tensor.square().sum().item() for tensor in part(state, {"space": "v"}.get(stage, stage)).values())
    else:  # prototypes have fixed lengths, so take their angles
        size = (state["classifier.v.weight"].T @ state["classifier.v.weight"]).square().sum().item()
    assert (VERSIONS[stage], size) == pytest.approx(PINNED[stage], rel=1e-3)
