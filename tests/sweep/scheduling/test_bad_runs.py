"""Plug-ins that hang, exit, crash, leak and print."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest

from tests.sweep import harness
from tests.sweep.harness import Sweep, wait_for
from zerodiff_sweep.cli import main
from zerodiff_sweep.scheduling.post_mortem import last_update
from zerodiff_sweep.scheduling.run_log import GAP, LIMIT_BYTES, RunLog
from zerodiff_sweep.scheduling.watchdog import Watchdog, stall_seconds
from zerodiff_sweep.scheduling.worker import Reporter
from zerodiff_sweep.study.options import Options

PLUGIN = """import ctypes, os, sys, time, torch
from zerodiff_core.stages.model import Model
def misbehave():
    {}

class Plugin(Model):
    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        misbehave()
        self.net = torch.nn.Linear(self.a_width, self.width)

    def step(self):
        x, _, a = self.batch()
        loss = (self.net(a) - x).square().mean()
        self.descend(loss, "net")
        return dict(loss=loss)

    def synthesize(self, a):
        return self.net(a) + torch.randn(len(a), self.width)
"""
CONDUCTS = {
    "hangs": "print('before'); open('hangs', 'a').write('x'); ctypes.PyDLL(None).sleep(9999)",  # it keeps the GIL
    "exits": "sys.exit(0)",
    "leaks": "sys.leak = b'x' * 600_000_000; print(os.getpid())",
    "prints": "print('out'); print('err', file=sys.stderr); ctypes.CDLL(None).puts(b'from C')",
    "quiet": "import helper; torch.randn(helper.DRAWS)",
    "edited": "import edited_helper",
}


def plugin(folder, name, conduct):
    (path := folder / f"{name}.py").write_text(PLUGIN.format(conduct))
    return str(path)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """One worker runs them all."""
    folder = tmp_path_factory.mktemp("plugins")
    methods = [plugin(folder, name, conduct) for name, conduct in CONDUCTS.items()]
    sweep = Sweep(folder, methods=methods, trials=1, seeds=1, stall_minutes=0.3, set={"model.length": 10})
    sweep.env["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
    for name in ("helper", "edited_helper"):
        (folder / f"{name}.py").write_text("DRAWS = 1")
    try:
        sweep.start()
        wait_for((sweep.out / "sweep.json").exists)
        (folder / "edited_helper.py").write_text("DRAWS = 100")
        sweep.finish(1)
    finally:
        sweep.stop()
    return sweep


def runs(sweep, method):
    return [run for run in sweep.records().values() if f"-{method}-" in run["cell"]]


def logs(sweep, method):
    return [path.read_text() for path in sorted(sweep.out.glob(f"artifacts/*-{method}-*/*/log.txt"))]


@pytest.mark.slow
class TestOneSweep:
    def test_the_other_methods_get_their_scores(self, done):
        assert [row["method"] for row in done.rows("results.csv")] == ["leaks", "prints", "quiet"]

    def test_a_hang_fails_once_with_its_stack_and_its_log(self, done):
        [run], [log] = runs(done, "hangs"), logs(done, "hangs")
        assert run["state"] == "failed" and run["cause"].startswith("stalled at hangs.py, line 4")
        assert "in misbehave" in run["traceback"] and log.startswith("before\n")
        assert (done.folder / "hangs").read_text() == "xx"  # the check of its interface, and one run
        assert "OOM" not in done.log

    def test_an_exit_is_named(self, done):
        assert "1 trial failed: exits.py, line 4, called sys.exit(0)" in done.log

    def test_a_worker_that_leaked_gets_no_other_run(self, done):
        trial, seed = (set(log.split()) for log in logs(done, "leaks"))
        assert len(trial) == len(seed) == 1 and trial != seed

    def test_each_run_keeps_its_own_prints(self, done):
        assert [set(log.splitlines()) for log in logs(done, "prints")] == [{"out", "err", "from C"}] * 2
        assert not logs(done, "quiet")

    def test_mlflow_has_the_log_of_a_failed_run_and_of_a_finished_one(self, done, tmp_path):
        copies = {run.data.tags["method"]: run.info.run_id for run in done.mlflow_runs()}
        for method, text in (("hangs", "before"), ("prints", "from C")):
            assert text in Path(done.mlflow().download_artifacts(copies[method], "log.txt", tmp_path)).read_text()

    def test_code_that_is_edited_during_the_sweep_gives_no_result(self, done):
        [run] = runs(done, "edited")
        assert run["state"] == "failed" and "edited_helper changed after the sweep began" in run["cause"]

    @pytest.mark.long
    def test_an_edit_to_a_plugins_import_gets_its_own_result_from_the_same_cache(self, done, make_sweep):
        (done.folder / "helper.py").write_text("DRAWS = 1000")
        edited = make_sweep(**done.spec | {"methods": [str(done.folder / "quiet.py")]})
        edited.env = done.env
        edited.run("--cache", str(done.folder / "cache"))
        before, after = (sweep.rows("results.csv")[-1] for sweep in (done, edited))
        assert before["revision"] != after["revision"] and before["ausuc"] != after["ausuc"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Ray watches memory only on Linux")
def test_a_worker_that_ray_kills_for_memory_costs_only_its_run(make_sweep, monkeypatch):
    one_attempt = "from zerodiff_sweep.scheduling import planner; planner.ATTEMPTS = 1; import zerodiff_sweep.__main__"
    monkeypatch.setattr(harness, "ZERODIFF", [sys.executable, "-c", one_attempt])
    sweep = make_sweep(trials=1, seeds=1, set={})
    sweep.spec["methods"] = [plugin(sweep.folder, "hog", "time.sleep(9999)")]
    sweep.env = {"RAY_memory_usage_threshold": "0", "RAY_min_memory_free_bytes": "-1"}  # any use is too much
    assert "1 trial failed: the machine ran out of memory" in sweep.run(status=1)
    assert (sweep.out / "report.html").exists()


@pytest.mark.slow
def test_train_does_not_succeed_when_a_plugin_exits(tmp_path, capsys):
    method = plugin(tmp_path, "exits", "sys.exit(0)")
    assert main(["train", "--data=digits", f"--method={method}", f"--out={tmp_path / 'out'}"]) == 1
    assert "exits.py, line 4, called sys.exit(0)" in capsys.readouterr().err


# Each healthy phase outlasts the limit, and the last phase hangs.
WATCHED = """
import sys, time
from zerodiff_core.methods.plugin import run_file
from zerodiff_sweep.scheduling.watchdog import Watchdog

model = run_file("slow", sys.argv[1])
model.watchdog = watchdog = Watchdog(3)
with watchdog.watching(meanwhile=lambda: None):
    time.sleep(4)
    model.misbehave()
"""
PHASES = """for _ in range(20): time.sleep(0.2); watchdog.beat()
    with watchdog.paused(): time.sleep(4)
    print("healthy so far", flush=True)
    while True: pass"""


@pytest.mark.slow
def test_our_own_long_stages_slow_steps_and_waiting_are_no_stall():
    command = [sys.executable, "-c", WATCHED, PLUGIN.format(PHASES)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ended.stdout == "healthy so far\n" and last_update(ended.stderr).trouble == "stall"
    assert '"<slow.py>", line 7' in ended.stderr


def test_waiting_for_a_stage_pauses_the_watchdog_and_computing_it_does_not(runtime):
    watchdog, seen = Watchdog(1), []
    cache = mock.Mock(lock=lambda key: nullcontext(seen.append(watchdog.waiting)))
    with Reporter(print, runtime.hardware, cache, "", watchdog).runtime.exclusively("key"):
        seen.append(watchdog.waiting)
    assert seen == [True, False]


def test_a_short_time_budget_shortens_the_wait_for_a_stall():
    options = (
        Options(),
        Options(minutes=600),
        Options(minutes=4),
        Options(minutes=1),
        Options(minutes=1, stall_minutes=3),
    )
    assert list(map(stall_seconds, options)) == [600, 600, 60, 30, 180]


def test_a_crash_in_c_code_is_named():
    program = "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)"
    ended = subprocess.run([sys.executable, "-X", "faulthandler", "-c", program], capture_output=True, text=True)
    update = last_update(ended.stderr)
    assert update.cause.endswith("Segmentation fault") and "string_at" in update.traceback


def test_a_long_log_keeps_its_start_and_its_end(tmp_path):
    log = RunLog(tmp_path / "log")
    with log.capturing():
        os.write(1, b"start" + b"." * 3 * LIMIT_BYTES)
        log.trim()
        os.write(2, b"end")
        on_disk, text = log.path.stat().st_size, log.read()
    assert on_disk < 2 * LIMIT_BYTES and len(text) <= LIMIT_BYTES
    assert text.startswith(b"start") and text.endswith(b"end") and text.count(GAP) == 1


def test_a_cache_that_cannot_be_written_is_refused_before_any_work(make_sweep):
    sweep = make_sweep()
    (sweep.folder / "cache").touch()  # permissions would not stop root
    assert "cannot write to the cache" in sweep.run_here(status=2) and not sweep.out.exists()


def test_a_cache_is_refused_for_a_cluster(make_sweep):
    assert "--cache is for this machine" in make_sweep().run_here("--cache", "c", "--cluster", status=2)
