"""The lab set-up for real: `ray up` over SSH onto two hosts, with MLflow on PostgreSQL, and SeaweedFS."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml
from dotenv import dotenv_values
from mlflow.artifacts import download_artifacts

from tests import toys
from tests.sweep.harness import ZERODIFF, can_unshare, end, wait_for
from tests.sweep.launch.hosts import ENCLOSED, HEAD, ROOT, SERVICES, WORKER, Host, ip, private_network
from zerodiff_core.predictor import Predictor
from zerodiff_sweep.store.record import Record

PROGRAMS = "ip", "ssh", "/usr/sbin/sshd", "rsync", "socat", "weed"
MISSING = [name for name in PROGRAMS if not shutil.which(name)]
MISSING += [] if shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")) else ["postgresql"]
MISSING += [] if os.geteuid() == 0 and can_unshare("-n") else ["root"]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"the two-host test needs {', '.join(MISSING)}"),
]
OUTAGE_SECONDS = 60


class Lab(ExitStack):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder, self.monkeypatch, self.file = folder, monkeypatch, folder / "cluster.yaml"

    def start(self):
        self.enter_context(private_network())
        state, key = self.folder / "state", self.folder / "key"
        command = [*ENCLOSED, sys.executable, ROOT / "infra" / "services.py", "--host", SERVICES, "--state", state]
        self.services = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.callback(end, self.services)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.head = Host("head", HEAD, key.with_suffix(".pub").read_text())
        self.callback(self.head.kill)
        self.worker = Host("worker", WORKER, key.with_suffix(".pub").read_text(), '{"CPU": 1}')
        self.callback(self.worker.kill)
        config = yaml.safe_load((ROOT / "infra" / "lab_cluster.yaml").read_text())
        config["auth"] = {"ssh_user": "root", "ssh_private_key": str(key)}
        config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
        config["file_mounts"] = {there: str(ROOT / here) for there, here in config["file_mounts"].items()}
        config["file_mounts"]["~/.zerodiff/client.env"] = str(state / "client.env")
        config["cluster_name"] = f"test-{os.getpid()}"  # the launcher keeps files and SSH connections under this name
        self.file.write_text(yaml.safe_dump(config))
        assert "MLflow is at" in self.services.stdout.readline()
        self.secrets = dotenv_values(state / "client.env")
        for name, value in (self.secrets | {"HOME": str(self.folder), "RAY_TMPDIR": str(self.folder)}).items():
            self.monkeypatch.setenv(name, value)

    def ray(self, *arguments):
        command = [Path(sys.executable).with_name("ray"), *arguments, "-y", self.file]
        env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
        with (self.folder / "ray.log").open("w") as log:  # SSH's shared connection would keep a pipe open
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        assert status == 0, (self.folder / "ray.log").read_text()

    def finished_on_head(self):
        runs = (json.loads(path.read_bytes()) for path in self.head.home.glob(".zerodiff/runs/*/*/record/*/trial*"))
        return sum(run["state"] in ("complete", "pruned") for run in runs)

    def wait_for_more(self, count):
        before = self.finished_on_head()
        wait_for(lambda: time.sleep(0.3) or self.finished_on_head() >= before + count, 240)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with Lab(tmp_path, monkeypatch) as lab:
        lab.start()
        yield lab


def status_of(url, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def check_the_services_are_closed(lab, sweep):
    programs = psutil.Process(lab.services.pid).children(recursive=True)
    listening = {tuple(c.laddr) for each in programs for c in each.net_connections() if c.status == "LISTEN"}
    assert {address for address in listening if address[0] != "127.0.0.1"} == {(SERVICES, 8333), (SERVICES, 5050)}
    assert status_of(f"http://{SERVICES}:8333/zerodiff/.ready") == 403
    assert status_of(f"http://{SERVICES}:5050/api/2.0/mlflow/experiments/get?experiment_id=0") == 401
    login = "Basic " + base64.b64encode(f"admin:{lab.secrets['MLFLOW_TRACKING_PASSWORD']}".encode()).decode()
    assert status_of(f"http://{SERVICES}:5050/ajax-api/3.0/mlflow/assistant/config", Authorization=login) == 404
    assert "SignatureDoesNotMatch" in sweep.run(status=2, wrapper=["env", "AWS_SECRET_ACCESS_KEY=wrong"])


@pytest.mark.long
def test_a_sweep_from_a_laptop_survives_outages_a_lost_worker_and_a_lost_head(lab, make_sweep, tmp_path):
    sweep = make_sweep({"dfg.length": 100}, trials=500, workers=0)
    sweep.env["MLFLOW_TRACKING_URI"] = lab.secrets["MLFLOW_TRACKING_URI"]
    check_the_services_are_closed(lab, sweep)
    lab.ray("up")
    sweep.start("--cluster", str(lab.file))
    wait_for(lambda: lab.finished_on_head() or sweep.started[-1].poll() is not None, 240)
    assert sweep.started[-1].poll() is None, sweep.log
    sweep.stop()  # the laptop closes
    assert "Running: " in subprocess.check_output([*ZERODIFF, "status", sweep.out], text=True)

    assert "is still running" in sweep.run("--cluster", str(lab.file), status=2)

    ip(f"addr del {SERVICES}/24 dev lab")
    outage = time.monotonic()
    lab.wait_for_more(2)
    lab.worker.replace(keeping=[".zerodiff/node.sh", ".zerodiff/client.env", ".ray/auth_token"])  # what `ray up` left
    time.sleep(max(0, outage + OUTAGE_SECONDS - time.monotonic()))
    ip(f"addr add {SERVICES}/24 dev lab")
    lab.wait_for_more(1)
    count = lab.finished_on_head()
    wait_for(lambda: Record(sweep.out).refresh() or len(sweep.finished()) >= count)

    count = lab.finished_on_head()
    lab.head.replace()
    Record(sweep.out).refresh()
    before = sweep.finished()
    assert len(before) >= count - 1  # the last may have been on its way
    lab.ray("down")
    lab.ray("up")
    sweep.start("--cluster", str(lab.file))
    wait_for(lambda: lab.finished_on_head() > len(before) or sweep.started[-1].poll() is not None, 240)
    subprocess.run([*ZERODIFF, "stop", sweep.out], stdin=subprocess.DEVNULL, check=True)
    assert sweep.finish(130).count("zerodiff: interrupted") == 2  # the head's, and the laptop's
    Record(sweep.out).refresh()
    assert not Record(sweep.out).driven
    sweep.spec["trials"] = trials = len(sweep.records()) + 2
    assert "Mean per-class accuracy" in sweep.run("--cluster", str(lab.file))
    assert before.items() <= sweep.records().items()
    assert {run["host"] for run in sweep.records().values()} == {"worker"}
    log = subprocess.check_output([*ZERODIFF, "logs", sweep.out], stdin=subprocess.DEVNULL, text=True)
    assert f"/{trials + 2} runs" in log and f"http://{SERVICES}:5050/#/experiments/1/runs" in log
    ray_logs = list(lab.head.home.parent.glob("ray/session_*/logs/*.*"))
    assert ray_logs
    written = [*ray_logs, *sweep.out.glob("*.*"), *tmp_path.glob("**/*log")]
    for name in ("AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_PASSWORD"):
        secret = lab.secrets[name].encode()
        assert not [
            path for path in written if path.is_file() and "s3" not in path.parts and secret in path.read_bytes()
        ]

    lab.ray("down")
    lab.worker.replace()
    shutil.rmtree(sweep.out)
    subprocess.run([*ZERODIFF, "report", sweep.out], check=True)
    sweep.assert_done(trials, seeds=2)
    row = sweep.rows("results.csv")[1]
    model = Predictor.load(download_artifacts(sweep.mlflow().get_run(row["run_id"]).data.tags["model_uri"]))
    winner = next(run for run in sweep.records().values() if run["seed"] == 1)
    recipe = toys.recipe({"dfg.length": 100}).fixing(winner["params"])
    local = toys.trial(toys.dataset(), recipe, toys.runtime(tmp_path / "local"), seed=1)[1]
    assert local.scores == winner["scores"] and toys.same_tensors(local.predictor.state, model.state)
