"""Tables as people save them give the clean result, or a message that names the cause."""

import dataclasses
import functools
import http.server
import io
import threading
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests import toys
from zerodiff_core.data import load_data
from zerodiff_core.data.importing import ImportOptions, from_table
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.formats import ParquetSamples, open_samples, sheets
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.encoders import hub
from zerodiff_core.errors import InputError
from zerodiff_sweep.cli import main

FEATURES, CLASSES = toys.frames(toys.dataset(rows=2, width=3))
CLASSES = CLASSES.assign(wings=["yes", "no", "no"] * 10, home=["sea", "forêt"] * 15)


def imported(folder, features, classes, **options):
    paths = {}
    for name, content in (("features.csv", features), ("classes.csv", classes)):
        paths[name] = folder / name
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
    return from_table(paths["features.csv"], paths["classes.csv"], ImportOptions(**options))


def content(data):
    return data.features.tolist(), data.labels.tolist(), data.semantics.tolist(), data.unseen.tolist()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("clean"), FEATURES, CLASSES)[0]


def test_the_clean_files(clean):
    assert clean.class_names == toys.dataset().class_names and clean.unseen.tolist() == list(range(24, 30))
    assert sorted(clean.features[clean.labels == 10].tolist()) == sorted(
        FEATURES.iloc[20:22, 1:].to_numpy("f").tolist()
    )
    a0 = CLASSES["a0"]
    assert clean.semantics[1, 0] == pytest.approx((a0[1] - a0.min()) / (a0.max() - a0.min()))
    assert clean.semantics[:2, -4:].tolist() == [[1, 0, 0, 1], [0, 1, 1, 0]]


HABITS = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "title": st.sampled_from(
            ["", "My data\n", "Survey, 2024\n\n", "Title{pad}\n{pad}\n", "{sep}Title\n", "sep={sep}\n"]
        ),
        "gap": st.sampled_from(["", "\n", "{pad}\n", "  \n"]),
        "case": st.sampled_from([str, str.upper, str.title, " {} ".format]),
        "quoting": st.sampled_from([0, 1]),
        "index": st.booleans(),
        "order": st.integers(0, 9),
    }
)


def saved(frame, marks, encoding, newline, title, gap, case, quoting, index, order):
    frame = frame.sample(frac=1, random_state=order).map(lambda cell: case(cell) if isinstance(cell, str) else cell)
    lines = (
        frame.rename(columns=case).to_csv(sep=marks[0], decimal=marks[1], index=index, quoting=quoting).splitlines(True)
    )
    title, gap = (text.format(sep=marks[0], pad=marks[0] * (frame.shape[1] - 1 + index)) for text in (title, gap))
    return "".join([title, *lines[:5], gap, *lines[5:], gap]).replace("\n", newline).encode(encoding)


@pytest.mark.slow
@given(HABITS, HABITS)
def test_habits_of_saving_change_nothing(tmp_path_factory, clean, first, second):
    data, _ = imported(tmp_path_factory.mktemp("habits"), saved(FEATURES, **first), saved(CLASSES, **second))
    assert content(data) == content(clean)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "vectors", "npz", "npy and csv", "npy and npy"])
def test_other_formats_change_nothing(tmp_path, clean, kind):
    x, names, labels = FEATURES.iloc[:, 1:].to_numpy(), FEATURES["label"].to_numpy(str), None
    path = tmp_path / f"features.{kind.replace('vectors', 'parquet').split()[0]}"
    if kind == "xlsx":
        FEATURES.to_excel(path, index=False, startrow=2, startcol=1)
    elif kind in ("parquet", "vectors"):
        frame = (
            FEATURES.astype({"label": "category"})
            if kind == "parquet"
            else pd.DataFrame({"label": names, "x": list(x)})
        )
        frame.sample(frac=1, random_state=0).to_parquet(path)
    elif kind == "npz":
        np.savez(path, features=x, labels=names)
    else:
        np.save(path, x)
        labels = tmp_path / f"labels.{kind.split()[-1]}"
        np.save(labels, names) if kind.endswith("npy") else FEATURES[["label"]].to_csv(labels, index=False)
    with pd.ExcelWriter(tmp_path / "classes.xlsx") as book:
        CLASSES.assign(wings=CLASSES["wings"] == "yes").to_excel(book, index=False, startrow=2, startcol=2)
        book.sheets["Sheet1"]["A1"] = "Our classes"
    data, _ = from_table(path, tmp_path / "classes.xlsx", ImportOptions(labels))
    assert content(data)[:2] == content(clean)[:2] and np.allclose(data.semantics, clean.semantics, atol=1e-6)


@given(st.lists(st.sampled_from([b"a", b"bc,d", b"\n", b"\r\n", b"\r"]), max_size=40), st.integers(1, 30))
def test_a_file_is_cut_between_its_lines_and_loses_nothing(pieces, size):
    content = b"".join(pieces)
    assume(max(map(len, content.splitlines()), default=0) <= size)
    chunks = list(map(bytes, sheets._whole_lines(io.BytesIO(content), size)))
    assert b"".join(chunks) == content and all(chunk.endswith((b"\n", b"\r")) for chunk in chunks[:-1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("odd", ["plain", "two\nlines", "é\r\n" * 3000], ids=len)
def test_a_file_of_many_blocks_is_read_whole_and_in_order(tmp_path, monkeypatch, encoding, odd):
    monkeypatch.setattr(Samples, "block_values", 100)
    table = pd.DataFrame({"x": np.arange(3000.0), "id": [f"é{n}" for n in range(3000)]})
    table.loc[2000, "id"] = odd.strip()
    (path := tmp_path / "x.csv").write_text("Title\n" + table.to_csv(index=False), encoding, newline="")
    blocks = list(open_samples(path).blocks([0]))
    assert len(blocks) > 5 and np.concatenate([block.x for block in blocks])[:, 0].tolist() == table["x"].tolist()
    assert [name for block in blocks for name in block.text["id"].to_pylist()] == table["id"].tolist()


def test_parquet_columns_of_every_numeric_type(tmp_path):
    kinds = pa.int8(), pa.uint64(), pa.float16(), pa.float32(), pa.float64(), pa.bool_(), pa.decimal128(22, 2)
    table = pa.table({str(kind): pa.array([1, 0, None]).cast(kind) for kind in kinds})
    pyarrow.parquet.write_table(table, path := tmp_path / "x.parquet")
    [block] = (found := open_samples(path)).blocks(range(len(kinds)))
    assert block.x[:2].tolist() == [[1] * 7, [0] * 7] and np.isnan(block.x[2]).all() and not found.faults


@given(st.permutations(range(7)), st.integers(0, 7))
def test_any_choice_of_parquets_vectors_and_scalars_in_any_order(tmp_path_factory, order, count):
    x, path = np.arange(70.0).reshape(10, 7), tmp_path_factory.mktemp("vectors") / "x.parquet"
    pd.DataFrame({"u": list(x[:, :3]), "a": x[:, 3], "v": list(x[:, 4:6].astype(int)), "b": x[:, 6]}).to_parquet(path)
    with mock.patch.multiple(ParquetSamples, fewest_rows=4, block_values=1):
        blocks = [block.x for block in open_samples(path).blocks(order[:count])]
    assert len(blocks) == 3 and np.array_equal(np.concatenate(blocks), x[:, order[:count]])


def edited(frame, *changes):
    frame = frame.astype(object)
    for row, column, value in changes:
        frame.loc[row, column] = value
    return frame


def test_all_faults_come_at_once_with_file_row_and_column(tmp_path):
    features = edited(
        FEATURES, (0, "f1", "none"), (4, "f2", "inf"), (6, "label", "clas 3"), (7, "label", ""), (9, "f0", 1e99)
    )
    classes = edited(CLASSES, (1, "a0", "5 kg"), (2, "wings", "maybe"), (29, "name", "CLASS 28"))
    with pytest.raises(InputError) as caught:
        imported(tmp_path, "Title\n\n" + features.to_csv(index=False), classes)
    assert sorted(fault.removeprefix(f"{tmp_path}/").partition(":")[0] for fault in caught.value.args) == [
        "classes.csv, row 3, column 'a0'",
        "classes.csv, row 30, column 'name'",
        "classes.csv, row 4, column 'wings'",
        "features.csv, row 10, column 'label'",
        "features.csv, row 11, column 'label'",
        "features.csv, row 13, column 'f0'",
        "features.csv, row 4, column 'f1'",
        "features.csv, row 8, column 'f2'",
    ]
    assert "did you mean 'class 3'?" in str(caught.value)


@pytest.mark.parametrize(
    ("features", "classes", "message"),
    [
        (FEATURES, CLASSES.to_csv(index=False).encode("cp1252"), "not text in UTF-8"),
        (FEATURES, CLASSES.iloc[::-1, :6].to_csv(index=False, header=False), "a header of names must come first"),
        (FEATURES, CLASSES.iloc[:, :1].assign(weight="1,200"), "could part thousands or decimals"),
        (FEATURES, CLASSES.iloc[:, :1].assign(legs=4), "describes all seen classes alike"),
        (FEATURES, CLASSES.rename(columns={"a1": "A0"}), "has 'a0' more than once"),
        (FEATURES, CLASSES.rename(columns={"a1": ""}), "column 3 has values, but no name"),
        (FEATURES.rename(columns={"label": "species"}), CLASSES, "no column called label"),
        (FEATURES.assign(row=range(48)), CLASSES, "column 'row': it numbers the rows"),
        (FEATURES.assign(code=np.arange(48) // 2), CLASSES, "column 'code': it numbers the classes"),
        (FEATURES.assign(kg=[f"{n} kg" for n in range(48)]), CLASSES, "column 'kg': 45 more rows like those"),
        (FEATURES.to_csv(index=False) + "class 0,1,5,2,3\n", CLASSES, "row 50: it has 5 cells, and the header has 4"),
        (FEATURES.to_csv(index=False) + "class 0,1,5\n", CLASSES, "row 50: it has 3 cells"),
        (FEATURES, CLASSES.assign(name=range(1, 31)).to_csv(), "could both be the names"),
        (FEATURES, "Animals, March 2024\n" + CLASSES[["name", "home"]].to_csv(index=False), "does not look like one"),
        (FEATURES, CLASSES[["name", "home"]][::-1].to_csv(index=False, header=False), "does not look like one"),
        (FEATURES, "".join(f"class {n},has {n} stripes on its back\n" for n in range(29, -1, -1)), "not look like one"),
        (FEATURES, CLASSES.to_csv(index=False).replace(",forêt\nclass 26", ',"forêt\nclass 26'), "row 27: a quote"),
        (
            FEATURES.assign(id=["a"] * 40 + ["@"] * 8).to_csv(index=False).replace("@", '"', 1),
            CLASSES,
            "row 42: a quote",
        ),
        (FEATURES, CLASSES[["name"]].assign(kg=["950", "1.250"] * 15).to_csv(sep="\t", index=False), "thousands"),
        (FEATURES.assign(X=np.arange(48) * 3), CLASSES, "column 'X': it numbers the rows"),
        (FEATURES.assign(X=np.arange(48) * 7 % 48 * 3), CLASSES, "column 'X': it numbers the rows"),
        (
            FEATURES.assign(split=["train"] * 45 + ["test", "test", ""]),
            CLASSES,
            "row 49, column 'split': it says neither",
        ),
        (FEATURES, CLASSES.assign(share=["40%", "55", "0.9"] * 10), "row 3, column 'share': '55' has no % sign"),
        (FEATURES.iloc[:0], CLASSES, "has no rows"),
        ("", "", "features.csv is empty\n.*classes.csv is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_what_could_be_misread_is_refused(tmp_path, features, classes, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, features, classes)


@given(st.data())
def test_a_mangled_file_is_read_or_refused_with_a_reason(tmp_path_factory, draws):
    files = [bytearray(frame.to_csv(index=False).encode()) for frame in (FEATURES, CLASSES)]
    for file in draws.draw(st.lists(st.sampled_from(files), min_size=1, max_size=4)):
        at = draws.draw(st.integers(0, 200))
        file[at : at + draws.draw(st.integers(0, 30))] = draws.draw(
            st.sampled_from([b'"', b",", b"\n", b"\0", b"\xff", b""])
        )
    try:
        data, _ = imported(tmp_path_factory.mktemp("mangled"), *map(bytes, files))
    except InputError as error:
        assert ".csv" in str(error)
    else:
        assert np.isfinite(data.features).all() and np.isfinite(data.semantics).all()


def test_it_points_out_what_the_attributes_cannot_teach(tmp_path):
    classes = edited(CLASSES.assign(fins=["no"] * 29 + ["yes"]), (28, "home", "ice"))
    classes.iloc[27, 1:] = classes.iloc[3, 1:]
    notes = " ".join(imported(tmp_path, FEATURES, classes)[1])
    assert "apart: class 3, class 27." in notes and "the same 'fins'" in notes and "has the 'home' ice" in notes


@pytest.mark.parametrize("train", ["train", ""])
@pytest.mark.parametrize("ids", [np.arange(48) * 7 % 48, np.arange(48), 1000 - 3 * np.arange(48)])
def test_labels_join_by_id_and_leave_the_split_alone(tmp_path, monkeypatch, ids, train):
    monkeypatch.setattr(ParquetSamples, "fewest_rows", 1)
    monkeypatch.setattr(Samples, "block_values", 100)
    table = FEATURES.assign(id=ids, split=[train, "test"] + [train] * 44 + ["test"] * 2)
    whole, _ = imported(tmp_path, table, CLASSES)
    table.drop(columns="label").set_index("id").rename_axis("sample").to_parquet(tmp_path / "x.parquet")
    labels = table[["id", "label"]].assign(comment="", more="").sample(frac=1, random_state=0)
    labels.rename(columns={"id": "sample_id"}).to_csv(tmp_path / "y.csv", index=False)
    with pytest.raises(InputError, match="no column called id"):
        from_table(tmp_path / "x.parquet", tmp_path / "classes.csv", ImportOptions(tmp_path / "y.csv"))
    labels.to_csv(tmp_path / "y.csv", index=False)
    data, _ = from_table(tmp_path / "x.parquet", tmp_path / "classes.csv", ImportOptions(tmp_path / "y.csv"))
    assert data.hashes == whole.hashes and (len(data.test_seen), len(data.test_unseen)) == (1, 2)


@pytest.mark.parametrize(
    "header", ["name,what it looks like", "animal,Description of the animal", "animal,What does it look like?"]
)
def test_a_wordy_header_is_still_a_header(tmp_path, header):
    (path := tmp_path / "classes.csv").write_text(f"{header}\ncat,a small furry hunter\ndog,it barks at strangers\n")
    assert (ClassTable(path).names, ClassTable(path).faults) == (["cat", "dog"], [])


def test_numbers_as_names_survive_a_spreadsheet(tmp_path, clean):
    features = FEATURES.assign(label=[f"{n // 2:03}" for n in range(48)])
    assert content(imported(tmp_path, features, CLASSES.assign(name=np.arange(30.0)))[0]) == content(clean)


def test_descriptions_are_embedded_by_a_sentence_model(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "bird", "that", "swims", "flies", "far"]
    library = hub.library()
    library.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(tmp_path / "model")
    sizes = {
        "vocab_size": 11,
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    library.BertModel(library.BertConfig(**sizes)).save_pretrained(tmp_path / "model")
    classes = CLASSES[["name"]].assign(
        Description=["a bird that swims", "A bird that  swims", "a bird that flies far"] * 10
    )
    data, _ = imported(tmp_path, FEATURES, classes, text_model=str(tmp_path / "model"))
    first, same, other = data.semantics[:3]
    assert data.semantics.shape == (30, 8) and np.allclose(first, same) and not np.allclose(first, other, atol=1e-3)


def test_the_command_stores_all_or_nothing(tmp_path, clean, capsys):
    imported(tmp_path, FEATURES, CLASSES)
    words = ["data", "import", f"--features={tmp_path}/features.csv", f"--out={tmp_path}/out", "--classes"]
    assert main([*words, f"{tmp_path}/features.csv"]) == 2 and len(list(tmp_path.iterdir())) == 2
    assert main([*words, f"{tmp_path}/classes.csv"]) == 0 and "Unseen: class 24," in capsys.readouterr().out
    stored = load_data(f"{tmp_path}/out")
    assert (stored.hashes, stored.columns, content(stored)) == (clean.hashes, ("f0", "f1", "f2"), content(clean))
    assert main([*words, f"{tmp_path}/classes.csv"]) == 2


def test_fetch_unpacks_the_benchmark_and_nothing_outside_its_folder(tmp_path, capsys):
    data = dataclasses.replace(toys.dataset(), name="CUB")
    toys.write(tmp_path / "source", toys.xlsa_files(data))
    with zipfile.ZipFile(tmp_path / "xlsa17.zip", "w") as archive:
        for path in (tmp_path / "source").iterdir():
            archive.write(path, f"xlsa17/data/CUB/{path.name}")
        archive.writestr("../../../escaped", "x")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "xlsa17.zip").read_bytes()[:-200])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        words = ["data", "fetch", "xlsa17", f"--out={tmp_path}/a/b", "--url"]
        statuses = [main([*words, f"http://127.0.0.1:{server.server_port}/{n}.zip"]) for n in ("no", "cut", "xlsa17")]
        server.shutdown()
    assert statuses == [1, 2, 0] and "100%" in capsys.readouterr().err and not list(tmp_path.rglob("escaped"))
    assert [path.name for path in (tmp_path / "a" / "b").iterdir()] == ["CUB"]
    assert load_data(f"{tmp_path}/a/b/CUB").hashes == data.hashes
