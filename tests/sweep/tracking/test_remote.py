"""A sweep on images, with an MLflow server and S3: what its links lead to, and the models at their ends."""

import html
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest
from mlflow.artifacts import download_artifacts

from tests import toys
from tests.sweep.harness import end, free_port, wait_for
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_sweep.cli import main


@pytest.fixture
def server(aws, tmp_path, monkeypatch):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command += ["--artifacts-destination=s3://lab/mlflow"]
    process = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")

    def healthy():
        assert process.poll() is None
        with suppress(OSError):
            return urllib.request.urlopen(f"{uri}/health")

    try:
        wait_for(healthy)
        yield uri
    finally:
        end(process)


@pytest.mark.slow
def test_the_links_lead_to_the_servers_runs_and_each_copy_of_the_model_reads_images(server, make_sweep, tmp_path):
    photos, data = tmp_path / "photos", tmp_path / "data"
    assert main(["data", "import", f"--images={photos}", f"--classes={toys.images(photos)}", f"--out={data}"]) == 0
    encoder = {"extractor.backbone": toys.backbone(tmp_path / "net"), "extractor.size": 16}
    sweep = make_sweep(data=[str(data)], methods=["closed_form"], set=encoder, trials=1, seeds=1, folds=1)
    sweep.env["MLFLOW_TRACKING_URI"] = server
    assert f"{server}/#/experiments/1/runs" in sweep.run_here("--artifacts", "s3://lab/sweeps")

    client, [row] = sweep.mlflow(), sweep.rows("results.csv")
    page = html.unescape((sweep.out / "report.html").read_text())
    linked = set(re.findall(rf'href="{server}/#/experiments/1/runs/(\w+)', page))
    assert row["run_id"] in linked and {client.get_run(each).info.experiment_id for each in linked} == {"1"}

    [logged] = client.search_logged_models(["1"])
    assert row["model"].startswith("s3://lab/sweeps/") and logged.source_run_id == row["run_id"]
    unseen = sorted(str(path) for colour in range(4) for path in photos.glob(f"test/colour {colour}/*"))
    for uri in (row["model"], logged.artifact_location):
        answers = ZeroShotClassifier.load(download_artifacts(uri, tracking_uri=server)).predict(unseen)
        right = [f"/{answer}/" in path for answer, path in zip(answers, unseen, strict=True)]
        assert 100 * sum(right) / len(right) == pytest.approx(float(row["u"])) and any(right)
