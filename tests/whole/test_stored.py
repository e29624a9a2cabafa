"""What earlier releases stored still opens. The samples in `stored/` are never made again: add new ones beside them."""

import json
import shutil
from base64 import b64encode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import toys
from tests.sweep.harness import main_without_ray
from zerodiff_core.data import load_data
from zerodiff_core.errors import InputError
from zerodiff_core.inference.new_classes import with_semantics
from zerodiff_core.predictor import Predictor
from zerodiff_core.serving import Served

STORED = Path(__file__).parents[1] / "stored"
DATA = toys.dataset()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sweep-1", "sweep-2"])
def test_a_sweep_keeps_its_rows_until_it_is_run_again_and_then_says_why(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    toys.write(Path("toy"), toys.xlsa_files(DATA))
    out = shutil.copytree(STORED / name, tmp_path / "out")
    before = {path: path.read_bytes() for path in out.glob("record/*/*")}
    stored = sorted(run["scores"]["h"] for run in map(json.loads, before.values()) if run["seed"] == 0)
    assert main_without_ray(["status", out]) == main_without_ray(["report", out]) == 0
    assert "Finished." in capsys.readouterr().out and "closed_form" in (out / "report.html").read_text()
    assert sorted(pd.read_csv(out / "results.csv")["h"]) == pytest.approx(stored)

    assert main_without_ray(["sweep", STORED / "study.yaml", "--out", out, "--cache=cache"]) == 0
    assert "earlier zerodiff" in capsys.readouterr().out.partition(" on cpu in ")[0]
    assert before == {path: path.read_bytes() for path in before} and len(pd.read_csv(out / "results.csv")) == 2
    assert sorted(pd.read_csv(out / "superseded/results.csv")["h"]) == pytest.approx(stored)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("sweep-*/artifacts/*/*/model")), ids=lambda path: "/".join(path.parts[-5:-2])
)
def test_a_model_predicts_what_its_run_scored(path):
    run = json.loads((path.parents[3] / "record" / path.parts[-3] / f"{path.parts[-2]}.json").read_bytes())
    model, truth = Predictor.load(path), np.take(DATA.class_names, DATA.labels)
    best = np.take(model.class_names, model.probabilities(DATA.features).argmax(1))
    assert 100 * (best == truth)[DATA.test_unseen].mean() == pytest.approx(run["scores"]["u"])
    assert 100 * (model.predict(DATA.features) == truth)[DATA.test_seen].mean() == pytest.approx(run["scores"]["s"])
    more = [*model.class_names, "new"], np.vstack([DATA.semantics, -DATA.semantics[0]])
    if "sweep-1" in path.parts:
        with pytest.raises(InputError, match="format 1"):
            with_semantics(model, *more)
    else:
        assert with_semantics(model, *more).scores(DATA.features).shape == (len(truth), 31)


def test_imported_tables_and_images_open_whole():
    tables, images = (load_data(str(STORED / name)) for name in ("tables-1", "images-1"))
    assert (tables.features.shape, tables.columns, len(tables.unseen)) == ((48, 3), ("f0", "f1", "f2"), 6)
    assert [each["kind"] for each in tables.attributes] == ["number"] * 5 + ["yes/no", "category"]
    assert {images.images.read(row)[:4] for row in range(len(images.labels))} == {b"\x89PNG"}
    assert (len(images.trainval), len(images.test_seen), len(images.test_unseen)) == (12, 24, 12)


@pytest.mark.slow
def test_a_model_of_images_answers_as_it_did():
    images, folder = load_data(str(STORED / "images-1")).images, STORED / "images-model-2"
    answers = Served(Predictor.load(folder)).predict({"image": [b64encode(images.read(i)) for i in range(0, 48, 4)]})
    expected = pd.read_csv(folder / "answers.csv")
    pd.testing.assert_frame_equal(answers.drop(columns="unfamiliar"), expected, check_dtype=False, atol=0.01)
