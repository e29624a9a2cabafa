"""`--cluster FILE`: a Ray job on the head of a `ray up` cluster. Its Jobs API is closed, so SSH leads there."""

import logging
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import yaml

from zerodiff_core.errors import InputError
from zerodiff_sweep.launch.jobs.job import Job, State

HOME = "~/.zerodiff"  # on a node: see infra/node.sh
STATE = (
    "import sys; from zerodiff_sweep.launch.jobs.ray_jobs import RayJob;"
    "print('state:', RayJob('http://127.0.0.1:8265', sys.argv[1]).state())"
)


def artifacts_of(cluster: Path) -> str | None:
    try:
        return yaml.safe_load(cluster.read_bytes())["provider"].get("artifacts")
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{cluster} is not a Ray cluster file ({error})") from None


class RayUpJob(Job):
    def start(self, program: Path, arguments: list[str]) -> None:
        folder = f"{HOME}/jobs/{self.name}"
        self._launcher(lambda sdk: sdk.rsync(self.cluster, source=f"{program}/", target=folder, down=False))
        script = f"cd {folder} && exec {HOME}/venv/bin/python -u -m zerodiff_sweep {shlex.join(arguments)}"
        self._run(f"ray job submit --no-wait --submission-id {self.name} -- bash -c {shlex.quote(script)} >/dev/null")

    def state(self) -> State:
        """The job's own copy of the program asks. A head that lacks that has never had the job."""
        ask = f"cd {HOME}/jobs/{self.name} || {{ echo state: unknown; exit; }}; python -c {shlex.quote(STATE)} $0 2>&1"
        answer = self._run(f"bash -c {shlex.quote(ask)} {self.name} || true", with_output=True).decode(errors="replace")
        if "ModuleNotFoundError" in answer:  # a job of an earlier release. If it still runs, its lease says so
            return "unknown"
        for state in get_args(State):
            if f"state: {state}" in answer:
                return state
        raise OSError(f"Ray does not answer on the head. Is it up? See `ray up {self.cluster}`")

    def print_log(self) -> None:
        self._run(f"ray job logs --follow {self.name} || true")

    def cancel(self) -> None:
        self._run(f"ray job stop {self.name}")

    def _run(self, words: str, **options: bool) -> Any:
        command = f"trap : INT; {HOME}/node.sh {words}"
        return self._launcher(lambda sdk: sdk.run_on_cluster(self.cluster, cmd=command, **options))

    def _launcher(self, call: Callable[[Any], Any]) -> Any:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        from ray.autoscaler import sdk
        from ray.autoscaler._private.cli_logger import cli_logger

        # The launcher has no quiet mode, and repeats a page of hints at every call.
        cli_logger._print = lambda *_, **__: None  # type: ignore[method-assign]
        logging.getLogger("ray").setLevel(logging.ERROR)
        try:
            return call(sdk)
        except Exception as error:  # the launcher raises whatever its provider and SSH do
            cause = str(error).partition("\n")[0].rstrip(":.")
            raise OSError(f"cannot reach the cluster ({cause}). Is it up? See `ray up {self.cluster}`") from None
