"""The docs' examples. The tutorial runs whole, and every other command and study is parsed."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from tests.sweep.harness import end, free_port, wait_for
from zerodiff_core.limits import LIMITS
from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.schema import leaves
from zerodiff_core.stages import pipeline
from zerodiff_sweep import cli
from zerodiff_sweep.cli.arguments import spec_keys
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.spec import load_spec

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "dashboards" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_of(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [words for line in lines if (words := shlex.split(line.removeprefix("./run "), comments=True))]


@pytest.mark.slow
def test_the_tutorial_gives_the_same_answers_by_command_in_python_and_through_mlflows_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pipeline, "iterations", lambda *_: 40)  # a third of the time
    make, *ours, serve = commands_of(tutorial := ROOT / "docs" / "tutorial.md")
    runpy.run_path(ROOT / make[1])
    assert [cli.main(words[1:]) for words in ours] == [0] * 5
    path, port = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", free_port()
    server = subprocess.Popen(
        [*serve[:-1], str(port)], env=os.environ | {"PATH": path, "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false"}
    )
    try:
        answers, more, new = map(pd.read_csv, ("answers.csv", "more_answers.csv", "new.csv"))
        assert (answers["prediction"] == new["id"].str[:9]).mean() > 0.6
        assert more["prediction"].tail(2).tolist() == ["number 97"] * 2
        scope = {}
        for code in blocks(tutorial, "python") + blocks(ROOT / "docs" / "models.md", "python"):
            exec(code, scope)
        assert ((scope["names"] == answers["prediction"]) | (scope["names"] == "number 97")).all()
        body = json.dumps({"dataframe_split": new.to_dict("split", index=False), "params": {"top": 3}}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )

        def up():
            assert server.poll() is None
            with suppress(OSError):
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/ping")

        wait_for(up)
        served = pd.DataFrame(json.load(urllib.request.urlopen(request))["predictions"])
        pd.testing.assert_frame_equal(served, answers, atol=1e-5)
    finally:
        end(server)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_studies_and_links_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    for words in commands_of(page):
        if script := re.fullmatch(r"python sweeps/(\w+)\.py", " ".join(words[:2])):
            words = ["zerodiff", "sweep", script[1], *words[2:]]
        if words[0] == "zerodiff" and (args := cli._parser().parse_args(words[1:])).command is cli.sweep.sweep:
            assert "configs/" in args.study or load_spec(args.study, spec_keys(args)).rows
    (tmp_path / "cvae.py").write_bytes((ROOT / "examples" / "cvae.py").read_bytes())
    for study in (text for text in blocks(page, "yaml") if "methods:" in text):
        (tmp_path / "study.yaml").write_text(study, encoding="utf-8")
        assert load_spec(str(tmp_path / "study.yaml"), {}).rows
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_limit_is_stated():
    text = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [what for what, limit in LIMITS.items() if f"| {what.capitalize()} | {limit:,} |" not in text] == []


def test_the_page_of_settings_is_current_and_names_every_setting():
    text = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert runpy.run_path(ROOT / "docs" / "make_settings.py")["page"]() == text
    for schema in (Options, *(find_method(name).schema for name in METHODS)):
        assert [name for name, field in leaves(schema).items() if field.metadata["doc"] not in text] == []
