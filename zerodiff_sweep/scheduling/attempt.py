"""One attempt at a run, in a worker's process under Tune: logged, watched, and in a process that is fit for it."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from zerodiff_sweep.scheduling.memory import has_leaked
from zerodiff_sweep.scheduling.run_log import NAME, RunLog
from zerodiff_sweep.scheduling.update import Update
from zerodiff_sweep.scheduling.watchdog import OWN_CODE_SECONDS, Watchdog, stall_seconds
from zerodiff_sweep.scheduling.worker import Worker
from zerodiff_sweep.store.record import artifacts
from zerodiff_sweep.store.run import Run

FETCH_SECONDS = 60  # for other nodes to look for a dead worker's log


class _Stopped(BaseException):
    """The driver has ended the attempt. Tune's own signal is SystemExit, which a plug-in can raise too."""


class _Retired(BaseException):
    """Tune replaces a worker whose function raises."""


def attempt(config: dict[str, Any], worker: Worker) -> None:
    run = Run(**json.loads(config["run"]))
    if has_leaked():
        _report(Update("interrupted", retiring=True))
    log = _log(tune.get_context().get_trial_id())
    is_plugin = bool(worker.cells[run.cell].recipe.source)
    watchdog = Watchdog(stall_seconds(worker.options) if is_plugin else OWN_CODE_SECONDS)

    def send(update: Update) -> None:
        if not update.errno and (text := log.if_changed()):  # first, since any update can be the last
            worker.link.write(artifacts(worker.folder, run) / NAME, text)
        _report(update)

    try:
        with log.capturing(), watchdog.watching(meanwhile=log.trim):
            worker.attempt(run, send, watchdog)
    except _Stopped:
        sys.exit(0)


def left_log(trial_id: str) -> bytes:
    """What a dead worker had printed. It is empty if the worker had not begun, or its node is gone."""
    if (log := _read_log(trial_id)) is not None:
        return log
    here = ray.get_runtime_context().get_node_id()
    others = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_read_log)
    answers = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(trial_id)
        for node in others
    ]
    for answer in ray.wait(answers, num_returns=len(answers), timeout=FETCH_SECONDS)[0]:
        with suppress(RayError):
            if log := ray.get(answer):
                return log
    return b""


def _report(update: Update) -> None:
    try:
        tune.report({"update": update.as_json()})
    except SystemExit:
        raise _Stopped from None
    if update.retiring:
        raise _Retired


def _log(trial_id: str) -> RunLog:
    context = ray.get_runtime_context()
    return RunLog(Path(context.get_temp_dir(), f"zerodiff-{context.get_job_id()}-{trial_id}.log"))


def _read_log(trial_id: str) -> bytes | None:
    log = _log(trial_id)
    return log.read() if log.path.exists() else None
