"""A model once it is trained: its answers, its probabilities, new classes, and data with no test rows."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tests import toys
from zerodiff_core.data.splits import class_folds, with_test_rows
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.evaluation import estimate
from zerodiff_core.inference.new_classes import with_semantics
from zerodiff_sweep.cli import main

DATA = toys.dataset()
NAMES = ("=1+1", *DATA.class_names[1:])
FEATURES, CLASSES = toys.frames(dataclasses.replace(DATA, class_names=NAMES))
TEST = pd.DataFrame(DATA.features[len(DATA.trainval) :]).add_prefix("f")
TRUTH = np.take(NAMES, DATA.labels[len(DATA.trainval) :])


@pytest.fixture(scope="module")
def fitted():
    """It has not heard of the last two classes."""
    return ZeroShotClassifier(CLASSES[:-2], settings=toys.TINY, folds=2).fit(FEATURES, FEATURES["label"])


@pytest.fixture
def predict(fitted, tmp_path):
    fitted.save(tmp_path / "model")

    def run(table, *options, status=0):
        table.to_csv(tmp_path / "in.csv", index=False)
        assert (
            main(["predict", f"{tmp_path}/model", f"{tmp_path}/in.csv", f"--out={tmp_path}/out.csv", *options])
            == status
        )
        return status or pd.read_csv(tmp_path / "out.csv", dtype={"id": str}, keep_default_na=False)

    return run


@pytest.mark.slow
def test_the_estimator_follows_scikit_learn(fitted):
    probabilities = fitted.predict_proba(TEST)
    assert list(fitted.classes_) == sorted(NAMES[:-2]) and np.allclose(probabilities.sum(1), 1, atol=1e-5)
    assert fitted.score(TEST[:-10], TRUTH[:-10]) > 0.6
    assert (fitted.predict(TEST.iloc[:, ::-1]) == fitted.predict(TEST.to_numpy())).all()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(TEST)
    with pytest.raises(InputError, match="row 1, column 'f0': the value is infinite"):
        fitted.predict(TEST.assign(f0=np.inf))
    for attributes in (DATA.semantics, DATA.semantics > 0.5):
        with pytest.raises(InputError, match="first column holds no names"):
            ZeroShotClassifier(pd.DataFrame(attributes)).fit(DATA.features, DATA.labels)


def test_numbers_as_labels_stay_numbers(tmp_path):
    classes = pd.DataFrame(DATA.semantics).add_prefix("a").reset_index()
    model = ZeroShotClassifier(classes, method="closed_form", among="unseen", folds=1)
    model.fit(DATA.features[DATA.trainval], DATA.labels[DATA.trainval]).save(tmp_path)
    with pytest.raises(InputError, match="unlike zebra"):
        model.add_classes(classes[:1].assign(index="zebra"))
    for each in (model, ZeroShotClassifier.load(tmp_path, among="unseen")):
        assert each.score(DATA.features[DATA.test_unseen], DATA.labels[DATA.test_unseen]) > 0.7


def test_classes_that_look_alike_get_the_same_answers_through_every_door():
    classes = pd.concat([CLASSES, CLASSES[-1:].assign(name="class 100")])
    model = ZeroShotClassifier(classes, method="closed_form", folds=1).fit(FEATURES, FEATURES["label"])
    answers = model.predict(TEST).tolist()
    assert answers == model.model_.predict(TEST) and {"class 29", "class 100"} & set(answers)


def test_the_estimator_keeps_test_rows_out_and_answers_as_y_is_spelt():
    table = pd.concat([FEATURES.assign(split="train"), TEST.assign(label=TRUTH, split="test")])
    model = ZeroShotClassifier(CLASSES, method="closed_form", folds=1).fit(table, y := table["label"].str.upper())
    assert model.model_.seen == toys.SEEN and model.metrics_["h"] > 60 and model.score(table, y) > 0.8
    with pytest.raises(InputError, match="'f0' more than once"):
        model.predict(TEST.rename(columns={"f1": "F0"}))


def test_the_command_keeps_ids_matches_columns_and_writes_no_formula(fitted, predict, monkeypatch):
    monkeypatch.setattr(Samples, "block_values", 100)
    table = pd.concat([TEST] * 8).iloc[:, ::-1].rename(columns=str.upper)
    ids = ["007", "@cmd", "-1+A1", "-5", 'a,"b"', "a=b", *map(str, range(len(table) - 6))]
    answers = predict(table.assign(ID=ids, note="x"), "--top=3")
    assert list(answers) == [
        "id",
        "prediction",
        "score",
        "prediction_2",
        "score_2",
        "prediction_3",
        "score_3",
        "unfamiliar",
    ]
    assert answers["id"].tolist() == ["007", "'@cmd", "'-1+A1", *ids[3:]]
    assert answers["prediction"].tolist() == [name.replace("=", "'=") for name in fitted.predict(table)]
    assert "'=1+1" in set(answers["prediction"])
    assert np.allclose(answers.filter(like="score"), -np.sort(-fitted.predict_proba(table))[:, :3], atol=1e-5)
    one = predict(TEST[:1], "--among=unseen", "--top=99")
    assert sorted(one.filter(like="prediction").iloc[0]) == list(NAMES[24:28]) and "id" not in one


def test_a_fault_anywhere_leaves_the_last_predictions_and_other_files_alone(predict, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Samples, "block_values", 100)
    before, table = predict(TEST), pd.concat([TEST] * 8, ignore_index=True).astype(object)
    table.loc[1150, "f3"] = "oops"
    predict(table, status=2), predict(TEST.drop(columns="f7"), status=2)
    assert (
        "row 1152, column 'f3': 'oops'" in (message := capsys.readouterr().err) and "lacks the column 'f7'" in message
    )
    assert pd.read_csv(tmp_path / "out.csv").equals(before)
    for content in ("\nmine", "prediction,score,checked\n"):
        (tmp_path / "mine.csv").write_text(content)
        assert predict(TEST, f"--out={tmp_path}/mine.csv", status=2) and (tmp_path / "mine.csv").read_text() == content
    predict(TEST, f"--out={tmp_path}/in.csv", status=2)
    assert pd.read_csv(tmp_path / "in.csv").shape == TEST.shape


def test_classes_are_added_and_edited_from_a_table(predict, tmp_path):
    before = predict(TEST)["prediction"]
    CLASSES[-3:].iloc[:, [0, 5, 4, 3, 2, 1]].to_csv(path := tmp_path / "more.csv", index=False)
    after = predict(TEST, f"--classes={path}")["prediction"]
    assert (after[-10:] == TRUTH[-10:]).mean() > 0.5 and ((after == before) | after.isin(NAMES[-2:])).all()
    CLASSES[24:26].assign(name=["CLASS 25", "class 24"]).to_csv(path, index=False)
    swapped = predict(TEST, f"--classes={path}")["prediction"]
    assert set(swapped[before == "class 24"].mode()) == {"class 25"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "changes"),
    [(name, {}) for name in (*toys.ON_FEATURES, toys.EXAMPLE, toys.VARIANT)]
    + [("zerodiff", {"classifier.kind": "softmax"})],
)
def test_added_classes_do_as_well_as_if_they_had_been_there(runtime, method, changes):
    recipe = toys.recipe_of(method, changes | {"checkpoints": 1, "model.length": 60, "synthesis.n_syn": 60})
    model = toys.trial(DATA, recipe, runtime, folds=1)[1].predictor
    cut = {
        name: x[..., :-3]
        for name, x in model.state.items()
        if name.startswith("classifier") and x.ndim and "centre" not in name
    }
    state = model.state | cut | {"semantics": model.state["semantics"][:-3]}
    fewer = dataclasses.replace(model, class_names=model.class_names[:-3], state=state)
    more = with_semantics(fewer, model.class_names, DATA.semantics)
    first, second = (each.scores(DATA.features) for each in (model, more))
    assert np.corrcoef(first[:, -3:].ravel(), second[:, -3:].ravel())[0, 1] > (0.85 if method == "zla" else 0.93)
    assert abs(first[:, -3:].mean() - second[:, -3:].mean()) < 0.3 * first.std()
    with pytest.raises(InputError, match="holds no code"):
        with_semantics(
            dataclasses.replace(fewer, source="" if recipe.source else "print()"), model.class_names, DATA.semantics
        )


def test_probabilities_are_calibrated(runtime):
    data = toys.dataset(rows=30, noise=2.5)
    model = toys.trial(data, toys.recipe_of("closed_form"), runtime, folds=4)[1].predictor
    rows = np.concatenate([data.test_seen, *[data.test_unseen] * 4])
    confidence, best = model.probabilities(data.features[rows]).max(1)
    accuracy = np.mean(best.numpy() == data.labels[rows])
    assert 0.3 < accuracy < 0.8 and confidence.mean() == pytest.approx(accuracy, abs=0.1)


@pytest.mark.slow
def test_a_fresh_process_predicts_with_no_platform_and_no_pickle(fitted, tmp_path):
    fitted.save(tmp_path)
    np.save(tmp_path / "x.npy", TEST)
    program = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "optuna", "transformers", "zerodiff_sweep"]))
import numpy, zerodiff_core.predictor
sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit(1))
print(*zerodiff_core.predictor.Predictor.load(".").predict(numpy.load("x.npy")), sep="\\n")
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.splitlines() == fitted.predict(TEST).tolist()


def untested(data, classes=toys.SEEN):
    rows, none = data.trainval[data.labels[data.trainval] < classes], data.trainval[:0]
    return dataclasses.replace(data, trainval=rows, test_seen=none, test_unseen=none, sampleless=(28, 29))


def test_the_classes_of_an_estimate_chose_nothing(runtime, monkeypatch):
    data, choices, confirm = untested(DATA), [], estimate.confirm
    [fold] = class_folds(data, 1, 1)
    monkeypatch.setattr(estimate, "confirm", lambda *arguments: choices.append(arguments[3]) or confirm(*arguments))
    features = data.features.copy()
    features[fold.held_out] = np.random.default_rng(0).permutation(features[fold.held_out])
    clean, noisy = (
        estimate.estimate(each, [fold], [toys.recipe_of("closed_form")], runtime, print)[0]
        for each in (data, dataclasses.replace(data, features=features))
    )
    assert choices[0] == choices[1] and noisy["h"]["mean"] < clean["h"]["mean"] / 2
    assert (clean["t1"]["chance"], clean["h"]["chance"]) == pytest.approx((100 / 6, 100 / 24))


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "words"), [(24, "groups of about 6"), (12, "rough estimate"), (6, "too few to")])
def test_training_with_no_test_rows_gives_an_estimate_or_says_why_not(tmp_path, capsys, classes, words):
    FEATURES[: 12 * classes].to_csv(tmp_path / "f.csv", index=False), CLASSES.to_csv(tmp_path / "c.csv", index=False)
    assert (
        main(["data", "import", f"--features={tmp_path}/f.csv", f"--classes={tmp_path}/c.csv", f"--out={tmp_path}/d"])
        == 0
    )
    assert main(["train", f"--data={tmp_path}/d", "--method=closed_form", f"--out={tmp_path}/out"]) == 0
    metrics, printed = json.loads((tmp_path / "out/metrics.json").read_text()), capsys.readouterr().out
    assert words in printed and ("rough" in printed) == (classes == 12) and "h" not in metrics
    if h := (metrics["estimate"] or {}).get("h"):
        assert max(h["chance"], h["low"]) < h["mean"] < h["high"] and metrics["estimate"]["rough"] == (classes == 12)
    assert bool(h) == (classes > 6) and len(ZeroShotClassifier.load(tmp_path / "out").classes_) == 30


@pytest.mark.slow
def test_a_sweep_with_no_test_rows_holds_classes_out_and_ships_a_model_of_all(tmp_path, make_sweep):
    FEATURES.to_csv(tmp_path / "f.csv", index=False), CLASSES.to_csv(tmp_path / "c.csv", index=False)
    main(["data", "import", f"--features={tmp_path}/f.csv", f"--classes={tmp_path}/c.csv", f"--out={tmp_path}/d"])
    sweep = make_sweep(data=[f"{tmp_path}/d"], methods=["closed_form"], set={}, trials=1, seeds=1)
    log = sweep.run_here()
    assert "from 6 held-out classes" in log and "Chance is 16.7 for T1" in log and "Range of H" in log
    model = ZeroShotClassifier.load(sweep.out / sweep.rows("results.csv")[0]["model"])
    assert (model.model_.seen, len(model.classes_)) == (24, 30) and model.score(TEST, TRUTH) > 0.6
    reserved = with_test_rows(untested(DATA))
    assert not set(reserved.unseen) & set(reserved.seen) and not set(reserved.test_seen) & set(reserved.trainval)
    with pytest.raises(InputError, match="too few to estimate"):
        with_test_rows(untested(DATA, 7))


@pytest.mark.parametrize(
    "parameters", [{"folds": 0}, {"folds": 1.5}, {"seed": -1}, {"device": "gpu"}, {"among": "new"}]
)
def test_the_estimator_refuses_a_bad_parameter_by_name(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ZeroShotClassifier(CLASSES, **parameters).fit(FEATURES, FEATURES["label"])


def test_a_loaded_model_gives_its_synthetic_rows_and_raw_scores(fitted, tmp_path):
    fitted.save(tmp_path)
    model = ZeroShotClassifier.load(tmp_path).model_
    names, real = model.class_names[model.seen :], model.embed(TEST)
    means = np.stack([real[name == TRUTH].mean(0) for name in names])
    made = np.stack([model.synthesize(name, 30).mean(0) for name in names])
    assert ((made - made.mean(0)) @ (means - means.mean(0)).T).argmax(1).tolist() == list(range(len(names)))
    assert np.array_equal(model.synthesize(names[0]), model.synthesize(names[0]))
    assert not np.array_equal(model.synthesize(names[0]), model.synthesize(names[0], seed=1))
    penalties = model.raw_scores(TEST) - model.scores(TEST)
    assert model.penalty and np.allclose(penalties, model.penalty * (np.arange(28) < model.seen), atol=1e-5)
