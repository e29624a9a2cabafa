"""Optuna's part. A cell's study is rebuilt from its runs whenever it is asked, so the two cannot disagree."""

import heapq
import itertools
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import optuna
from optuna import samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from scipy.stats import qmc

from zerodiff_core.runtime.keys import derive_seed
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run

STARTS = 4  # trials before a model of the scores takes over. Those after the defaults are quasi-random
HINT_EVERY = 4  # trials, one of which tries what leads with fewer rows
HISTORY = 30  # such a model sees this many best trials and this many latest, which bounds its cost
WORST_GAP = 5  # points behind the leader. A trial that is further behind would flatten the differences that matter
MODELLED = "gp", "tpe"
FEWEST_JUDGED, MOST_JUDGED = 6, 1000  # trials that the importance of settings is judged on
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
    "running": TrialState.RUNNING,
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


def suggest(progress: CellProgress, number: int, sampler: str, smaller: CellProgress | None = None) -> Run:
    """Trial `number`, at a point that has not been tried. `smaller` is the same method's cell with fewer rows."""
    proposals = _proposals(progress, number, sampler, smaller)
    params, notes = next(each for each in proposals if not progress.has_tried(each[0]))
    return Run(progress.cell.id, number, None, params, sampler_notes=notes)


def _proposals(
    progress: CellProgress, number: int, sampler: str, smaller: CellProgress | None
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The most promising first, each with its sampler's notes."""
    cell, starts = progress.cell, progress.cell.recipe.starts()
    if number < len(starts):
        yield starts[number], {}
    if sampler in MODELLED and number % HINT_EVERY == HINT_EVERY - 1 and smaller and smaller.winner:
        yield smaller.winner.params, {}
    seed = partial(derive_seed, "search", cell.dataset, cell.ratio)
    if sampler == "qmc" or (sampler in MODELLED and number < STARTS):
        yield _quasi_random(cell.recipe.space, number, seed()), {}
    yield _asked(progress, sampler, seed(number) % 2**32)
    for attempt in itertools.count():
        yield _asked(progress, "random", seed(number, attempt) % 2**32)


def _asked(progress: CellProgress, sampler: str, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    values = progress.cell.recipe.space
    make: dict[str, Any] = {
        "gp": partial(samplers.GPSampler, n_startup_trials=2),
        "tpe": partial(samplers.TPESampler, n_startup_trials=2),
        "nsgaii": samplers.NSGAIISampler,
        "nsgaiii": samplers.NSGAIIISampler,
        "grid": lambda seed: samplers.GridSampler(values),
        "bruteforce": samplers.BruteForceSampler,
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study = optuna.create_study(direction="maximize", sampler=make.get(sampler, samplers.RandomSampler)(seed=seed))
        space = _distributions(values)
        if sampler in make:
            runs = _history(progress) if sampler in MODELLED else progress.trials
            study.add_trials(_estimated(run, progress, space) for run in runs)
        params = study.ask(space).params
    notes = study.trials[-1].system_attrs
    return params, {} if sampler in MODELLED else notes


def _quasi_random(space: dict[str, Any], number: int, seed: int) -> dict[str, Any]:
    """A point of Sobol's sequence. Optuna's QMCSampler keeps its place in a study, and leaves lists to chance."""
    sobol = qmc.Sobol(len(space), rng=seed)
    sobol.fast_forward(number)
    point = {}
    for (name, values), share in zip(sorted(space.items()), sobol.random()[0].tolist(), strict=True):
        if isinstance(values, list):
            point[name] = values[int(share * len(values))]
        else:
            low, high = values["low"], values["high"]
            value = low * (high / low) ** share if values["log"] else low + share * (high - low)
            point[name] = round(value) if isinstance(low, int) else min(value, high)
    return point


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


def _history(progress: CellProgress) -> Iterable[Run]:
    trials = progress.trials
    best = heapq.nlargest(HISTORY, (run for run in trials if run.state == "complete"), key=lambda run: run.value)
    return dict(sorted({run.trial: run for run in best + trials[-HISTORY:]}.items())).values()


def _estimated(run: Run, progress: CellProgress, space: dict[str, BaseDistribution]) -> FrozenTrial:
    """For a sampler. Most trials are pruned, so each counts as the leader's value plus its lead on the same folds."""
    create = partial(optuna.trial.create_trial, params=run.params, distributions=space, system_attrs=run.sampler_notes)
    if not run.finished:
        return create(state=TrialState.RUNNING)
    leader = progress.winner.value if progress.winner else 0
    return create(value=leader + (-WORST_GAP if run.state == "diverged" else max(progress.lead(run), -WORST_GAP)))


def _distributions(space: dict[str, Any]) -> dict[str, BaseDistribution]:
    def distribution(values: Any) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution(values)
        return IntDistribution(**values) if isinstance(values["low"], int) else FloatDistribution(**values)

    return {name: distribution(space[name]) for name in sorted(space)}


def _trial(run: Run, space: dict[str, BaseDistribution]) -> FrozenTrial:
    trial = optuna.trial.create_trial(
        state=STATES[run.state],
        value=run.value if run.state == "complete" else None,
        params=run.params,
        distributions=space,
        intermediate_values={} if run.state == "diverged" else dict(enumerate(run.fold_means, start=1)),
        user_attrs={"trial": run.trial, "state": run.state},
    )
    if run.ended:
        trial.datetime_start, trial.datetime_complete = map(datetime.fromtimestamp, (run.started, run.ended))
    return trial
