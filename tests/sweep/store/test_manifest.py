"""Which cells a command replaces, and what it says of them."""

import json
from dataclasses import replace

import pytest

from tests import toys
from tests.sweep.scheduling.test_planner import cell
from zerodiff_sweep.store.manifest import USUAL_PROTOCOL, Manifest

CODE = {"core.trainer": "1", "core.layers": "1", "the backbone resnet": "1"}
DATA = {name: {"hashes": {}, "fine_tuned": False} for name in ("toy", "other")}
FIRST = replace(cell(), code=CODE)


def manifest(*cells, **protocol):
    return Manifest("title", {"folds": 2, "outer_split": 0} | USUAL_PROTOCOL | protocol, DATA, list(cells), 1)


@pytest.mark.parametrize("elsewhere", [{"dataset": "other"}, {"ratio": 0.5}, {"method": "mine"}])
def test_a_command_leaves_the_cells_that_it_does_not_name(elsewhere):
    added = replace(FIRST, revision="r2", precision="bfloat16", **elsewhere)
    assert manifest(FIRST).extended(manifest(added)).cells == [FIRST, added]
    assert manifest(FIRST).revisions(manifest(added)) == []


def test_a_new_label_replaces_a_varied_row_only_where_it_is_asked_for():
    old = [replace(FIRST, method="lr 1", family="zerodiff", varied={"lr": 1}, ratio=ratio) for ratio in (1.0, 0.5)]
    new = replace(old[0], method="rate 1", varied={"rate": 1})
    assert [each for each in manifest(*old).extended(manifest(new)).cells if each.current] == [old[1], new]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({}, {"recipe": toys.recipe({"dfg.batch": 16})}, "dfg.batch was 32, and is now 16"),
        ({}, {"code": CODE | {"core.trainer": "2", "helper": "1"}}, "the code of core.trainer, helper"),
        ({}, {"code": CODE | {"the backbone resnet": "2"}}, "the weights of the backbone resnet"),
        ({"code": {}}, {}, "it was made by an earlier zerodiff, which did not record its code"),
    ],
)
def test_a_revision_says_which_cells_run_again_and_why(before, after, reason):
    stored = manifest(*(replace(FIRST, ratio=ratio, **before) for ratio in (1.0, 0.5, 0.1)), version=2)
    asked = manifest(*(replace(FIRST, ratio=ratio, revision="r2", **after) for ratio in (1.0, 0.1)))
    [line] = stored.revisions(asked)
    assert line.startswith(f"zerodiff changed ({reason}). It runs again on toy 100%, toy 10%, and")
    [line] = stored.extended(asked).revisions(stored)
    assert "returns to an earlier revision on toy 100%, toy 10%" in line


def test_code_that_cells_share_is_stored_once():
    whole = manifest(FIRST, replace(FIRST, ratio=0.5), replace(FIRST, method="old", code={}))
    text = json.dumps(whole.as_stored())
    assert text.count("core.trainer") == 1 and Manifest.parse(json.loads(text)) == whole
