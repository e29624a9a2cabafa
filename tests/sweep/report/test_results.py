"""The table's marks, verdicts and notes, from made-up runs."""

from dataclasses import replace

import numpy as np
import pytest

from tests import toys
from tests.sweep.scheduling.test_planner import cell
from zerodiff_sweep.report.intervals import interval
from zerodiff_sweep.report.results import SHOWN, results_table
from zerodiff_sweep.report.search_limits import limit_notes
from zerodiff_sweep.report.verdicts import comparisons, findings
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run

MANIFEST = Manifest("title", {"outer_split": 0, "folds": 2}, {"toy": {"fine_tuned": False}}, [], 1)
MIDDLING = {"dfg.lr": 0.005, "dfg.semantics.flatten": 0.2, "space.shrinkage": 0.6}


def progress(method, accuracies, ratio=1.0, params=None, checkpoint=1, ran=1, confirmed=(0, 1, 2), **changes):
    choice = {"val_h": 1, "checkpoint": checkpoint, "curve": [1, 1], "cheap": {"classifier.smoothing": 0}}
    runs = [Run("", n, None, MIDDLING | (params or {}), "complete", fold_means=[1], choice=choice) for n in range(ran)]
    scores, by_class = dict.fromkeys(SHOWN, np.mean(accuracies)), dict.fromkeys(("seen", "unseen"), accuracies)
    runs += [Run("", 0, seed, {}, "complete", scores=scores, by_class=by_class) for seed in confirmed]
    return CellProgress(replace(cell(ratio), method=method, **changes), runs)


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
    assert "feature spaces: they differ in space.shrinkage." in results_table(MANIFEST, cells).markdown()


SCORING = {"zerodiff_core.evaluation.metrics": "1"}


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"ran": 6, "trials": 6}, "trials (4 for low, near; 6 for top)"),
        ({"ran": 6}, "trials (4 for low, near; 6 for top)"),  # its budget was lowered later
        ({"ran": 3}, "trials (4 for low, near; 3 for top)"),  # time ran out
        ({"confirmed": range(4)}, "seeds (3 for low, near; 4 for top)"),
        ({"confirmed": (0, 1, 3)}, "seeds (3 for low, near; only [0, 1, 3] for top)"),
        ({"precision": "bfloat16"}, "precision (float32 for low, near; bfloat16 for top)"),
        ({"code": {}}, "the code that split the rows and scored them"),
        ({"code": dict.fromkeys(SCORING, "2")}, "the code that split the rows and scored them"),
    ],
)
def test_unequal_terms_give_no_verdict_and_say_why(other, reason):
    usual = {"ran": 4, "code": SCORING}
    cells = [progress("low", [40, 40], **usual), progress("near", [41, 41], **usual)]
    cells.append(progress("top", [70, 70], **usual | other))
    table = results_table(MANIFEST, cells)
    assert not table.ranks and [row[-1] for row in table.rows] == ["unequal terms", "unequal terms", ""]
    assert any(note.endswith(f"they differ in {reason}.") for note in table.notes)
    assert findings(MANIFEST, cells) == [("toy (att) 100%:", f"No verdict: the methods differ in {reason}.")]
    for row in comparisons(MANIFEST, cells):
        judged = "top" not in (row["method"], row["against"])
        assert (row["clear"], "mean" in row, not row["unequal"]) == (judged, judged, judged)


def test_a_method_with_nothing_to_search_is_on_equal_terms_with_any_budget():
    fixed = replace(toys.recipe(), space={})
    cells = [progress("fixed", [40, 40], recipe=fixed, code=SCORING | {"mine.py": "1"})]
    cells.append(progress("searched", [70, 70], ran=4, code=SCORING | {"mine.py": "2"}))
    assert findings(MANIFEST, cells)[0][1].endswith("Clearly below searched: fixed (-30.0).")


def test_rows_of_one_method_that_are_of_different_revisions_are_pointed_out():
    cells = [progress("mine", [40, 40]), progress("mine", [30, 30], 0.5, revision="r2")]
    assert (
        "On toy, mine ran with other settings, code or hardware at 100% than at 50%."
        in results_table(MANIFEST, cells).notes
    )


def test_each_sentence_names_both_sides_and_a_tie_is_a_tie():
    cells = [
        progress("a", [60, 60]),
        progress("b", [60, 60]),
        progress("low", [40, 40]),
        progress("none", [1], confirmed=()),
    ]
    assert findings(MANIFEST, cells)[0][1] == (
        "a and b tie for the highest H, 60.0. Clearly below a: low (-20.0). No clear difference from a: b. "
        "Not judged, with no score: none."
    )
    varied = [
        progress(f"{family}, {kind}", [h, h], family=family, varied={"kind": kind})
        for family, kind, h in [("base", "x", 60), ("base", "y", 40), ("mine", "y", 50)]
    ]
    rough = replace(MANIFEST, against="base", data={"toy": {"fine_tuned": False, "held_out": {"seen": 9, "unseen": 2}}})
    assert findings(rough, varied)[0][1].endswith(
        "Clearly above base, y: mine, y (+10.0). The scores are rough estimates, from 2 held-out classes."
    )
    few = [progress(name, [h, h], confirmed=[0]) for name, h in (("a", 60), ("b", 50))]
    assert findings(MANIFEST, few)[0][1].endswith("Too few seeds to judge against a: b.")


def test_the_main_table_is_a_papers_and_its_caption_names_the_set_up():
    table = results_table(MANIFEST, [progress("a", [60, 60], preset="fast"), progress("b", [50, 50])]).main
    assert table.header[3:] == ["T1", "U", "S", "H", "H against the best"] and table.ranks[0, 6] == 1
    wanted = "Preset: fast.", "Encoder: none", "Feature space: whiten.", "Classifier: cosine.", "Budget: "
    assert all(words in table.latex() for words in wanted) and interval([-0.01]) == "0.0"


def test_a_cell_with_trials_left_has_not_failed():
    failed = [Run("", 0, None, {}, "failed", ended=1, cause="boom")]
    rows = [results_table(MANIFEST, [CellProgress(cell(trials=n), failed)]).rows[0][3] for n in (1, 2)]
    assert rows == ["failed", "pending"]


def test_a_lowered_budget_counts_all_that_ran():
    assert progress("mine", [1], ran=6, trials=2, seeds=1).counts == ("6/6", "3/3")
    assert progress("mine", [1], ran=2, trials=6, seeds=5).counts == ("2/6", "3/5")


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({}, None),
        ({"params": {"dfg.semantics.flatten": 0}}, None),
        ({"checkpoint": 2}, "its best checkpoint was the last (toy 100%)"),
        ({"params": {"dfg.lr": 0.0099}}, "dfg.lr is at the top"),
        ({"params": {"space.shrinkage": 0.3}}, "space.shrinkage is at the bottom"),
    ],
)
def test_a_winner_at_a_limit_is_pointed_out(options, sign):
    assert [sign in line for line in limit_notes([progress("mine", [1], **options)])] == [True] * bool(sign)
