"""optuna.log: each cell's study. It is only ever added to, since Optuna Dashboard keeps users' notes in it."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.study.search import finished_trials


def update_journal(path: Path, cells: Sequence[CellProgress]) -> None:
    lock = JournalFileOpenLock(str(path))  # the dashboard's lock has the same file
    lock.acquire()
    try:
        log, storage = _open(path)
        current = {str(progress.cell): finished_trials(progress) for progress in cells if progress.cell.current}
        for name in {str(progress.cell) for progress in cells} & set(optuna.get_all_study_names(storage)):
            held = optuna.load_study(study_name=name, storage=storage).get_trials(deepcopy=False)
            finished = {_key(trial) for trial in held if trial.state.is_finished()}
            if name not in current or not finished <= set(map(_key, current[name])):
                _retire(storage, name)
        for name, trials in current.items():
            if name not in optuna.get_all_study_names(storage):
                optuna.create_study(storage=storage, study_name=name, direction="maximize")
            _add_trials(storage, storage.get_study_id_from_name(name), trials)
        write_whole(path, b"".join(log.lines))
    finally:
        lock.release()


def _add_trials(storage: JournalStorage, study: int, trials: Sequence[FrozenTrial]) -> None:
    """Each under our own number. A trial that is not finished yet holds its place as a running one."""
    held = {each.user_attrs.get("trial"): each for each in storage.get_all_trials(study, deepcopy=False)}
    finished = {trial.user_attrs["trial"]: trial for trial in trials}
    for number in range(max(finished, default=-1) + 1):
        if number not in held:
            waiting = optuna.trial.create_trial(state=TrialState.RUNNING, user_attrs={"trial": number})
            storage.create_new_trial(study, finished.get(number, waiting))
        elif number in finished and not held[number].state.is_finished():
            _finish(storage, held[number]._trial_id, finished[number])


def _finish(storage: JournalStorage, place: int, trial: FrozenTrial) -> None:
    for name, distribution in trial.distributions.items():
        storage.set_trial_param(place, name, distribution.to_internal_repr(trial.params[name]), distribution)
    for step, value in trial.intermediate_values.items():
        storage.set_trial_intermediate_value(place, step, value)
    storage.set_trial_user_attr(place, "state", trial.user_attrs["state"])
    storage.set_trial_state_values(place, trial.state, trial.values)


def _open(path: Path) -> tuple[_Log, JournalStorage]:
    log = _Log(path.read_bytes() if path.exists() else b"")
    try:
        return log, JournalStorage(log)
    except ValueError, LookupError, TypeError, AssertionError:  # damaged, but a person can still find notes in it
        path.replace(path.with_name(f"{path.name}.damaged"))
        return _open(path)


def _key(trial: FrozenTrial) -> str:
    """Equal for a trial in the journal and the run that it was made from."""
    space = {name: repr(distribution) for name, distribution in trial.distributions.items()}
    return digest(trial.user_attrs.get("trial"), trial.params, space, trial.intermediate_values)


def _retire(storage: JournalStorage, name: str) -> None:
    """Free the name of a study whose trials no longer count. If it has notes, it stays under another name."""
    old = storage.get_study_id_from_name(name)
    notes, trials = storage.get_study_system_attrs(old), storage.get_all_trials(old)
    attributes = storage.get_study_user_attrs(old)
    if notes or attributes or any(trial.user_attrs.keys() - {"trial", "state"} for trial in trials):
        taken = optuna.get_all_study_names(storage)
        names = (f"{name} (superseded {number})" for number in itertools.count(1))
        new = storage.create_new_study(storage.get_study_directions(old), next(n for n in names if n not in taken))
        ids = {str(trial._trial_id): str(storage.create_new_trial(new, trial)) for trial in trials}
        for key, value in notes.items():  # a trial's note is under dashboard:ID:...
            storage.set_study_system_attr(new, _renumbered(key, ids), value)
        for key, value in attributes.items():
            storage.set_study_user_attr(new, key, value)
    storage.delete_study(old)


def _renumbered(key: str, ids: dict[str, str]) -> str:
    return re.sub(r"(?<=^dashboard:)\d+(?=:)", lambda found: ids.get(found[0], found[0]), key)


class _Log(BaseJournalBackend):
    """In memory, since Optuna's file backend syncs every line and can leave one half written."""

    def __init__(self, content: bytes) -> None:
        self.lines = [line + b"\n" for line in content.splitlines()]

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.lines[log_number_from:]]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.lines += (json.dumps(entry).encode() + b"\n" for entry in logs)
