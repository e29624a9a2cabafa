"""A sweep on real Ray, Optuna and MLflow, and what later commands do with its folder."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit

import mlflow.pyfunc
import numpy as np
import pandas as pd
import psutil
import pytest

from tests import toys
from tests.sweep.browser import Browser, needs_browser
from tests.sweep.harness import ZERODIFF, Sweep, end, free_port, main_without_ray, wait_for
from zerodiff_core.predictor import Predictor
from zerodiff_sweep.cli import main
from zerodiff_sweep.store.run import Run

pytestmark = pytest.mark.slow
ODD_NAME = "=<b>a_b & 50%"


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    sweep = Sweep(tmp_path_factory.mktemp("sweep") / "mes données 100%25?", ratios=[1, 0.3], workers=2)
    sweep.run()
    return sweep


@pytest.fixture
def moved(done, make_sweep):
    """A copy of the finished sweep, to go on with."""
    sweep = make_sweep(ratios=[1, 0.3])
    shutil.copytree(done.out, sweep.out)
    return sweep


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_meets_its_budget_and_ends_with_the_table_and_the_way_to_mlflow(done):
    done.assert_done(trials=4, seeds=2, cells=2)
    h = np.mean([float(row["h"]) for row in done.rows("results.csv") if row["ratio"] == "0.3"])
    assert h > 35
    for text in (done.log, *((done.out / name).read_text() for name in ("table.md", "report.html"))):
        assert re.search(rf"toy \(att\).*30%.*zerodiff.*{h:.1f} ±", text)
    assert re.search(r"\d+/12 runs, about .* left", done.log)
    assert "zerodiff ui " in done.log


def test_the_first_trial_runs_the_presets_defaults(done):
    first = next(row for row in done.rows("trials.csv") if row["trial"] == "0")
    assert {name: json.loads(first["settings"])[name] for name in toys.recipe().space}.items() <= (
        toys.recipe().settings.items()
    )


def test_a_run_in_mlflow_has_its_cell_settings_curves_scores_and_figure(done):
    client, row, trial = done.mlflow(), done.rows("results.csv")[0], done.rows("trials.csv")[0]
    run = client.get_run(row["run_id"])
    cell = {"dataset": "toy", "ratio": "1.0", "method": "zerodiff", "seed": "0", "precision": "float32"}
    assert cell.items() <= run.data.tags.items()
    assert run.data.params.keys() == toys.recipe().settings.keys() | {"checkpoint", "penalty"}
    assert all(run.data.metrics[name] == float(row[name]) for name in ("t1", "u", "s", "h", "ausuc", "oracle_h"))
    steps = [point.step for point in client.get_metric_history(row["run_id"], "dfg/mutual")]
    assert steps == [*range(4, 20 * int(row["checkpoint"]) + 1, 4)]
    assert [point.step for point in client.get_metric_history(trial["run_id"], "fold1/val_h")] == [20, 40]
    assert {artifact.path for artifact in client.list_artifacts(row["run_id"])} >= {"model", "seen_unseen.png"}
    assert sorted(path.name for path in done.folder.iterdir()) == ["cache", "log", "out", "study.yaml", "toy"]
    assert not list(done.folder.rglob("mlruns"))


def test_the_search_the_table_and_the_linked_model_agree_without_the_cache(done):
    shutil.rmtree(done.folder / "cache" / "stages")
    data, client = toys.dataset(), done.mlflow()
    for row in done.rows("results.csv"):
        trials = [each for each in done.rows("trials.csv") if each["ratio"] == row["ratio"]]
        winner = max((each for each in trials if each["state"] == "complete"), key=lambda each: float(each["val_h"]))
        peak = max(client.get_metric_history(winner["run_id"], "val_h_by_checkpoint"), key=lambda point: point.value)
        [study] = [each for each in done.studies() if f" {float(row['ratio']):.0%}" in each.study_name]
        model = Predictor.load(unquote(urlsplit(client.get_run(row["run_id"]).data.tags["model_uri"]).path))
        assert float(row["val_h"]) == study.best_value == pytest.approx(peak.value, abs=1e-3)
        assert (row["trial"], int(row["checkpoint"]), model.checkpoint) == (winner["trial"], peak.step, peak.step)
        assert model.settings == json.loads(winner["settings"])
        right = np.array(model.predict(data.features)) == np.take(data.class_names, data.labels)
        assert 100 * right[data.test_unseen].mean() == pytest.approx(float(row["u"]))


def test_a_finished_sweep_starts_no_ray_and_rebuilds_all_from_its_record(moved):
    before = moved.records(), (moved.out / "table.md").read_text()
    for path in moved.out.glob("*.*"):
        if path.name not in ("sweep.json", "tracking.db"):
            path.unlink()
    assert "workers on cpu" not in moved.run_here()
    assert (moved.records(), (moved.out / "table.md").read_text()) == before
    moved.assert_done(trials=4, seeds=2, cells=2)


def test_more_trials_seeds_and_ratios_run_only_what_is_missing(moved):
    before = moved.records()
    moved.run_here("--trials", "6", "--seeds", "3", "--ratios", "1,0.5,0.3")
    assert before.items() <= moved.records().items()
    moved.assert_done(trials=6, seeds=3, cells=3)
    assert (
        len({json.loads(row["settings"])["dfg.lr"] for row in moved.rows("trials.csv") if row["ratio"] == "1.0"}) == 6
    )


def test_a_plug_in_gets_a_row_and_editing_it_starts_a_revision_of_that_row_alone(moved, capsys):
    old_rows, before, file = moved.rows("results.csv"), moved.records(), moved.folder / "mine.py"
    file.write_text(Path(toys.EXAMPLE).read_text().replace('"kl":', '"KL(q||p)":'))
    own = {"method": "mine.py", "set": {"model.length": 60, "model.hidden": 32}}
    moved.spec |= {"methods": {"zerodiff": None, ODD_NAME: own}, "ratios": [1]}
    moved.run()
    first = [row for row in moved.rows("results.csv") if row not in old_rows]
    assert [row["method"] for row in first] == [f"'{ODD_NAME}"] * 2 and float(first[0]["h"]) > 35
    assert "&lt;b&gt;a_b &amp; 50%" in (moved.out / "report.html").read_text()
    assert "model/KL_q__p_" in moved.mlflow().get_run(first[0]["run_id"]).data.metrics
    assert [row["against"] for row in moved.rows("comparisons.csv")] == [f"'{ODD_NAME}", "zerodiff"]

    file.write_text(file.read_text().replace("LeakyReLU(0.2)", "ReLU()"))
    assert f"{ODD_NAME} changed (the hash of its file" in moved.run_here()
    second = [row for row in moved.rows("results.csv") if row not in old_rows]
    assert moved.rows("superseded/results.csv") == first and len(moved.rows("results.csv")) == len(old_rows) + 2
    weights = [Predictor.load(moved.out / rows[0]["model"]).state["model.decoder.0.weight"] for rows in (first, second)]
    assert not weights[0].equal(weights[1]) and before.items() <= moved.records().items()

    assert main(moved.arguments("--dry-run", "--set", "dfg.batch=16")) == 0
    assert "zerodiff changed (dfg.batch was 32, and is now 16)" in capsys.readouterr().out


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_changed_data_or_protocol_is_refused_and_nothing_is_touched(moved, capsys, dry):
    before = contents(moved.out)
    toys.write(moved.folder / "toy", toys.xlsa_files(toys.dataset(noise=0.5)))
    assert main(moved.arguments("--folds", "3", *dry)) == 2
    message = capsys.readouterr().err
    assert "folds was 2, and is now 3" in message and "toy changed: the hash of its features" in message
    assert "another --out" in message and contents(moved.out) == before


def test_a_dry_run_shows_what_is_done_and_writes_nothing(moved, capsys):
    before = contents(moved.folder / "out")
    assert main(moved.arguments("--dry-run", "--trials", "9", "--ratios", "1,0.5")) == 0
    printed = capsys.readouterr().out
    assert re.search(r"100% +zerodiff +4/9 +2/2 +5 ", printed) and re.search(r"50% +zerodiff +0/9 +0/2 +11 ", printed)
    assert re.search(r"16 runs to do: about \d+ (s|min)", printed)
    assert contents(moved.out) == before and not (moved.folder / "cache").exists()


def test_mlflow_follows_a_run_that_is_run_again_and_a_report_that_was_deleted_there(moved):
    client = moved.mlflow()
    client.delete_run(client.search_runs(["1"], "tags.phase = 'report'")[0].info.run_id)
    loser = next(
        name for name, run in moved.records("pruned", "complete").items() if run["seed"] is None and run["trial"] == 3
    )
    (moved.out / loser).unlink()
    with mock.patch(
        "zerodiff_sweep.scheduling.planner.suggest",
        lambda progress, number, *_: Run(progress.cell.id, number, None, progress.winner.params | {"dfg.lr": 0.0031}),
    ):
        assert "MLflow lacks" not in moved.run_here()
    moved.assert_done(trials=4, seeds=2, cells=2)
    assert len(client.search_runs(["1"], "tags.phase = 'report'")) == 1


def test_status_and_report(moved, capsys):
    table = (moved.out / "table.tex").read_text()
    (moved.out / "table.tex").unlink()
    assert main(["status", str(moved.out)]) == main(["report", str(moved.out)]) == 0
    best = max(float(row["val_h"]) for row in moved.rows("results.csv") if row["ratio"] == "0.3")
    printed = capsys.readouterr().out
    assert re.search(rf"30% +zerodiff +4/4 .* {best:.1f} +2/2", printed) and "Finished." in printed
    assert (moved.out / "table.tex").read_text() == table


def test_mlflow_nests_runs_by_cell_and_holds_the_table_the_report_and_the_model(done):
    client, row = done.mlflow(), done.rows("results.csv")[0]
    parent = client.get_run(client.get_run(row["run_id"]).data.tags["mlflow.parentRunId"])
    scores = [float(each["h"]) for each in done.rows("results.csv") if each["ratio"] == "1.0"]
    assert parent.info.run_name == f"H {np.mean(scores):.1f} 100% zerodiff toy"
    assert [each.path for each in client.list_artifacts(parent.info.run_id)] == ["search_and_classes.svg"]
    table = (done.out / "table.md").read_text().partition("\n\n")[2]
    assert client.get_experiment("1").tags["mlflow.note.content"].replace("\u2003", "").endswith(table)
    [report] = client.search_runs(["1"], "tags.phase = 'report'")
    assert {"report.html", "table.tex", "figures"} <= {each.path for each in client.list_artifacts(report.info.run_id)}
    logged, data = mlflow.pyfunc.load_model(client.download_artifacts(row["run_id"], "model")), toys.dataset()
    own = Predictor.load(done.out / row["model"]).predict(data.features)
    assert logged.predict(data.features)["prediction"].tolist() == own


def test_a_cells_command_reruns_it_as_printed(done, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path), monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    [command] = re.findall(r'"command">zerodiff (sweep .*toy-30-.*)</pre>', (done.out / "report.html").read_text())
    assert main_without_ray(shlex.split(html.unescape(command))) == 0
    again, first = (
        pd.read_csv(folder / "results.csv").query("ratio == 0.3") for folder in (*tmp_path.glob("runs/*"), done.out)
    )
    columns = ["seed", "t1", "u", "s", "h", "val_h", "checkpoint", "penalty"]
    assert again[columns].to_numpy().tolist() == first[columns].to_numpy().tolist()


def test_a_finished_sweep_imports_neither_ray_nor_mlflow_and_draws_nothing(done):
    command = [sys.executable, "-X", "importtime", *ZERODIFF[1:], *done.arguments()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "zerodiff" in result.stdout and "numpy" in imported and not imported & {"ray", "mlflow", "matplotlib"}


@needs_browser
def test_a_browser_follows_the_ui_and_the_report_to_a_run_with_its_curves_and_artifacts(done, tmp_path):
    shutil.copytree(done.out, out := tmp_path / "moved")
    port = free_port()
    server = subprocess.Popen([*ZERODIFF, "ui", out, "--port", str(port)], stdout=subprocess.PIPE, text=True)

    def up():
        assert server.poll() is None
        with suppress(OSError):
            return get(f"health?token={token}")

    def get(path, data=None, **headers):
        return urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data, headers))

    try:
        link = server.stdout.readline().split()[-1]
        token = re.search(r"token=(\w+)", link)[1]
        wait_for(up)
        for path in ("", "health?token=wrong", "get-artifact", "api/2.0/mlflow/experiments/get?experiment_id=1"):
            with pytest.raises(OSError, match="403"):
                get(path)
        with pytest.raises(OSError, match="403"):
            get("api/2.0/mlflow/experiments/delete", b'{"experiment_id": "1"}', **{"Content-Type": "application/json"})
        assert not any(token in " ".join(each.cmdline()) for each in psutil.Process().children(recursive=True))
        assert not any(token.encode() in content for content in contents(out).values())
        assert main(["ui", str(out), "--port", str(port)]) == 2
        with pytest.raises(OSError, match="404"):
            get("ajax-api/3.0/mlflow/assistant/config", Authorization=f"Bearer {token}")
        with Browser(tmp_path) as browser:
            browser.open(link)
            [cell] = done.mlflow().search_runs(["1"], "tags.phase = 'cell' and tags.ratio = '0.3'")
            browser.click(cell.info.run_name, "a")
            browser.wait_for_text("ausuc")
            browser.open((out / "report.html").as_uri())
            browser.click("zerodiff", "a")
            browser.click("Seed 0", "a")
            browser.wait_for_text("seed 0 H ")
            browser.click("Model metrics")
            browser.wait_for_text("(dfg/mutual)")
            browser.click("Artifacts")
            browser.click("seen_unseen.png")
            wait_for(lambda: browser.driver.find_elements("css selector", "img[src^='blob:']"), 60)
    finally:
        end(server)


def test_test_rows_and_discarded_rows_choose_nothing_in_a_search(make_sweep):
    """With TPE and pruning."""
    clean, noisy = (make_sweep(ratios=[0.3], trials=7, seeds=1) for _ in range(2))
    clean.run_here()
    data = toys.dataset()
    kept = json.loads((clean.out / clean.rows("results.csv")[0]["model"]).with_name("kept_rows.json").read_text())
    others = np.setdiff1d(np.arange(len(data.labels)), kept)
    data.features[others] = np.random.default_rng(0).permutation(data.features[others])
    toys.write(noisy.folder / "toy", toys.xlsa_files(data))
    noisy.run_here()
    chosen = [{name: run["choice"] for name, run in sweep.records().items()} for sweep in (clean, noisy)]
    assert chosen[0] == chosen[1]
    assert float(noisy.rows("results.csv")[0]["h"]) < float(clean.rows("results.csv")[0]["h"]) / 2


def test_a_time_budget_cuts_the_search_and_confirms_every_cell(make_sweep):
    sweep = make_sweep(ratios=[1, 0.3], trials=5000, minutes=0.17)
    assert "The time budget ended the search early" in sweep.run_here()
    assert len(sweep.rows("results.csv")) == 4 and sweep.records() == sweep.finished()
