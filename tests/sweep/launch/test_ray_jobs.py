"""`--cluster http://HOST:PORT`, against a head with a token that the test starts, in a network of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweep.harness import SLOW, ZERODIFF, can_unshare, end, wait_for
from tests.sweep.launch.hosts import ENCLOSED, LAPTOP, ip, private_network
from zerodiff_core.errors import InputError
from zerodiff_sweep.launch.jobs.job import ending
from zerodiff_sweep.launch.jobs.ray_jobs import RayJob
from zerodiff_sweep.launch.jobs.ray_up import RayUpJob
from zerodiff_sweep.store.record import Record

URL = f"http://{LAPTOP}:8265"
can_run = shutil.which("ip") and os.geteuid() == 0 and can_unshare("-n")


@pytest.fixture
def head(request, tmp_path, monkeypatch):
    with private_network():
        ip("route add default dev lab")
        request.getfixturevalue("aws")
        for name, value in {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a" * 64, "HOME": str(tmp_path)}.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then asks no cloud about its host
        programs, scratch = Path(sys.executable).parent, f"/tmp/head-{os.getpid()}"
        start = [programs / "ray", "start", "--head", "--block", "--num-cpus=1", "--disable-usage-stats"]
        start += [
            f"--dashboard-host={LAPTOP}",
            "--object-store-memory=200000000",
            f"--temp-dir={scratch}",
        ]
        with (tmp_path / "head.log").open("w") as log:
            env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
            # Ray runs its workers at a low priority, at which the other tests would starve them.
            env["RAY_worker_niceness"] = "0"
            process = subprocess.Popen([*ENCLOSED, *start], env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            wait_for(lambda: "Ray runtime started" in (tmp_path / "head.log").read_text(), 120)
            yield
        finally:
            end(process)
            shutil.rmtree(scratch, ignore_errors=True)


@pytest.mark.slow
@pytest.mark.skipif(not can_run, reason="it needs iproute2 and root")
def test_a_job_is_submitted_followed_stopped_and_resumed(head, make_sweep, monkeypatch):
    sweep = make_sweep(SLOW, trials=500, seeds=1)
    asked = "--cluster", URL, "--artifacts", "s3://lab/jobs"
    following = sweep.start(*asked)
    wait_for(lambda: list(Path.home().glob(".zerodiff/runs/*/*/record/*/trial-1.json")) or following.poll() is not None)
    assert following.poll() is None, sweep.log
    subprocess.run([*ZERODIFF, "stop", sweep.out], check=True)
    assert "1 worker" in sweep.finish(130)
    Record(sweep.out).refresh()
    before = sweep.finished()
    assert before and not Record(sweep.out).driven
    sweep.spec["trials"] = trials = len(sweep.records()) + 1
    assert "Mean per-class accuracy" in sweep.run(*asked)
    assert before.items() <= sweep.finished().items() and len(sweep.finished()) == trials + 1
    sweep.env["RAY_AUTH_TOKEN"] = "b" * 64
    assert "set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN" in sweep.run(*asked, status=1)


@pytest.mark.parametrize(
    ("state", "outcome"),
    [
        (ending(0), True),
        (ending(1), False),
        (ending(None), False),
        (ending(2), InputError),
        (ending(130), KeyboardInterrupt),
        ("under way", KeyboardInterrupt),
        ("unknown", InputError),
    ],
)
def test_a_jobs_end_is_the_commands_end(monkeypatch, state, outcome):
    monkeypatch.setattr(RayJob, "print_log", lambda _: None)
    monkeypatch.setattr(RayJob, "state", lambda _: state)
    try:
        found = RayJob(URL, "job").follow()
    except (InputError, KeyboardInterrupt) as error:
        found = type(error)
    assert found is outcome


def test_a_head_that_does_not_answer_is_not_a_failed_sweep(monkeypatch):
    monkeypatch.setattr(RayUpJob, "_run", lambda *_, **__: b"OSError: cannot use Ray's Jobs API")
    with pytest.raises(OSError, match="Is it up"):
        RayUpJob("cluster.yaml", "job").state()
