"""Texts as samples, and sentence models run as their files say."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

from tests import toys
from zerodiff_core.encoders.hub import library
from zerodiff_core.encoders.sentences import embed_classes, fetch_sentence_model
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.predictor import Predictor
from zerodiff_core.serving import Served
from zerodiff_sweep.cli import main

pytestmark = pytest.mark.slow
NAMES = [f"{first}{second}ra" for first in "bcdf" for second in "aeio"]
FILLERS = [f"{first}{second}lo" for first in "ghkm" for second in "aeiou"]


def texts(rows, seed):
    """Each has its class's name among other words."""
    rng, labels = np.random.default_rng(seed), np.repeat(NAMES, rows)
    return pd.DataFrame({"text": [" ".join([*rng.choice(FILLERS, 3), name]) for name in labels], "label": labels})


TRAIN, TEST = texts(8, 0)[: 12 * 8], texts(6, 1)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return toys.sentence_model(tmp_path_factory.mktemp("encoder"), NAMES + FILLERS)


@pytest.mark.parametrize("pooling", ["cls_token", "mean_tokens"])
def test_a_models_own_pooling_and_prompt_are_used(tmp_path, pooling):
    name = toys.sentence_model(tmp_path, NAMES, pooling)
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"passage": "bara "}}))
    tokens = library().AutoTokenizer.from_pretrained(name)("bara cera dira", return_tensors="pt")
    states = library().AutoModel.from_pretrained(name)(**tokens).last_hidden_state
    expected = normalize(states[:, 0] if pooling == "cls_token" else states.mean(1))
    found = embed_classes([["cera dira"], ["cera " * 9]], fetch_sentence_model(name))
    torch.testing.assert_close(found[:1], expected.detach(), atol=1e-5, rtol=0)


def test_descriptions_that_differ_past_the_models_length_differ(encoder):
    first, second = embed_classes([["galo " * 40 + name] for name in NAMES[:2]], fetch_sentence_model(encoder))
    assert first @ second < 0.9999


def trained(folder, encoder, table, *options):
    table.to_csv(folder / "train.csv", index=False), TEST.to_csv(folder / "test.csv", index=False)
    pd.DataFrame({"name": NAMES}).to_csv(folder / "names.csv", index=False)
    own = shutil.copytree(encoder, folder / "encoder")
    words = [f"--features={folder}/train.csv", f"--classes={folder}/names.csv", f"--text-model={own}"]
    assert main(["data", "import", *words, f"--out={folder}/data"]) == 0
    assert main(["train", f"--data={folder}/data", f"--out={folder}/run", "--folds=1", *options]) == 0
    return ZeroShotClassifier.load(folder / "run")


def test_texts_go_through_every_door_with_no_encoder_at_hand(tmp_path, encoder):
    model = trained(tmp_path, encoder, TRAIN.assign(urgent=["yes", "no"] * 48), "--method=closed_form")
    shutil.rmtree(tmp_path / "encoder")
    (new := TEST.assign(urgent="no")).to_csv(tmp_path / "test.csv", index=False)
    assert main(["predict", f"{tmp_path}/run", f"{tmp_path}/test.csv", f"--out={tmp_path}/out.csv"]) == 0
    answers = pd.read_csv(tmp_path / "out.csv")["prediction"].tolist()
    assert answers == model.predict(new).tolist() == Served(model.model_).predict(new)["prediction"].tolist()
    assert (answers == TEST["label"])[12 * 6 :].mean() > 0.8 and model.model_.settings["names.weight"] > 0


def test_the_estimator_fits_on_a_list_of_texts_and_adds_a_class_by_name(encoder):
    model = ZeroShotClassifier(pd.DataFrame({"name": NAMES[:-1]}), method="eszsl", folds=1, text_model=encoder)
    model.fit(TRAIN["text"].tolist(), TRAIN["label"]).add_classes(pd.DataFrame({"name": NAMES[-1:]}))
    assert model.score(TEST["text"][-6:], TEST["label"][-6:]) > 0.8


@pytest.mark.parametrize("classes", [0, 3])
def test_too_few_labels_give_the_encoders_own_classifier_which_adapt_improves(tmp_path, encoder, capsys, classes):
    model = trained(tmp_path, encoder, TRAIN[: 8 * classes] if classes else TRAIN[["text"]])
    assert "the encoder's own classifier" in capsys.readouterr().out and model.model_.seen == classes
    pretrained = fetch_sentence_model(encoder)
    cosines = embed_classes(TEST[["text"]].to_numpy(), pretrained) @ embed_classes([[n] for n in NAMES], pretrained).T
    if not classes:
        assert model.predict(TEST["text"]).tolist() == np.take(NAMES, cosines.argmax(1)).tolist()
    # Users say two words for the last class that its name does not suggest.
    slang = pd.DataFrame({"text": [f"galo galo kilo {word}" for word in FILLERS], "label": NAMES[-1]})
    given = pd.concat([texts(5, 2)[:-5], slang[:10]])
    assert model.score(slang["text"][10:], slang["label"][10:]) < 0.5
    model.adapt(given["text"], given["label"]).save(tmp_path / "adapted")
    assert model.score(slang["text"][10:], slang["label"][10:]) > 0.8
    assert Predictor.load(tmp_path / "adapted").class_names == model.model_.class_names


def test_a_sweep_marks_rows_that_read_names_and_adds_the_encoder_alone(tmp_path, encoder, make_sweep):
    trained(tmp_path, encoder, TRAIN, "--method=encoder_alone")
    methods = {"eszsl": {}, "blind": {"method": "eszsl", "set": {"names.weight": 0}}}
    sweep = make_sweep(data=[f"{tmp_path}/data"], methods=methods, set={}, trials=1, seeds=1, folds=1)
    log = sweep.run_here("--adapt")
    rows = {row["method"]: row for row in sweep.rows("results.csv")}
    assert {name: row["reads_names"] for name, row in rows.items()} == {
        "eszsl": "True",
        "blind": "False",
        "encoder_alone": "True",
    }
    assert all(float(row["h_adapted"]) > 0 for row in rows.values())
    assert "eszsl †" in log and "blind †" not in log and "H, adapted" in log
    assert {row["against"] for row in sweep.rows("comparisons.csv") if row["method"] == "eszsl"} == {"encoder_alone"}
