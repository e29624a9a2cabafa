"""Examples and unlabelled rows improve a model, and do it no harm."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import toys
from zerodiff_core.adaptation import UNLABELLED, adapt
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.evaluation.adapted import HeldOut, choose_trust
from zerodiff_core.evaluation.protocol import confirm, validate, with_trust
from zerodiff_core.inference import adapting
from zerodiff_core.inference.inputs import Batch
from zerodiff_core.inference.new_classes import with_semantics
from zerodiff_core.predictor import Predictor
from zerodiff_sweep.cli import main

SEEN, CLASSES, WIDTH = 24, 32, 24


def world(rows, seed):
    """Descriptions tell only part of where a class lies, so there is something left to learn."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    semantics = fixed.normal(size=(CLASSES, 6))
    means = semantics @ fixed.normal(size=(6, WIDTH)) / 2.5 + 0.6 * fixed.normal(size=(CLASSES, WIDTH))
    labels = np.repeat(np.arange(CLASSES), rows)
    x = means[labels] + 1.0 * rng.normal(size=(len(labels), WIDTH))
    return HeldOut(x.astype(np.float32), labels), semantics.astype(np.float32)


(TRAIN, SEMANTICS), (POOL, _), (TEST, _) = world(30, 1), world(30, 2), world(30, 3)


def dataset(train):
    rows = np.arange(len(train.x) + len(TEST.x))
    trainval, test = rows[: len(train.x)], rows[len(train.x) :]
    labels, names = np.concatenate([train.labels, TEST.labels]), tuple(f"class {c}" for c in range(CLASSES))
    known = np.isin(TEST.labels, train.labels)
    return replace(
        toys.dataset(),
        features=np.vstack([train.x, TEST.x]),
        labels=labels,
        semantics=SEMANTICS,
        class_names=names,
        trainval=trainval,
        test_seen=test[known],
        test_unseen=test[~known],
    )


DATA = dataset(TRAIN[TRAIN.labels < SEEN])
QUICK = {"kernel.width": 0.1, "kernel.ridge": 0.1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    runtime = toys.runtime(tmp_path_factory.mktemp("cache"))
    return toys.trial(DATA, toys.recipe_of("closed_form", QUICK), runtime, folds=4)[1].predictor


def same(first, second):
    return torch.allclose(first.score_tensor(TEST.x), second.score_tensor(TEST.x), atol=1e-5)


def test_a_pool_helps_and_leaves_the_old_model_as_it_was(model):
    before = TEST.h(model)
    assert TEST.h(POOL.as_pool(model)) > before + 4 and TEST.h(model) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "changes"), [("eszsl", {}), ("zerodiff", {}), ("vaegan", {"classifier.kind": "softmax"})]
)
def test_every_kind_of_method_learns_from_a_pool_and_from_examples(runtime, method, changes):
    model = toys.trial(DATA, toys.recipe_of(method, changes), runtime)[1].predictor
    assert min(TEST.h(POOL.as_pool(model)), TEST.h(POOL.as_examples(model, 5))) > TEST.h(model) + 1


RNG = np.random.default_rng(0)
POOLS = {
    "known classes only": POOL[POOL.labels < SEEN],
    "one known class": POOL[POOL.labels == 3],
    "one new class": POOL[POOL.labels == 27],
    "a long tail": POOL[RNG.random(len(POOL.x)) < 1 / (1 + POOL.labels % 8)],
    "ten rows": POOL[RNG.permutation(len(POOL.x))[:10]],
    "junk": HeldOut(20 * RNG.normal(size=(500, WIDTH)).astype(np.float32), np.zeros(500, int)),
}


@pytest.mark.parametrize("kind", POOLS)
def test_no_kind_of_pool_does_harm(model, kind):
    assert TEST.h(POOLS[kind].as_pool(model)) > TEST.h(model) - 1.5


def test_absent_classes_are_found_and_junk_is_unfamiliar(model):
    pool = POOL[POOL.labels < 28]
    support = adapt(model, pool.x, np.full(len(pool.x), UNLABELLED)).pool
    assert support[28:].sum() < 10 < support[SEEN:28].mean() and not support[:SEEN].any()
    shuffled = np.random.default_rng(0).permuted(TEST.x, axis=0) * 2
    assert model.unfamiliar(shuffled).float().mean() > 0.95 and model.unfamiliar(POOLS["junk"].x).all()
    assert model.unfamiliar(TEST.x[TEST.labels >= SEEN]).float().mean() < 0.1


def recall(model):
    new = TEST[TEST.labels >= SEEN]
    return 100 * np.mean(np.array(model.predict(new.x)) == np.take(DATA.class_names, new.labels))


def test_examples_help_through_adapt_and_through_training_alike(model, runtime):
    recalls = [recall(POOL.as_examples(model, count)) for count in (0, 1, 3, 5)]
    assert recalls == sorted(recalls) and recalls[-1] > recalls[0] + 2
    rows = np.concatenate([np.flatnonzero(POOL.labels == c)[:5] for c in range(SEEN, CLASSES)])
    both = HeldOut(
        np.vstack([DATA.features[DATA.trainval], POOL.x[rows]]),
        np.append(DATA.labels[DATA.trainval], POOL.labels[rows]),
    )
    _, result = toys.trial(dataset(both), toys.recipe_of("closed_form", QUICK), runtime, folds=4)
    assert (result.predictor.trained, result.predictor.seen) == (SEEN, CLASSES)
    assert recall(result.predictor) == pytest.approx(recalls[-1], abs=2)


def test_rows_count_once_and_a_corrected_label_takes_the_wrong_one_back(model):
    labels = np.where(np.arange(len(POOL.x)) % 5, UNLABELLED, POOL.labels)
    once = adapt(model, POOL.x, labels).model
    again = adapt(once, POOL.x[::-1].copy(), labels[::-1].copy())
    assert same(once, again.model) and again.known > 0.9 * len(labels) and not again.examples.any()
    assert same(once, adapt(model, np.vstack([POOL.x] * 2), np.tile(labels, 2)).model)
    x, right = POOL.x[-5:], POOL.labels[-5:]
    corrected = adapt(adapt(model, x, right - 1).model, x, right).model
    assert same(corrected, adapt(model, x, right).model) and not same(corrected, model)


@pytest.mark.slow
@given(st.integers(0, 99), st.integers(1, 400))
def test_a_streams_sample_depends_on_neither_order_nor_batches(model, seed, size):
    rng = np.random.default_rng(seed)
    labels = np.where(POOL.labels < 30, UNLABELLED, POOL.labels)

    def sample(order, size):
        parts = np.split(order, range(size, len(order), size))
        return adapting._sample(model, ((Batch(POOL.x[rows], None, None), labels[rows]) for rows in parts))[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapting, "POOL_ROWS", (50, 50))
        patch.setattr(adapting, "MOST_EXAMPLES", 7)
        whole, streamed = sample(np.arange(len(labels)), 10**6), sample(rng.permutation(len(labels)), size)
    assert np.array_equal(whole.x, streamed.x) and np.unique(whole.labels, return_counts=True)[1].tolist() == [50, 7, 7]


def test_a_class_can_be_added_after_adapting(model):
    adapted = POOL.as_pool(model)
    more = with_semantics(adapted, [*model.class_names, "new"], np.vstack([SEMANTICS, -SEMANTICS[0]]))
    assert TEST.h(more) == pytest.approx(TEST.h(adapted), abs=3) and more.scores(TEST.x).shape[1] == CLASSES + 1


@pytest.mark.slow
def test_scrambled_test_labels_change_no_adapted_model(runtime, monkeypatch):
    recipe, folds, made = toys.recipe_of("closed_form", QUICK), class_folds(DATA, 1, 2), []
    as_pool = HeldOut.as_pool
    labels = DATA.labels.copy()
    for rows in (DATA.test_seen, DATA.test_unseen):
        labels[rows] = np.random.default_rng(0).permutation(labels[rows])
    scores = []
    for data in (DATA, replace(DATA, labels=labels)):
        *_, choice = validate(data, folds, recipe, runtime)
        choice = with_trust(data, folds, recipe, choice, runtime)
        with monkeypatch.context() as patch:
            patch.setattr(HeldOut, "as_pool", lambda *arguments: made.append(as_pool(*arguments)) or made[-1])
            scores.append(confirm(data, final_split(data, 1, 0), recipe, choice, runtime, adapt=True).scores)
    assert len(made) == 4 and all(toys.same_tensors(made[i].state, made[i + 2].state) for i in (0, 1))
    assert scores[0]["h_adapted"] > scores[0]["h"] + 3 > scores[1]["h_adapted"]


def test_validation_keeps_the_usual_trust_unless_another_is_clearly_better():
    assert choose_trust([[[50.4, 50, 50, 50], [40, 41, 42, 45]]]) == {"examples": 1 / 8, "pool": 0}


def test_the_share_of_new_classes_moves_their_odds_by_bayes_rule(model):
    usual, rare = (model.probabilities(TEST.x, new_share=share).double() for share in (0.5, 0.1))
    odds = [each[:, SEEN:].sum(1) / each[:, :SEEN].sum(1) for each in (usual, rare)]
    assert torch.allclose(odds[0], 9 * odds[1], rtol=1e-3)


def test_a_known_class_keeps_its_own_rows_whatever_the_penalty(runtime):
    recipe = toys.recipe_of("closed_form", QUICK)
    *_, choice = validate(DATA, class_folds(DATA, 1, 1), recipe, runtime)
    result = confirm(DATA, final_split(DATA, 1, 0), recipe, replace(choice, penalty=1), runtime)
    assert min(result.by_class["seen"]) > 10 and result.scores["s"] > 50


def test_the_commands_adapt_and_evaluate(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    before = {path: path.read_bytes() for path in tmp_path.glob("model/*")}
    pool = pd.DataFrame(POOL.x).add_prefix("f").assign(Kind=np.take(DATA.class_names, POOL.labels))[POOL.labels < 31]
    pool.assign(Kind=pool["Kind"].where(pool.index >= 925)).to_csv("pool.csv", index=False)
    pd.DataFrame(TEST.x).add_prefix("f").assign(label=np.take(DATA.class_names, TEST.labels)).to_csv(
        "test.csv", index=False
    )
    assert main(["adapt", "model", "pool.csv", "--label-column=kind", "--out=new"]) == 0
    said = capsys.readouterr().out
    assert "Read 5 examples and 925" in said and "Learnt from examples: class 30 (5)" in said
    assert "class 31" in said.partition("seem absent")[2] and "Most worth labelling next: sample " in said
    assert main(["adapt", "model", "pool.csv", "--label-column=kind", "--out=model"]) == 2
    assert before == {path: path.read_bytes() for path in before}

    assert main(["evaluate", "new", "test.csv", "--out=scores.json"]) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["h"] == pytest.approx(TEST.h(Predictor.load("new"))) and scores["h"] > TEST.h(model) + 3
    assert len(scores["classes"]) == CLASSES and scores["confusions"]
    assert main(["evaluate", "new", "test.csv", "--out=new/model.json"]) == 2

    pool.assign(Kind="clas 3").to_csv("typo.csv", index=False)
    assert main(["adapt", "model", "typo.csv", "--label-column=kind", "--out=never"]) == 2
    assert "did you mean 'class 3'" in capsys.readouterr().err and not (tmp_path / "never").exists()
    in_python = ZeroShotClassifier.load("model").adapt(POOL.x[:930], pool["Kind"].where(pool.index >= 925))
    assert same(in_python.model_, Predictor.load("new"))
