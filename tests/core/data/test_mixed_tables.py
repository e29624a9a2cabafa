"""Samples with categories, dates, text and blanks, and classes with tags, unknown values and names alone."""

import numpy as np
import pandas as pd
import pytest

from tests import toys
from zerodiff_core.data import load_data
from zerodiff_core.data.importing import ImportOptions, from_table
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.columns import Roles
from zerodiff_core.data.tables.phrases import MULTILINGUAL, default_text_model
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.inference.inputs import matrix_of
from zerodiff_sweep.cli import main

NUMBERS, CLASSES = toys.frames(toys.dataset(rows=4, width=6, noise=0.3))
RNG, ROWS = np.random.default_rng(0), len(NUMBERS)
MIXED = NUMBERS.rename(columns={"label": "Kind"}).assign(
    serial=[f"S-{row}" for row in range(ROWS)],
    when=pd.Timestamp("2026-01-01") + pd.to_timedelta(RNG.integers(500_000, size=ROWS), "min"),
    site=RNG.choice(["north", "south", "east"], ROWS),
    wet=RNG.choice(["yes", "no"], ROWS),
    note=[f"checked by operator {row} today" for row in range(ROWS)],
    cost=RNG.random(ROWS),
)
MIXED.loc[[3, 9], ["f1", "site", "when", "wet", "note"]] = None
ROLES = Roles("kind", "serial", ["cost"])


def imported(folder, features=MIXED, classes=CLASSES, roles=ROLES, text_model="", **saving):
    features.to_csv(folder / "features.csv", index=False, **saving)
    classes.to_csv(folder / "classes.csv", index=False)
    return from_table(folder / "features.csv", folder / "classes.csv", ImportOptions(None, roles, text_model))


def test_each_column_is_read_as_what_it_is_and_has_a_line_in_the_summary(tmp_path):
    data, notes = imported(tmp_path)
    assert {each["name"]: each["kind"] for each in data.reading} == {
        "when": "date",
        "site": "category",
        "wet": "yes/no",
        "note": "words",
        "kind": "label",
        "serial": "id",
        "cost": "ignored",
    }
    assert data.features.shape == (ROWS, 6 + 6 + 3 + 1 + 64) and np.isfinite(data.features).all()
    assert sum(line.startswith("Column ") for line in notes) == 8 and "operator" not in str(data.reading)
    assert np.isclose(data.features[:, 1], MIXED["f1"].mean()).sum() == 2


@pytest.mark.parametrize(
    "saving",
    [
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
        {"date_format": "%m/%d/%Y %I:%M %p", "na_rep": "NA"},
        {"date_format": "%d-%b-%y %H:%M"},
        {"date_format": "%B %d, %Y %H:%M"},
    ],
)
def test_habits_of_saving_change_no_feature(tmp_path, saving):
    shouted = MIXED.assign(site=MIXED["site"].str.upper() + np.tile([".", ""], ROWS // 2), wet=MIXED["wet"].str.title())
    clean, other = imported(tmp_path)[0], imported(tmp_path, shouted, **saving)[0]
    assert np.allclose(clean.features[:, :16], other.features[:, :16], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"when": "03/04/2026"}, "not clear which of 03/04/2026 is the day"),
        ({"when": ["2026-03-04"] * (ROWS - 1) + ["soon"]}, f"row {ROWS + 1}, column 'when': 'soon' is not a date"),
        ({"site": MIXED["Kind"].str.replace("class", "bin")}, "column 'site': it numbers the classes"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, MIXED.assign(**changes))
    with pytest.raises(InputError, match="unknown column 'seriel': did you mean serial"):
        imported(tmp_path, roles=Roles("kind", "seriel"))


@pytest.mark.slow
def test_the_model_reads_new_rows_as_it_was_trained_to_in_every_format(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    imported(tmp_path)
    words = ["--features=features.csv", "--classes=classes.csv", "--label-column=Kind", "--id-column=serial"]
    assert main(["data", "import", *words, "--ignore=cost", "--out=data"]) == 0
    assert main(["train", "--data=data", "--method=eszsl", "--folds=1", "--out=run"]) == 0
    new = MIXED.drop(columns="Kind").iloc[:, ::-1].assign(extra=1)
    new.loc[0, "site"], new.loc[1, "f0"] = "never met", None
    new.to_csv("new.csv", index=False), new.to_parquet("new.parquet"), new.to_excel("new.xlsx", index=False)
    answers = []
    for name in ("new.csv", "new.parquet", "new.xlsx"):
        assert main(["predict", "run", name, "--out=out.csv"]) == 0
        answers.append(pd.read_csv("out.csv"))
        pd.testing.assert_frame_equal(answers[0], answers[-1], atol=1e-4)
    assert answers[0]["id"].equals(MIXED["serial"]) and (answers[0]["prediction"] == MIXED["Kind"]).mean() > 0.6
    assert "does not use these columns: extra." in capsys.readouterr().out
    model = ZeroShotClassifier.load("run")
    assert model.predict(new).tolist() == answers[0]["prediction"].tolist()
    rows = {tuple(row) for row in load_data("data").features.round(3)}
    assert tuple(matrix_of(model.model_, MIXED[5:6])[0].astype("f").round(3)) in rows

    new.rename(columns={"serial": "tag"}).to_csv("new.csv", index=False)
    assert main(["predict", "run", "new.csv", "--out=out.csv"]) == 0 and "--id-column" in capsys.readouterr().out
    assert main(["predict", "run", "new.csv", "--out=out.csv", "--id-column=tag"]) == 0
    assert pd.read_csv("out.csv")["id"].equals(MIXED["serial"])


def test_labels_that_are_objects_get_the_way_to_save_them(tmp_path):
    np.savez(tmp_path / "x.npz", features=NUMBERS.iloc[:, 1:], label=NUMBERS["label"].to_numpy(object))
    with pytest.raises(InputError, match=r"np.asarray\(label, str\)"):
        from_table(tmp_path / "x.npz", tmp_path / "classes.csv", ImportOptions())


def test_every_class_may_have_samples_and_test_rows_may_be_of_one_group(tmp_path):
    data, _ = imported(tmp_path, NUMBERS.assign(split=["test", "", "", ""] * 24), CLASSES[:24], Roles())
    assert not len(data.unseen) and len(data.test_seen) == 24 and not data.has_full_test


def semantics(folder, classes, **options):
    data, notes = imported(folder, NUMBERS, classes, Roles(), **options)
    return data.semantics, " ".join(notes)


HAS = CLASSES.iloc[:, 1:] > 0
ANSWERS = CLASSES[["name"]].join(HAS.replace({True: "yes", False: "no"}))


@pytest.mark.parametrize("mark", [";", ", ", " | ", "、"])
def test_a_list_of_tags_equals_a_column_for_each(tmp_path, mark):
    lists = [mark.join(HAS.columns[row][::-1].str.upper()) for row in HAS.to_numpy()]
    tags, answers = semantics(tmp_path, CLASSES[["name"]].assign(traits=lists))[0], semantics(tmp_path, ANSWERS)[0]
    assert np.array_equal(tags[:, :5], answers[:, ::2]) and np.array_equal(tags[:, 5:], answers[:, 1::2])


@pytest.mark.parametrize(("table", "cell"), [(ANSWERS, "?"), (ANSWERS, ""), (CLASSES[["name"]].join(80 * HAS), -1)])
def test_an_unknown_value_gets_its_columns_mean_and_a_note(tmp_path, table, cell):
    table = table.astype(object)
    table.loc[2, "a0"] = cell
    found, notes = semantics(tmp_path, table)
    assert found[2, 0] == pytest.approx(HAS["a0"].drop(2).mean()) and "Read as unknown" in notes and "class 2" in notes


def test_minus_one_is_a_number_where_it_is_common_and_a_blank_beside_only_yes_is_refused(tmp_path):
    assert "unknown" not in semantics(tmp_path, CLASSES[["name"]].join(2 * HAS - 1))[1]
    with pytest.raises(InputError, match="could mean no, or unknown"):
        semantics(tmp_path, ANSWERS.replace("no", ""))


def test_a_category_is_the_same_with_a_full_stop_or_in_full_width_letters(tmp_path):
    found, _ = semantics(tmp_path, ANSWERS.assign(home=["forest", "forest.", "ｆｏｒｅｓｔ", "sea", "Sea"] * 6))
    assert found[:5, 10:].tolist() == [[1, 0]] * 3 + [[0, 1]] * 2


def test_codes_teach_nothing(tmp_path):
    codes = {"part": [f"P-{row}" for row in range(30)]}
    assert "part as codes" in semantics(tmp_path, ANSWERS.assign(**codes))[1]
    with pytest.raises(InputError, match=r"only a code for each class.*add columns"):
        semantics(tmp_path, CLASSES[["name"]].assign(**codes))


@pytest.mark.slow
def test_names_common_names_any_script_and_several_descriptions_are_text(tmp_path):
    letters = [chr(0x4E00 + row) for row in range(30)]
    words = [f"{first}{second}o" for first in "bcdfgh" for second in "aeiuy"]
    model = toys.sentence_model(tmp_path / "model", [*letters, *words, "class", *map(str, range(30))])
    for table in ({}, {"common name": words}, {"描述": [letter * 3 for letter in letters]}):
        found, notes = semantics(tmp_path, CLASSES[["name"]].assign(**table), text_model=model)
        assert found.shape == (30, 64) and "cannot tell" not in notes
    assert default_text_model(ClassTable(tmp_path / "classes.csv"), "features", ()) == MULTILINGUAL
    first, second = (CLASSES[["name"]].assign(description=each) for each in (words, letters))
    both, *each = (
        semantics(tmp_path, table, text_model=model)[0] for table in (pd.concat([first, second]), first, second)
    )
    assert np.allclose(both, sum(each) / np.linalg.norm(sum(each), axis=1, keepdims=True), atol=1e-5)


def test_a_list_of_names_with_no_header_loses_none(tmp_path):
    (tmp_path / "names.csv").write_text("rose\ntulip\n")
    with pytest.raises(InputError, match="'rose' could be a class"):
        ClassTable(tmp_path / "names.csv")
