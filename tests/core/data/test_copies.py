"""A row and its copies are never on both sides of a split."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest

from tests import toys
from zerodiff_core.data import load_data
from zerodiff_core.data.importing import ImportOptions, from_images, from_table
from zerodiff_core.data.splits import class_folds, kept_rows, outer_split
from zerodiff_core.data.store import write_imported
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_sweep.cli import main

DATA = toys.dataset()


def with_copies(data, rows, into):
    """These rows once more, in the split `into`."""
    added = np.arange(len(rows)) + len(data.labels)
    more = {name: np.concatenate([getattr(data, name), getattr(data, name)[rows]]) for name in ("features", "labels")}
    return dataclasses.replace(data, **more, **{into: np.concatenate([getattr(data, into), added])})


def distinct(data, rows):
    return {row.tobytes() for row in data.features[rows]}


def table(data):
    frame = pd.DataFrame(data.features).add_prefix("f").assign(label=np.take(data.class_names, data.labels))
    return frame.assign(split=np.where(np.isin(frame.index, data.trainval), "train", "test"))


def imported(folder, frame):
    frame.to_csv(folder / "features.csv", index=False)
    toys.frames()[1].to_csv(folder / "classes.csv", index=False)
    return from_table(folder / "features.csv", folder / "classes.csv", ImportOptions())[0]


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_repeated_rows_are_split_as_if_each_were_there_once(ratio):
    thrice = with_copies(DATA, np.tile(DATA.trainval, 2), "trainval")
    assert len(kept_rows(thrice, ratio, 0)) == 3 * len(kept_rows(DATA, ratio, 0))
    for fold, once in zip(class_folds(thrice, ratio, 4), class_folds(DATA, ratio, 4), strict=True):
        assert not distinct(thrice, fold.train) & distinct(thrice, fold.held_out)
        assert distinct(thrice, fold.train) == distinct(DATA, once.train)
    outer = outer_split(thrice, 1)
    assert not distinct(outer, outer.trainval) & distinct(outer, outer.test_seen)


def test_a_copy_has_the_same_values_and_the_same_class():
    features = np.array([[0, 1], [1, 0], [-0.0, 1], [0, 1], [0, -1], [1, 0]], np.float32)
    data = dataclasses.replace(DATA, features=features, labels=np.array([0, 0, 0, 1, 0, 0]))
    assert data.originals.tolist() == [0, 1, 0, 3, 4, 1]


def test_test_rows_that_copy_training_rows_change_no_score():
    leaky = with_copies(DATA, DATA.trainval, "test_seen")
    classifier = ZeroShotClassifier(toys.frames()[1], method="closed_form", folds=1)
    clean, scores = (classifier.fit(frame, frame["label"]).metrics_ for frame in (table(DATA), table(leaky)))
    assert scores == clean and clean["s"] < 100


def test_stored_data_opens_whole_without_scoring_its_copies(tmp_path, capsys):
    leaky = with_copies(with_copies(DATA, DATA.trainval[:7], "test_seen"), DATA.trainval[-3:], "trainval")
    write_imported(leaky, tmp_path)
    data = load_data(str(tmp_path))
    assert np.array_equal(data.features, leaky.features) and np.array_equal(data.test_seen, DATA.test_seen)
    assert main(["data", "check", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "3 training rows repeat another" in said and "7 test rows copy a training row, and are not scored" in said


def test_scores_are_estimated_where_every_seen_test_row_is_a_copy(tmp_path):
    frame = table(with_copies(DATA, DATA.trainval[::5], "test_seen")).drop(DATA.test_seen)
    data = imported(tmp_path, frame)
    assert not len(data.test_seen) and not data.has_full_test and np.array_equal(data.unseen, DATA.unseen)


def test_copies_of_images(tmp_path):
    classes, out = toys.images(tmp_path / "photos"), tmp_path / "out"
    train = tmp_path / "photos" / "train" / "colour 5"
    shutil.copy(train / "2.png", train / "again.png")
    shutil.copy(train / "3.png", tmp_path / "photos" / "test" / "colour 5" / "leak.png")
    out.mkdir()
    data, _ = from_images(tmp_path / "photos", str(classes), out, ImportOptions())
    assert (len(data.trainval), len(np.unique(data.originals[data.trainval])), len(data.test_seen)) == (49, 48, 24)
