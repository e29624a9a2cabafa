"""A column's unit and origin change nothing, and a useless column changes little."""

import numpy as np
import pandas as pd
import pytest
import torch

from tests import toys
from zerodiff_core.data.importing import ImportOptions, from_table
from zerodiff_core.inference.inputs import Source
from zerodiff_core.inference.predictions import Question, write_predictions
from zerodiff_core.stages.feature_space import apply_space, fit_space
from zerodiff_core.stages.settings import SpaceSettings

DATA = toys.dataset(width=12, noise=0.5)
BRIEF = {"model.length": 20, "drg.length": 10, "dfg.length": 10, "checkpoints": 1, "classifier.epochs": 2}


def in_other_units(x, seed, offset=100):
    rng, width = np.random.default_rng(seed), x.shape[1]
    factors = rng.choice([-1, 1], width) * 10 ** rng.uniform(-6, 6, width)
    return (x.astype(float) + offset * rng.normal(size=width)) * factors


def imported(folder, x):
    frame = pd.DataFrame(x).add_prefix("f").assign(label=np.take(DATA.class_names, DATA.labels))
    frame["split"] = np.where(np.isin(frame.index, DATA.trainval), "train", "test")
    frame.to_csv(folder / "features.csv", index=False)
    toys.frames(DATA)[1].to_csv(folder / "classes.csv", index=False)
    return from_table(folder / "features.csv", folder / "classes.csv", ImportOptions())[0]


def confirmed(folder, x, method="closed_form", changes=None, ratio=1.0):
    recipe = toys.recipe_of(method, BRIEF | (changes or {}))
    return toys.trial(imported(folder, x), recipe, toys.runtime(folder / "cache"), ratio, folds=1)[1]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "method"), list(enumerate(toys.ON_FEATURES)))
def test_rescaled_and_shifted_columns_give_every_method_the_same_h(tmp_path, seed, method):
    plain, other = (confirmed(tmp_path, x, method) for x in (DATA.features, in_other_units(DATA.features, seed)))
    assert other.scores["h"] == pytest.approx(plain.scores["h"], abs=1) and plain.scores["t1"] > 100 / toys.UNSEEN


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["whiten", "minmax"])
@pytest.mark.parametrize("shape", [np.positive, np.exp])
def test_nor_do_they_change_the_kept_rows_the_root_or_the_min_max_space(tmp_path, kind, shape):
    x = shape(DATA.features)
    plain, other = (confirmed(tmp_path, x, changes={"space.kind": kind}, ratio=0.5) for x in (x, in_other_units(x, 0)))
    assert other.scores == pytest.approx(plain.scores, abs=0.1)


def test_a_useless_column_costs_little_however_large(tmp_path):
    rng, rows = np.random.default_rng(0), len(DATA.labels)
    h = confirmed(tmp_path, DATA.features).scores["oracle_h_penalty"]
    for useless in (rng.uniform(1.7e9, 1.8e9, rows), 1e20 * rng.lognormal(size=rows), np.full(rows, 1e30)):
        assert confirmed(tmp_path, np.column_stack([DATA.features, useless])).scores["oracle_h_penalty"] > h - 2


def test_an_offset_beyond_the_digits_of_float32_changes_no_prediction(tmp_path):
    answers = []
    for x in (DATA.features, in_other_units(DATA.features, 0, offset=1e9)):
        source = Source(tmp_path / "features.csv")
        write_predictions(confirmed(tmp_path, x).predictor, source, tmp_path / "out.csv", Question())
        answers.append(pd.read_csv(tmp_path / "out.csv"))
    pd.testing.assert_frame_equal(*answers, atol=1e-3)
    assert imported(tmp_path, DATA.features.astype(float) + 100).features.dtype == np.float32


def test_columns_with_long_tails_get_a_root_from_where_their_values_crowd():
    settings, labels = SpaceSettings("minmax", 0.5, 1, 1), torch.arange(6)
    x = torch.tensor([0.0, 0, 0, 0, 4, 16])[:, None]
    for each in (x, x - 7, 3 - x):
        assert apply_space(fit_space(each, labels, settings), each).flatten().tolist() == [0, 0, 0, 0, 0.5, 1]
    even = torch.tensor([0.0, 1, 2, 2, 3, 4])[:, None]
    assert apply_space(fit_space(even, labels, settings), even).equal(even / 4)


def test_only_a_network_keeps_the_sizes_of_its_columns():
    data = toys.dataset(width=400)
    x, labels = torch.from_numpy(data.features), torch.from_numpy(data.labels)

    def sizes_kept(x):
        space = fit_space(x, labels, SpaceSettings("whiten", 0.5, 0.6, 256))
        return bool(space["unit"].abs().max() < 1.01 * space["unit"].abs().min())

    assert sizes_kept(x) and sizes_kept(1000 * x + torch.arange(400))
    assert not sizes_kept(x[:, :100]) and not sizes_kept(x / x.std(0) * torch.logspace(-3, 3, 400))
