"""Optuna's part. A cell's study is rebuilt from its runs whenever it is asked, so the two cannot disagree."""

import heapq
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from zerodiff_core.runtime.keys import derive_seed
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run

STARTS = 4  # trials before TPE takes over: the preset's defaults, then three random ones
HISTORY = 50  # TPE sees this many best trials and this many latest, which bounds its cost
FEWEST_JUDGED, MOST_JUDGED = 6, 1000  # trials that the importance of settings is judged on
# TPE ranks a pruned trial with no values below all others, which is where a diverged one belongs.
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
    "running": TrialState.RUNNING,
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


def suggest(progress: CellProgress, number: int, sampler: str) -> dict[str, Any]:
    """The searched settings of trial `number`."""
    cell = progress.cell
    if number == 0:
        return {name: cell.recipe.settings[name] for name in cell.recipe.space}
    seed = derive_seed("search", cell.dataset, cell.ratio, number) % 2**32
    tpe = optuna.samplers.TPESampler(n_startup_trials=STARTS, seed=seed)
    chosen = tpe if sampler == "tpe" and number >= STARTS else optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(direction="maximize", sampler=chosen)
    space = _distributions(cell.recipe.space)
    study.add_trials(_trial(run, space) for run in _history(progress.trials))
    return study.ask(space).params


def finished_trials(progress: CellProgress) -> list[FrozenTrial]:
    space = _distributions(progress.cell.recipe.space)
    return [_trial(run, space) for run in progress.trials if run.finished]


def importances(progress: CellProgress) -> dict[str, float]:
    """Each searched setting's share, by the first fold's H, which pruned trials have too. Empty if too few ran."""
    trials = [run for run in progress.trials if run.finished and run.fold_means][-MOST_JUDGED:]
    space = _distributions(progress.cell.recipe.space)
    if len(trials) < FEWEST_JUDGED or len(space) < 2 or len({run.fold_means[0] for run in trials}) < 2:
        return {}
    if all(run.params == trials[0].params for run in trials):  # scores that differ by noise alone make fANOVA raise
        return {}
    study = optuna.create_study(direction="maximize")
    create = partial(optuna.trial.create_trial, distributions=space)
    study.add_trials(create(value=run.fold_means[0], params=run.params) for run in trials)
    # PED-ANOVA, Optuna's default, overlooks a setting with listed values until there are about fifty trials.
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=8, max_depth=6, seed=0)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _history(trials: list[Run]) -> Iterable[Run]:
    complete = (run for run in trials if run.state == "complete")
    best = heapq.nlargest(HISTORY, complete, key=lambda run: run.val_h)
    latest = [run for run in trials[-HISTORY:] if run.finished or run.state == "running"]
    return dict(sorted({run.trial: run for run in best + latest}.items())).values()


def _distributions(space: dict[str, Any]) -> dict[str, BaseDistribution]:
    def distribution(values: Any) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution(values)
        return IntDistribution(**values) if isinstance(values["low"], int) else FloatDistribution(**values)

    return {name: distribution(space[name]) for name in sorted(space)}


def _trial(run: Run, space: dict[str, BaseDistribution]) -> FrozenTrial:
    trial = optuna.trial.create_trial(
        state=STATES[run.state],
        value=run.val_h if run.state == "complete" else None,
        params=run.params,
        distributions=space,
        intermediate_values={} if run.state == "diverged" else dict(enumerate(run.fold_means, start=1)),
        user_attrs={"trial": run.trial, "state": run.state},
    )
    if run.ended:
        trial.datetime_start, trial.datetime_complete = map(datetime.fromtimestamp, (run.started, run.ended))
    return trial
