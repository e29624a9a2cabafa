"""The three forms of a method of your own, and what is said of one that breaks the interface."""

from pathlib import Path

import numpy as np
import pytest

from tests import toys
from zerodiff_core.errors import InputError
from zerodiff_core.inference.new_classes import with_semantics
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.trial_run import check_interface
from zerodiff_core.predictor import Predictor

DATA = toys.dataset()
GENERATOR, SCORER, VARIANT = (Path(file).read_text() for file in (toys.EXAMPLE, toys.SCORER, toys.VARIANT))
SOLVER = """
from torch import nn, zeros
from zerodiff_core.stages.model import Scorer

class Ridge(Scorer):
    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.w = nn.Buffer(zeros(self.width, self.a_width))

    def prepare(self):
        self.w.copy_(self.problem.x.T @ self.problem.a[self.problem.labels])

    def score(self, x, a):
        return 1e6 * x @ self.w @ nn.functional.normalize(a).T
"""


@pytest.mark.slow
def test_a_variant_with_its_term_at_zero_is_zerodiff_and_shares_the_earlier_stages(tmp_path):
    def trial(method, changes=None):
        runtime = toys.runtime(tmp_path)
        model = toys.trial(DATA, toys.recipe_of(method, changes), runtime, folds=1)[1].predictor
        return model.state, {stage for stage, cost in runtime.costs.items() if cost.computed}

    own, _ = trial("zerodiff")
    off, computed = trial(toys.VARIANT, {"dfg.matching": 0})
    assert toys.same_tensors(own, off) and computed == {"dfg"} and not toys.same_tensors(own, trial(toys.VARIANT)[0])
    assert len([line for line in VARIANT.splitlines() if line]) <= 15


@pytest.mark.parametrize("preset", ["fast", "authors"])
def test_a_variant_inherits_presets_and_search_space(preset):
    own, base = Recipe.of("mine", preset, "AWA2", {}, {}, VARIANT), Recipe.of("zerodiff", preset, "AWA2", {}, {})
    assert (own.settings, own.space, own.cheap) == (base.settings | {"dfg.matching": 1}, base.space, base.cheap)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "source"),
    [
        (
            "zerodiff",
            "from zerodiff_core.methods.zerodiff import ZeroDiff\n"
            "from zerodiff_core.methods.zerodiff.networks import Discriminator\n"
            "class Mine(ZeroDiff):\n"
            "    def build_critic(self, name):\n"
            "        return Discriminator(self.shape, 'adv' if name == 'rep' else name)\n",
        ),
        (
            "vaegan",
            "from zerodiff_core.methods.baselines.vaegan import Vaegan\n"
            "class Mine(Vaegan):\n"
            "    def fake_terms(self, fake, x, labels, a):\n"
            "        return {'near': (fake - x).abs().mean()}\n",
        ),
    ],
    ids=["critic", "baseline"],
)
def test_a_variant_needs_only_its_change(tmp_path, runtime, base, source):
    (file := tmp_path / "mine.py").write_text(source)
    mine, theirs = (toys.trial(DATA, toys.recipe_of(name), runtime, folds=1)[1] for name in (str(file), base))
    assert mine.scores["t1"] > 60 and not toys.same_tensors(mine.predictor.state, theirs.predictor.state)


def test_a_linear_scorer_is_stored_without_its_code_and_its_unit_does_not_matter(tmp_path, runtime):
    result = toys.trial(DATA, Recipe.of("mine", "fast", "", {}, {}, SOLVER), runtime)[1]
    result.predictor.save(tmp_path / "model")
    assert result.scores["h"] > 35
    assert Predictor.load(tmp_path / "model").predict(DATA.features) == result.predictor.predict(DATA.features)


def test_another_scorer_asks_for_its_file_and_takes_new_classes(tmp_path, runtime):
    toys.trial(DATA, toys.recipe_of(toys.SCORER), runtime, folds=1)[1].predictor.save(tmp_path / "model")
    with pytest.raises(InputError, match=r"give the same two_towers\.py as --method"):
        Predictor.load(tmp_path / "model")
    (file := tmp_path / "two_towers.py").write_text(f"{SCORER}# a new comment\n")
    model = Predictor.load(tmp_path / "model", file)
    more = with_semantics(model, [*model.class_names, "twin"], np.vstack([DATA.semantics, DATA.semantics[-1]]))
    scores = more.scores(DATA.features)
    assert np.allclose(scores[:, -1], scores[:, -2]) and np.allclose(
        scores[:, :-1], model.scores(DATA.features), atol=1e-6
    )
    with pytest.raises(InputError, match="generates none"):
        model.synthesize("class 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (GENERATOR, "def synthesize", "def generate", r"add `synthesize\(self, a\)` to Cvae.*subclasses Scorer"),
        (SCORER, "def score(", "def scores(", r"add `score\(self, x, a\)` to TwoTowers"),
        (GENERATOR, "def step(self)", "def step(self, batch)", r"write `step` as `def step\(self\)`"),
        (GENERATOR, "        super().__init__(problem, settings)\n", "", r"begin `__init__` with `super"),
        (GENERATOR, 'return {"error": error, "kl": kl}', "return error", "must return a dict of tensors"),
        (GENERATOR, '"kl": kl}', '"kl": kl.item()}', "must return a dict of tensors"),
        (GENERATOR, '"encoder", "decoder")', '"encoder", "decodr")', "from encoder, decoder, and not.*decodr"),
        (GENERATOR, "class Cvae(Model):", "class Cvae(Model):\n    kept = ('decodr',)", "`kept` names decodr"),
        (
            GENERATOR,
            "        self.encoder =",
            "        self.w = nn.Parameter(torch.ones(1))\n        self.encoder =",
            "w would",
        ),
        (GENERATOR, "return self.decoder(torch.cat([z, a], dim=1))", "return z", r"`synthesize` must return.*width"),
        (SOLVER, "normalize(a).T", "normalize(a).T[:, :1]", r"`score` must return.*rows of x, rows of a"),
        (SOLVER, "self.w.copy_(", "self.u = (", r"`self.u` would not be stored"),
        (VARIANT, "(zerodiff.Settings)", "", r"extends zerodiff_core.methods.zerodiff.settings.DfgSettings"),
        (GENERATOR, 'SETTINGS = {"model.length": 300}', "SETTINGS = 300", "SETTINGS must be a dict"),
    ],
    ids=lambda value: value[:25],
)
def test_a_breach_of_the_interface_says_what_to_add(source, old, new, message):
    assert old in source
    with pytest.raises(InputError, match=rf"mine\.py: .*{message}"):
        check_interface(Recipe.of("mine", "fast", "", {}, {}, source.replace(old, new)))


def test_a_plug_in_cannot_score_with_a_network_that_it_did_not_keep(runtime):
    source = GENERATOR.replace("class Cvae(Model):", "class Cvae(Model):\n    kept = ('encoder',)")
    with pytest.raises(AttributeError, match="no attribute 'decoder'"):
        toys.trial(DATA, Recipe.of("mine", "fast", "", {"model.length": 2}, {}, source), runtime)
