import dataclasses

import hdf5storage
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import toys
from zerodiff_core.data import load_data
from zerodiff_core.data.splits import class_folds, final_split, kept_rows, outer_split
from zerodiff_core.errors import InputError

DATA = toys.dataset()


@pytest.fixture
def files():
    return toys.xlsa_files(DATA)


def faults(reference):
    with pytest.raises(InputError) as error:
        load_data(reference)
    return error.value.args


def test_v5_and_v73_files_read_alike(tmp_path, files):
    files["att_splits.mat"]["allclasses_names"][0, 0] = "Grèbe <b>"
    old = load_data(toys.write(tmp_path / "v5", files))
    (tmp_path / "v73").mkdir()
    for name, variables in files.items():
        hdf5storage.savemat(str(tmp_path / "v73" / name), variables, format="7.3", store_python_metadata=False)
    assert load_data(str(tmp_path / "v73")).hashes == old.hashes
    assert old.class_names[0] == "Grèbe <b>"
    assert old.hashes | {"labels": ""} == DATA.hashes | {"labels": ""}


def test_other_ways_to_save_the_same_data(tmp_path, files):
    samples, splits = files.values()
    samples |= {"features": samples["features"].T, "labels": samples["labels"].T.astype(float)}
    splits |= {"att": splits["att"].T, "allclasses_names": list(DATA.class_names)}
    splits["trainval_loc"] = splits["trainval_loc"].ravel()
    assert load_data(toys.write(tmp_path, {"Res101.MAT": samples, "ATT_splits.mat": splits})).hashes == DATA.hashes


def test_sentence_semantics_without_class_names(tmp_path, files):
    del files["att_splits.mat"]["allclasses_names"]
    files["sent_splits.mat"] = files.pop("att_splits.mat")
    folder = toys.write(tmp_path / "a:b", files)
    data = load_data(f"{folder}:sent")
    assert (data.id, data.class_names[:2]) == ("a:b:sent", ("1", "2"))
    assert "FOLDER:sent" in faults(folder)[0]


def test_val_loc_that_holds_test_rows_is_not_used(tmp_path, files):
    """Z11, Z12."""
    leaky = np.concatenate([DATA.trainval, DATA.test_seen]) + 1
    files["att_splits.mat"] |= {"train_loc": leaky[::2], "val_loc": leaky[1::2]}
    for fold in class_folds(load_data(toys.write(tmp_path, files)), 1, 4):
        assert set(fold.train) | set(fold.held_out) == set(DATA.trainval)


def test_the_authors_files(tmp_path, files):
    rng = np.random.default_rng(0)
    v, r = rng.random((len(DATA.labels), 7), np.float32), rng.random((len(DATA.labels), 9), np.float32)
    trainval = rng.permutation(DATA.trainval)
    positions = np.flatnonzero((trainval % 12 < 2) & (DATA.labels[trainval] > 0))  # class 0 is left out
    del files["res101.mat"]["features"]
    files["att_splits.mat"]["trainval_loc"] = trainval + 1
    files |= {"ce_ce.mat": {"features": v}, "con_paco.mat": {"features": r}}
    data = load_data(toys.write(tmp_path, files | {"split_10percent.mat": {"trainval_loc": positions + 1}}))
    assert np.array_equal(data.features, v) and np.array_equal(data.representations, r) and data.fine_tuned
    kept = kept_rows(data, 0.1, 0)
    assert data.labels[kept[0]] == 0 and set(kept[1:]) == set(trainval[positions])
    assert len(kept_rows(data, 0.1, 1)) == toys.SEEN


def test_missing_files_are_named_with_their_source(tmp_path):
    """Z1."""
    samples, splits = faults(str(tmp_path))
    assert "res101.mat: missing" in samples and "xlsa17.zip" in samples
    assert "att_splits.mat: missing" in splits and "xlsa17.zip" in splits
    assert "not a folder" in faults(str(tmp_path / "absent"))[0]


def test_all_faults_come_at_once(tmp_path, files):
    samples, splits = files.values()
    samples["features"][3, 7] = np.nan
    splits["att"][:, 2] = 0
    splits["allclasses_names"] = splits["allclasses_names"][1:]
    splits["test_seen_loc"][:2] = 5
    splits["test_unseen_loc"][0] = 9999
    files |= {"con_paco.mat": {"features": np.eye(4)}, "split_30percent.mat": {"trainval_loc": [0, 1]}}
    found = faults(toys.write(tmp_path, files))
    expected = [
        "`features` has NaN or infinite values, for sample 8",
        "con_paco.mat: sizes disagree",
        "all zeros for class 3",
        "29 class names, but `att` has 30 classes",
        "`test_unseen_loc` is out of range: it holds 9999",
        "`test_seen_loc` repeats 5",
        "`trainval_loc` and `test_seen_loc` overlap, in sample 5",
        "split_30percent.mat: `trainval_loc` is out of range: it holds 0",
    ]
    assert len(found) == len(expected)
    assert all(text in fault for text, fault in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("file", "name", "value", "message"),
    [
        ("res101.mat", "labels", DATA.labels, "it holds 0"),
        ("res101.mat", "labels", np.where(DATA.labels == 29, 1, DATA.labels + 1), "is not unseen"),
        ("res101.mat", "labels", np.where(np.arange(len(DATA.labels)) < 12, 2, DATA.labels + 1), "is not seen"),
        ("res101.mat", "features", np.ones(DATA.features.T.shape), "the same for every sample"),
        ("res101.mat", "features", DATA.features.T.astype(float) * 1e300, "infinite"),
        ("res101.mat", "features", np.ones((2, 3, 4)), "sizes disagree"),
        ("res101.mat", "features", "text", "not a dense array of numbers"),
        ("att_splits.mat", "att", DATA.semantics[:-1].T, "there are 30 classes"),
        ("att_splits.mat", "trainval_loc", np.empty((0, 1)), "is empty"),
        ("att_splits.mat", "trainval_loc", [1.5], "not whole numbers"),
    ],
)
def test_a_fault_is_named(tmp_path, files, file, name, value, message):
    files[file][name] = value
    assert message in "\n".join(faults(toys.write(tmp_path, files)))


@pytest.mark.parametrize("keep", [0, 60, 500])
def test_a_truncated_file_is_named(tmp_path, files, keep):
    path = tmp_path / "res101.mat"
    toys.write(tmp_path, files)
    path.write_bytes(path.read_bytes()[:keep])
    assert "res101.mat: not a readable MATLAB file" in faults(str(tmp_path))[0]


def test_digits_share_no_handwriting_between_training_and_test():
    data = load_data("digits")
    train, test = (
        {half.tobytes() for half in data.features[rows].reshape(-1, 64)}
        for rows in (data.trainval, np.concatenate([data.test_seen, data.test_unseen]))
    )
    assert not train & test
    assert (len(data.seen), len(data.unseen)) == (75, 25)
    assert data.semantics[17].tolist() == [0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0]


@given(st.floats(0.15, 1), st.integers(0, 99), st.integers(1, 6))
def test_folds_partition_the_kept_rows(ratio, seed, count):
    kept = kept_rows(DATA, ratio, seed)
    assert set(np.bincount(DATA.labels[kept])) == {round(ratio * 12)}
    assert set(kept_rows(DATA, ratio / 2, seed)) <= set(kept) <= set(DATA.trainval)
    folds = class_folds(DATA, ratio, count, seed)
    stand_ins = np.concatenate([fold.unseen for fold in folds])
    assert len(folds) == count and len(set(stand_ins)) == len(stand_ins)
    for fold in folds:
        assert sorted([*fold.train, *fold.held_out]) == kept.tolist()
        assert set(DATA.labels[fold.train]) == set(DATA.seen) - set(fold.unseen)
        assert set(DATA.labels[fold.held_out]) == set(DATA.seen)


def test_a_thin_class_gives_examples_and_takes_no_part_in_validation():
    data = dataclasses.replace(DATA, trainval=DATA.trainval[11:])
    assert final_split(data, 1, 0).examples.tolist() == [11] and 11 not in final_split(data, 1, 0).train
    assert not any(11 in [*fold.train, *fold.held_out] for fold in class_folds(data, 1, 4))
    assert not len(final_split(DATA, 0.1, 0).examples)


def test_one_row_a_class_is_refused():
    with pytest.raises(InputError, match="toy at 5% keeps only one row a class"):
        class_folds(DATA, 0.05, 4)


def test_an_outer_split_holds_no_official_test_row():
    outer = outer_split(DATA, 1)
    split = final_split(outer, 1, 0)
    assert sorted([*split.train, *split.held_out]) == DATA.trainval.tolist()
    assert len(outer.unseen) == 6 and not set(outer.unseen) & set(outer.seen)
