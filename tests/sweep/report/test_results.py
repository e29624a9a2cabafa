"""The table's marks, verdicts and doubts, from made-up runs."""

from dataclasses import replace

import numpy as np
import pytest

from tests import toys
from tests.sweep.scheduling.test_planner import cell
from zerodiff_sweep.report.results import SHOWN, comparisons, doubts, results_table
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run

MANIFEST = Manifest("title", {"outer_split": 0, "folds": 2}, {"toy": {"fine_tuned": False}}, [], 1)
MIDDLING = {"dfg.lr": 0.002, "dfg.semantics.flatten": 0.2, "space.shrinkage": 0.6}


def progress(method, accuracies, ratio=1.0, params=None, checkpoint=1):
    choice = {"val_h": 1, "checkpoint": checkpoint, "curve": [1, 1], "cheap": {"classifier.smoothing": 0}}
    runs = [Run("", 0, None, MIDDLING | (params or {}), "complete", fold_means=[1], choice=choice)]
    scores, by_class = dict.fromkeys(SHOWN, np.mean(accuracies)), dict.fromkeys(("seen", "unseen"), accuracies)
    runs += [Run("", 0, seed, {}, "complete", scores=scores, by_class=by_class) for seed in range(3)]
    return CellProgress(replace(cell(ratio), method=method), runs)


def test_the_best_two_of_each_ratio_are_marked_and_differences_are_judged():
    cells = [
        progress("low", [40, 60]),
        progress("alone", [9, 9], 0.1),
        progress("top", [50, 70]),
        progress("near", [68, 50]),
    ]
    table = results_table(MANIFEST, cells)
    assert [(row[2], row[-1]) for row in table.rows] == [
        ("low", "-10.0 (-10.3 to -10.0)"),
        ("top", ""),
        ("near", "no clear difference"),
        ("alone", ""),
    ]
    assert table.ranks == {(row, column): row for row in (1, 2) for column in (3, 6, 7)}
    assert "| **60.0 ±0.0** |" in table.markdown() and r"\textit{59.0 $\pm$0.0}" in table.latex()
    assert len(list(comparisons(MANIFEST, cells))) == 6 and "equal terms" not in table.markdown()
    cells[0].cell.recipe = toys.recipe({"space.shrinkage": 0.6})
    assert "not on equal terms: they differ in space.shrinkage." in results_table(MANIFEST, cells).markdown()


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({}, None),
        ({"params": {"dfg.semantics.flatten": 0}}, None),
        ({"checkpoint": 2}, "its best checkpoint was the last (toy 100%)"),
        ({"params": {"dfg.lr": 0.0049}}, "dfg.lr is at the top"),
        ({"params": {"space.shrinkage": 0.3}}, "space.shrinkage is at the bottom"),
    ],
)
def test_a_winner_at_a_limit_is_pointed_out(options, sign):
    assert [sign in line for line in doubts([progress("mine", [1], **options)])] == [True] * bool(sign)
