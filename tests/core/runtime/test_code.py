"""A result belongs to the code that made it. Each edit is made in a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zerodiff_core
from tests import toys
from zerodiff_core.runtime import code

PROGRAM = """
import json, sys, tempfile
from pathlib import Path
from tests import toys
from zerodiff_core.evaluation.provenance import dependencies

found = {}
for method in ("zerodiff", "vaegan", "mine.py"):
    recipe = toys.recipe_of(method, {f"{stage}.length": 4 for stage in ("drg", "dfg", "model")})
    runtime = toys.runtime(Path("cache"))
    state = toys.trial(toys.dataset(), recipe, runtime, folds=1)[1].predictor.state
    computed = sorted(stage for stage, cost in runtime.costs.items() if cost.computed)
    total = state["classifier.v.weight"].sum().item()
    found[method] = {"code": dependencies(recipe), "computed": computed, "sum": total}
print(json.dumps(found))
"""


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(Path(zerodiff_core.__file__).parent, folder / "zerodiff_core")
        (folder / "helper.py").write_text("GAIN = 1\n")
        plug_in = Path(toys.EXAMPLE).read_text().replace("import torch\n", "import torch\nimport helper\n")
        (folder / "mine.py").write_text(plug_in.replace("self.settings.beta", "helper.GAIN"))
        self.last = self.run()

    def run(self):
        path = os.pathsep.join([str(self.folder), str(Path(toys.__file__).parents[1])])
        env = os.environ | {"PYTHONPATH": path}
        return json.loads(subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], cwd=self.folder, env=env))

    def edit(self, *edits):
        """For each affected method: the modules that changed, the stages that ran, and whether its model changed."""
        for file, old, new in edits:
            text = (self.folder / file).read_text()
            assert old in text
            (self.folder / file).write_text(text.replace(old, new))
        before, self.last = self.last, self.run()
        found = {}
        for method, now in self.last.items():
            changed = [name.rpartition(".")[2] for name, _ in now["code"].items() - before[method]["code"].items()]
            if changed or now["computed"]:
                found[method] = sorted(changed), now["computed"], now["sum"] != before[method]["sum"]
        return found


@pytest.mark.slow
def test_an_edit_reruns_what_it_can_change_and_nothing_else(tmp_path):
    checkout, zerodiff = Checkout(tmp_path), "zerodiff_core/methods/zerodiff/__init__.py"
    harmless = [
        (zerodiff, "class Drg(DiffusionGan):", 'class Drg(DiffusionGan):  # a comment\n    """And a docstring."""'),
        ("mine.py", "import helper", "import helper  # a comment"),
        ("zerodiff_core/__init__.py", '__version__ = "', '__version__ = "9'),
        ("zerodiff_core/methods/baselines/sdvae.py", "verdict[:, 0]", "verdict[:, 1]"),
        ("zerodiff_core/nets/layers.py", "def place(", "def unheard_of(): ...\n\n\ndef place("),
        ("zerodiff_core/data/tables/sheet.py", "LOOK = 60", "LOOK = 61"),
    ]
    assert checkout.edit(*harmless) == {}

    term = '        terms = super().generator_terms(batch) | {"new": batch.fake.square().sum()}\n'
    assert checkout.edit(
        (zerodiff, "        terms = super().generator_terms(batch)\n", term), ("helper.py", "1", "9")
    ) == {
        "zerodiff": (["zerodiff"], ["dfg"], True),
        "mine.py": (["helper"], ["model"], True),
    }

    found = checkout.edit(("zerodiff_core/stages/classifier.py", "NEIGHBOURS = 3", "NEIGHBOURS = 1"))
    assert [each[:2] for each in found.values()] == [(["classifier"], [])] * 3

    found = checkout.edit(
        ("zerodiff_core/stages/feature_space.py", "def _mixed(axes: Tensor)", "def _mixed(axes, _=0)")
    )
    assert [each[1] for each in found.values()] == [
        ["dfg", "drg", "familiarity", "head", "space"],
        ["model"],
        ["model"],
    ]


def test_a_plug_in_counts_by_its_packages_their_relative_imports_and_its_libraries(tmp_path, monkeypatch):
    (package := tmp_path / "own_tools").mkdir()
    (package / "__init__.py").write_text("from . import near\n")
    (package / "near.py").write_text("def f():\n    from .far import g\n    import yaml, json\n")
    (package / "far.py").write_text("g = 1\n")
    (package / "unused.py").write_text("h = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    import own_tools

    assert list(code.code_of(own_tools.near.f)) == ["own_tools", "own_tools.far", "own_tools.near", "yaml"]
