"""Ray Tune's part: a searcher that asks the planner for runs, and a scheduler that hands it their updates."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.execution.tune_controller import TuneController
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import write_whole
from zerodiff_sweep.scheduling.attempt import attempt, left_log
from zerodiff_sweep.scheduling.planner import Planner
from zerodiff_sweep.scheduling.post_mortem import last_update
from zerodiff_sweep.scheduling.run_log import NAME
from zerodiff_sweep.scheduling.update import Update
from zerodiff_sweep.scheduling.worker import Worker
from zerodiff_sweep.store.record import artifacts
from zerodiff_sweep.store.run import Run

# Tune keeps every trial of an experiment in memory and walks over them, so a long sweep takes several experiments.
EXPERIMENT_RUNS = 1000
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the record has all that they would write
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # likewise Tune's snapshots
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, Ctrl-C would look like success
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a backbone's folder may be relative
    "RAY_AIR_NEW_OUTPUT": "0",
}
_TUNES_TASK_FAILED = RayActorManager._actor_task_failed
_TUNES_REUSE = TuneController._maybe_reuse_cached_actor


def execute(planner: Planner, worker: Worker, watch: Callable[[], None]) -> None:
    """Run all that the planner asks for."""
    os.environ.update(TUNE_SETTINGS)
    RayActorManager._actor_task_failed = _task_failed  # type: ignore[method-assign, assignment]
    TuneController._maybe_reuse_cached_actor = _reuse_unless_starting  # type: ignore[method-assign, assignment]
    # The data goes into Ray's object store once, and all workers of a node read it from there without a copy.
    trainable = tune.with_parameters(attempt, worker=worker)
    resources = planner.capacity.resources
    trainable = tune.with_resources(
        trainable, lambda config: tune.PlacementGroupFactory([resources(config["sharers"])])
    )
    while not planner.done:
        searcher = _Searcher(planner)
        config = tune.TuneConfig(
            search_alg=searcher,
            scheduler=_Scheduler(searcher),
            num_samples=-1,
            max_concurrent_trials=planner.capacity.workers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                run_config = tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[_Watch(watch)])
                tune.Tuner(trainable, tune_config=config, run_config=run_config).fit()
        except tune.TuneError as error:
            raise _unwrapped(error) or error from None


def _task_failed(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
    """Tune ends the experiment at an error that it does not expect, such as Ray's killing a worker for its memory."""
    if not isinstance(exception, RayActorError | RayTaskError):
        exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
    _TUNES_TASK_FAILED(manager, tracked_actor_task, exception)


def _reuse_unless_starting(controller: TuneController, trial: Any) -> bool:
    """Tune kills a worker that is starting when another falls idle. With short runs, no new one would ever join."""
    own = controller._trial_to_actor.get(trial)
    if (
        trial not in controller._resetting_trials
        and own in controller._actor_manager._live_actors_to_ray_actors_resources
    ):
        return False
    return _TUNES_REUSE(controller, trial)


def _unwrapped(error: BaseException | None) -> BaseException | None:
    """Tune wraps what the planner raises, such as a full disk."""
    while error and not isinstance(error, OSError | InputError):
        error = error.__context__
    return error


class _Watch(tune.Callback):
    def __init__(self, watch: Callable[[], None]) -> None:
        self.watch = watch

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.watch()


class _Searcher(Searcher):
    def __init__(self, planner: Planner) -> None:
        super().__init__()
        self.planner = planner
        self.runs: dict[str, Run] = {}  # the attempts under way, by Tune's id
        self.started = 0

    def suggest(self, trial_id: str) -> Any:
        if self.started == EXPERIMENT_RUNS or self.planner.done:
            return Searcher.FINISHED
        if (run := self.planner.start()) is None:
            return None
        self.started += 1
        self.runs[trial_id] = run
        # JSON text keeps Tune from reading values as search spaces, or flattening them into metrics.
        return {"run": json.dumps(vars(run)), "sharers": run.sharers}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler has seen to it."""

    def save(self, checkpoint_path: str) -> None:
        """The record holds all state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its arguments, for a restore that is never used


class _Scheduler(FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self.searcher = searcher

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        planner = self.searcher.planner
        if run := self.searcher.runs.pop(trial.trial_id, None):  # its worker died before a last update
            log = left_log(trial.trial_id)
            if log:
                write_whole(artifacts(planner.record.folder, run) / NAME, log)
            error = Path(trial.error_file).read_text(errors="replace")
            planner.report(run, last_update(log.decode(errors="replace"), error))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        update = Update.parse(result["update"])
        if update.errno:
            raise OSError(update.errno, os.strerror(update.errno))
        if not self.searcher.planner.report(self.searcher.runs[trial.trial_id], update):
            return self.CONTINUE
        del self.searcher.runs[trial.trial_id]
        return self.CONTINUE if update.retiring else self.STOP  # a worker that is stopped gets the next run
