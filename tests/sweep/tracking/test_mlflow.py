"""MLflow shows what counts now, and keeps what users add."""

import math
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts

from tests.sweep.store.made_up import REVISED, confirmed, drive, report, seed, trial
from zerodiff_sweep.cli import main
from zerodiff_sweep.tracking.description import LONGEST, with_table
from zerodiff_sweep.tracking.run_index import embedded_uri

NOTE = "mlflow.note.content"


def ranking(folder, metric):
    """The names of the runs that have the metric, as MLflow sorts them."""
    runs = MlflowClient(embedded_uri(folder)).search_runs(["1"], order_by=[f"metrics.`{metric}` DESC"])
    scored = [not math.isnan(run.data.metrics.get(metric, math.nan)) for run in runs]
    assert scored == sorted(scored, reverse=True)
    names = [run.info.run_name for run in runs[: sum(scored)]]
    return [" ".join(re.sub(r"(val )?H [\d.]+|100% zerodiff toy", "", each).split()) for each in names]


def find(client, run, experiment="1"):
    [found] = client.search_runs([experiment], f"tags.run = '{run.id}'")
    return found


@pytest.mark.slow
def test_sorting_puts_the_winner_first_and_what_no_longer_counts_says_so(tmp_path):
    first, result = confirmed(50, 90)
    drive(tmp_path, first, result, trial(1, 99, "pruned"))
    report(tmp_path)
    assert ranking(tmp_path, "val_h") == ["trial 0 (winner)"]
    assert ranking(tmp_path, "uncounted/val_h") == ["trial 1 (pruned)"]

    drive(tmp_path, trial(2, 60), trial(3, 60), seed(trial(2, 60), 40))
    report(tmp_path)
    later = ["trial 2 (winner)", "trial 3", "trial 0"]
    assert ranking(tmp_path, "val_h") == later
    assert sorted(ranking(tmp_path, "h")) == ["", "seed 0"]
    assert ranking(tmp_path, "uncounted/h") == ["seed 0 (former winner)"]

    drive(tmp_path, *confirmed(10, 5, REVISED), of=REVISED)
    report(tmp_path)
    assert ranking(tmp_path, "val_h") == ["trial 0 (winner)"]
    assert sorted(ranking(tmp_path, "h")) == ["", "seed 0"] and "(superseded)" in ranking(tmp_path, "uncounted/h")
    assert find(MlflowClient(embedded_uri(tmp_path)), result).data.tags["standing"] == "superseded"

    drive(tmp_path)
    report(tmp_path)
    assert ranking(tmp_path, "val_h") == later


@pytest.mark.slow
def test_a_store_of_an_earlier_release_is_corrected_and_keeps_its_note(tmp_path):
    pruned, (winner, result) = trial(1, 99, "pruned"), confirmed(50, 40)
    drive(tmp_path, winner, result, pruned)
    report(tmp_path)
    client = MlflowClient(embedded_uri(tmp_path))
    for run in (pruned, result):
        client.log_metric(find(client, run).info.run_id, "val_h", run.val_h)
    client.set_experiment_tag("1", NOTE, client.get_experiment("1").tags[NOTE] + "\nMine.")
    for name, statements in {
        "tracking.db": "DROP TABLE standings; UPDATE runs SET state = '' WHERE run = 'report'",
        "mlflow.db": "DELETE FROM tags WHERE key LIKE '%.table'; DELETE FROM experiment_tags WHERE key LIKE '%.table'",
    }.items():
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.executescript(statements)
    assert ranking(tmp_path, "val_h")[0] == "trial 1 (pruned)"
    report(tmp_path)
    assert ranking(tmp_path, "val_h") == ["trial 0 (winner)"]
    description = client.get_experiment("1").tags[NOTE]
    assert description.startswith("Mine.\n\n# title") and description.count("# title") == 1


@pytest.mark.slow
@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_models_and_what_users_added_follow_the_folder(tmp_path, relocate):
    old, new, (winner, result) = tmp_path / "old", tmp_path / "new é", confirmed(50, 40)
    failed = trial(2, 0, "failed")
    drive(old, winner, result, failed)
    report(old)
    client = MlflowClient(embedded_uri(old))
    run, [summary] = find(client, result).info, client.search_runs(["1"], "tags.phase = 'report'")
    client.create_registered_model("best")
    client.create_model_version("best", f"{run.artifact_uri}/model", run.run_id)
    client.set_experiment_tag("1", NOTE, f"Above.\n{client.get_experiment('1').tags[NOTE]}\nBelow.")
    client.update_run(run.run_id, name="My favourite")
    for each in (run, summary.info):
        client.set_tag(each.run_id, NOTE, "Look here.")

    relocate(old, new)
    report(new)
    client = MlflowClient(embedded_uri(new))
    for uri in (find(client, result).data.tags["model_uri"], client.get_model_version_download_uri("best", "1")):
        assert uri.startswith(new.as_uri()) and Path(download_artifacts(uri), "MLmodel").read_text() == "40"

    drive(new, trial(1, 60), seed(trial(1, 60), 33))
    report(new)
    description, run = client.get_experiment("1").tags[NOTE], find(client, result)
    assert description.split()[:2] == ["Above.", "Below."] and "33.0" in description and "40.0" not in description
    assert (run.info.run_name, run.data.tags[NOTE]) == ("My favourite", "Look here.")
    assert client.get_run(summary.info.run_id).data.tags[NOTE].startswith("Look here.\n\n# title")
    assert [each.path for each in client.list_artifacts(find(client, failed).info.run_id)] == ["log.txt"]


@pytest.mark.slow
def test_on_a_shared_server_a_copy_has_its_own_experiment_and_a_moved_folder_keeps_its_own(tmp_path, monkeypatch):
    winner, result = confirmed(50, 40)
    drive(tmp_path / "out", winner, result)
    drive(tmp_path / "server")
    report(tmp_path / "server")  # the quickest way to an empty store
    monkeypatch.setenv("MLFLOW_TRACKING_URI", embedded_uri(tmp_path / "server"))
    client = MlflowClient(embedded_uri(tmp_path / "server"))
    report(tmp_path / "out")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    report(moved)
    report(copy)
    drive(copy, *confirmed(10, 5, REVISED), of=REVISED)
    report(copy)
    assert len(client.search_experiments()) == 4
    for experiment, folder, standing in (("2", moved, "result"), ("3", copy, "superseded")):
        tags = find(client, result, experiment).data.tags
        assert tags["standing"] == standing and tags["model_uri"].startswith(folder.as_uri())


@pytest.mark.slow
def test_the_first_view_has_scores_settings_data_and_models_and_report_brings_back_what_was_deleted(tmp_path, capsys):
    winner, result = confirmed(50, 40)
    drive(tmp_path, winner, result)
    report(tmp_path)
    client = MlflowClient(embedded_uri(tmp_path))
    [cell], run = client.search_runs(["1"], "tags.phase = 'cell'"), find(client, result).info
    assert (cell.info.run_name, run.run_name) == ("H 40.0 100% zerodiff toy", "seed 0 H 40.0 100% zerodiff toy")
    assert cell.data.tags["winner.dfg.lr"] == str(winner.params["dfg.lr"]) and cell.data.tags["model_uri"].endswith(
        "model"
    )
    assert cell.inputs.dataset_inputs[0].dataset.name == "toy"

    client.delete_run(run.run_id)
    shutil.rmtree(tmp_path / "mlflow-artifacts")
    report(tmp_path)
    assert "1 deleted run(s), and the files of 1 run(s)" in capsys.readouterr().out
    [model] = client.search_logged_models(["1"])
    assert model.source_run_id == find(client, result).info.run_id and client.list_artifacts(run.run_id)
    assert Path(download_artifacts(model.artifact_location), "MLmodel").read_text() == "40"
    assert main(["ui", str(tmp_path), "--port=99999"]) == 2


def test_a_description_gives_way_to_notes_wherever_they_are():
    old, new = "# T\n\n| a |\n| b |\n", "# T\n\n" + "| c |\n" * 2000
    description, shown = with_table("# T\n\n| a |\nWithin.\n| b |\n", old, new)
    assert description == f"Within.\n\n{shown}" and len(description) <= LONGEST and "whole table" in shown
    assert with_table(description, shown, old)[0] == f"Within.\n\n{old}"
    assert with_table("x" * LONGEST, "", new) == ("x" * LONGEST, "")
