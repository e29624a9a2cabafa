"""Notes that users write in Optuna Dashboard outlast the report."""

import optuna
from optuna_dashboard import get_note, save_note
from optuna_dashboard._storage_url import get_storage

from tests.sweep.store.made_up import CELL, REVISED, trial
from zerodiff_sweep.report.journal import update_journal
from zerodiff_sweep.store.progress import CellProgress


def test_notes_stay_with_their_trials_through_more_trials_and_a_new_revision(tmp_path):
    path, runs = tmp_path / "optuna.log", [trial(1, 50), trial(2, 0, "diverged"), trial(0, 60)]
    update_journal(path, [CellProgress(CELL, runs[:2])])
    dashboard = get_storage(str(path))  # stays open meanwhile

    def study(name):
        return optuna.load_study(study_name=name, storage=dashboard)

    def first_trial(name):
        return optuna.Trial(study(name), study(name).trials[1]._trial_id)

    save_note(study(str(CELL)), "On the study")
    save_note(first_trial(str(CELL)), "On trial 1")
    update_journal(path, [CellProgress(CELL, runs)])
    assert [each.value for each in study(str(CELL)).trials] == [60, 50, None]
    assert [each.user_attrs["trial"] for each in study(str(CELL)).trials] == [0, 1, 2]
    assert (get_note(study(str(CELL))), get_note(first_trial(str(CELL)))) == ("On the study", "On trial 1")

    for value in (7, 8):  # the second replaces a study that has no notes
        update_journal(path, [CellProgress(REVISED, [trial(0, value, of=REVISED)])])
    old = f"{CELL} (superseded 1)"
    assert sorted(optuna.get_all_study_names(dashboard)) == [str(CELL), old]
    assert (study(str(CELL)).best_value, get_note(study(str(CELL)))) == (8, "")
    assert (get_note(study(old)), get_note(first_trial(old))) == ("On the study", "On trial 1")


def test_a_damaged_journal_is_set_aside(tmp_path):
    (path := tmp_path / "optuna.log").write_text('{"op_code": "a note')
    update_journal(path, [CellProgress(CELL, [trial(0, 50)])])
    assert optuna.load_study(study_name=str(CELL), storage=get_storage(str(path))).best_value == 50
    assert "a note" in (tmp_path / "optuna.log.damaged").read_text()
