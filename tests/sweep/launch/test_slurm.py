"""A real SLURM of two nodes, each with its own network, processes and name. They share this machine's folders."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.sweep.harness import ZERODIFF, can_unshare, end, wait_for
from tests.sweep.launch.hosts import CONNECT, ENCLOSED, HEAD, LAPTOP, WORKER, plug_in, private_network
from tests.sweep.store.made_up import drive
from zerodiff_sweep.launch.jobs.slurm import SlurmJob, SlurmOptions, slurm
from zerodiff_sweep.launch.submit import find_job, submit
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.study.spec import parse_spec

NODES = {"one": HEAD, "two": WORKER}
CONFIG = f"""
ClusterName=test
SlurmctldHost=login({LAPTOP})
SlurmUser=root
AuthInfo=socket={{folder}}/munge,cred_expire=5
StateSaveLocation={{folder}}/state
SlurmdSpoolDir={{folder}}/spool-%n
SlurmctldPidFile={{folder}}/login.pid
SlurmdPidFile={{folder}}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=one NodeAddr={HEAD} CPUs=1
NodeName=two NodeAddr={WORKER} CPUs=1
PartitionName=short Nodes=one,two MaxTime=60 State=UP
"""
ASKED = "--cluster", "slurm", "--partition=short", "--nodes=2", "--cpus=1", "--time=30"
can_run = shutil.which("slurmd") and shutil.which("ip") and os.geteuid() == 0 and can_unshare("-n")
needs_slurm = pytest.mark.skipif(not can_run, reason="it needs slurmd, slurmctld, munge, iproute2 and root")


@pytest.fixture
def queue(tmp_path, monkeypatch):
    folder = tmp_path / "slurm"
    folder.mkdir()
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    (folder / "key").write_bytes(os.urandom(64))
    hosts = {"localhost": "127.0.0.1", "login": LAPTOP} | NODES
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    with ExitStack() as stack:
        stack.enter_context(private_network())

        def boot(name, script, *namespaces, **env):
            script = f"hostname {name}; mount --bind hosts /etc/hosts\n{script} > {name}.log 2>&1 &\nwait"
            command = [*ENCLOSED, "--uts", *namespaces, "bash", "-c", script]
            process = subprocess.Popen(command, cwd=folder, env=os.environ | env)
            stack.callback(end, process)
            return wait_for(psutil.Process(process.pid).children)[0].pid

        files = f"--socket={folder}/munge --key-file=key --pid-file=munge.pid --seed-file=seed"
        boot("munge", f"munged --foreground --force {files}")
        wait_for((folder / "munge").exists, 20)
        boot("login", "slurmctld -D")
        for name, address in NODES.items():
            plug_in(boot(name, f"{CONNECT}slurmd -D", "--net", ADDRESS=address), address)
        wait_for(lambda: time.sleep(0.5) or slurm("sinfo", "--noheader", "--format=%D %T") == "2 idle", 60)
        yield


def at_the_time_limit(job):
    slurm("scancel", "--batch", "--signal=USR1", job)


def pre_empt(job):
    slurm("scontrol", "requeue", job)


@needs_slurm
@pytest.mark.slow
@pytest.mark.parametrize("interrupt", [at_the_time_limit, pytest.param(pre_empt, marks=pytest.mark.long)])
def test_a_sweep_on_two_nodes_is_requeued_midway_and_ends_with_its_budget(queue, make_sweep, interrupt):
    sweep = make_sweep(trials=24, workers=0)
    asked = *ASKED, f"--cache={sweep.folder / 'cache'}"
    assert "invalid partition" in sweep.run(*asked, "--partition=none", status=2)
    following = sweep.start(*asked)
    wait_for(lambda: len(sweep.finished()) >= 2 or following.poll() is not None)
    assert following.poll() is None, sweep.log
    before = sweep.finished()
    interrupt(job := slurm("squeue", "--noheader", "--format=%i"))
    log = sweep.finish()
    assert "Restarts=1" in slurm("scontrol", "show", "job", job) and "zerodiff: interrupted" in log
    sweep.assert_done(trials=24, seeds=2)
    assert before.items() <= sweep.records().items()
    assert {run["host"] for run in sweep.records().values()} == set(NODES)
    assert "Mean per-class accuracy" in subprocess.check_output([*ZERODIFF, "logs", sweep.out], text=True)


@needs_slurm
@pytest.mark.slow
def test_a_queued_sweep_is_not_submitted_twice_and_can_be_stopped(queue, make_sweep):
    slurm("scontrol", "update", "PartitionName=short", "State=DOWN")
    sweep = make_sweep()
    following = sweep.start(*ASKED)
    wait_for(lambda: '"job"' in "".join(path.read_text() for path in sweep.out.glob("remote.json")))
    assert "is still running" in sweep.run_here(*ASKED, status=2)
    subprocess.run([*ZERODIFF, "stop", sweep.out], check=True)
    assert following.wait(60) == 130 and not slurm("squeue", "--noheader")


def test_gpus_are_asked_for_with_cpus_to_feed_them():
    flags = SlurmOptions(partition="gpu", nodes=2, gpus=3, time="4:00:00").flags()
    assert {"--partition=gpu", "--nodes=2", "--gres=gpu:3", "--cpus-per-task=12", "--time=4:00:00"} < set(flags)
    assert not any("gres" in flag or "time" in flag for flag in SlurmOptions().flags())


@pytest.mark.parametrize("submitted", [False, True])
def test_a_copied_folder_never_has_the_originals_job_and_keeps_its_own(tmp_path, monkeypatch, submitted):
    monkeypatch.setattr(SlurmJob, "start", lambda *_: None)
    drive(tmp_path / "a").remember(job={"cluster": "slurm", "name": "original"})
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    if submitted:
        submit(find_job("slurm", copy, "own"), parse_spec("study", {}, {}), Record(copy), None, dry_run=False)
    else:
        drive(copy)
    assert Record(copy).remote.get("job", {}).get("name") == ("own" if submitted else None)
    assert Record(copy).id != Record(tmp_path / "a").id
