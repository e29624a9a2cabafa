"""What a paper may ask of a sweep: another objective, the standard validation classes, and other unseen classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import toys
from tests.sweep.store.made_up import CELL, REVISED, confirmed
from zerodiff_core.data import load_data
from zerodiff_core.data.splits import STANDARD, class_folds, redrawn
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.compare import difference
from zerodiff_sweep.report.pooling import Pooled
from zerodiff_sweep.report.verdicts import by_seed
from zerodiff_sweep.store.progress import CellProgress

DATA = toys.dataset()


@given(st.integers(1, 1000))
def test_a_draw_has_as_many_unseen_classes_and_trains_on_none_of_their_rows(number):
    drawn = redrawn(DATA, number)
    assert len(drawn.unseen) == toys.UNSEEN and not set(drawn.unseen) & set(drawn.seen)
    assert sorted([*drawn.trainval, *drawn.test_seen, *drawn.test_unseen]) == list(range(len(DATA.labels)))
    assert set(drawn.unseen) != set(redrawn(DATA, number + 1).unseen)


def test_the_standard_validation_classes_are_used_without_their_test_rows(tmp_path):
    files = toys.xlsa_files(DATA)
    files["att_splits.mat"]["val_loc"] = np.flatnonzero(DATA.labels < 5)[:, None] + 1  # as the field's files have it
    [fold] = class_folds(load_data(toys.write(tmp_path, files)), 1, STANDARD)
    assert fold.unseen.tolist() == [0, 1, 2, 3, 4] and sorted([*fold.train, *fold.held_out]) == DATA.trainval.tolist()
    with pytest.raises(InputError, match="no standard validation classes"):
        class_folds(DATA, 1, STANDARD)


def test_features_that_were_tuned_on_the_seen_classes_cannot_be_redrawn():
    with pytest.raises(InputError, match="fine-tuned"):
        redrawn(replace(DATA, fine_tuned=True), 1)


@pytest.mark.slow
def test_class_splits_are_pooled_into_one_row_and_the_objective_is_part_of_the_protocol(make_sweep):
    sweep = make_sweep(methods=["closed_form", "eszsl"], set={}, trials=2, seeds=1, class_splits=3, objective="t1")
    sweep.run_here()
    results, table = (pd.read_csv(sweep.out / name) for name in ("results.csv", "table.csv"))
    assert results.dataset.nunique() == 3 and len(table) == 2
    shown = {row.Method: float(row.T1.split()[0]) for row in table.itertuples()}
    assert shown == pytest.approx(results.groupby("method").t1.mean().to_dict(), abs=0.06)
    assert "objective" in sweep.run_here("--objective=h", status=2)


def test_draws_of_an_earlier_revision_are_not_pooled_and_draws_may_differ_in_their_classes():
    def draw(h, classes, of=CELL):
        winner, result = confirmed(50, h, of)
        return CellProgress(of, [winner, replace(result, by_class={"seen": [h] * classes, "unseen": [h]})])

    mixed = Pooled("toy", {1: draw(60, 3, REVISED), 2: draw(70, 4, REVISED), 3: draw(10, 3)})
    assert [run.scores["h"] for run in mixed.results] == [60, 70]
    assert difference(by_seed(mixed), by_seed(Pooled("toy", {1: draw(50, 3), 2: draw(50, 4)}))).mean == pytest.approx(
        15
    )


@pytest.mark.slow
def test_other_validation_classes_are_another_problem(make_sweep):
    sweep = make_sweep(methods=["closed_form"], set={}, trials=1, seeds=1, validation="standard")
    for classes, status in ((5, 0), (6, 2)):
        files = toys.xlsa_files(DATA)
        files["att_splits.mat"]["val_loc"] = np.flatnonzero(DATA.labels < classes)[:, None] + 1
        toys.write(sweep.folder / "toy", files)
        assert "validation classes" in sweep.run_here(status=status)
