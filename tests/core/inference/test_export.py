"""A model outside zerodiff: as ONNX, and as an MLflow model."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

from tests import toys
from zerodiff_core.adaptation import adapt
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.inference.export import export_onnx
from zerodiff_core.predictor import Predictor

pytestmark = pytest.mark.slow
DATA = toys.dataset()


def assert_same_answers(model, x, folder):
    export_onnx(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    labels, probabilities = session.run(["label", "probabilities"], {"features": x.astype(np.float32)})
    assert labels.tolist() == model.predict(x) and np.allclose(probabilities, model.probabilities(x), atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == model.class_names


@pytest.mark.parametrize("method", ["zerodiff", "closed_form", "cegan", "eszsl", "dap", toys.SCORER])
@pytest.mark.parametrize("shape", [np.positive, np.exp])
def test_the_onnx_file_answers_as_predict_does(runtime, tmp_path, method, shape):
    data = replace(DATA, features=shape(DATA.features))
    model = toys.trial(data, toys.recipe_of(method, {"model.length": 20}), runtime, folds=1)[1].predictor
    x = data.features - 0.1
    x[::7, 3] = np.nan
    assert_same_answers(adapt(model, data.features[-20:], data.labels[-20:]).model, x, tmp_path)


def test_so_does_that_of_a_column_with_a_large_offset_and_that_of_an_earlier_release(runtime, tmp_path):
    data = replace(DATA, features=DATA.features.astype(np.float32).astype(float) + np.eye(20)[0] * 1e5)
    model = toys.trial(data, toys.recipe_of("eszsl"), runtime, folds=1)[1].predictor
    assert_same_answers(model, data.features.astype(np.float32), tmp_path)
    assert_same_answers(
        Predictor.load(next(toys.STORED.glob("sweep-2/artifacts/*zerodiff*/*/model"))), DATA.features, tmp_path
    )
    with pytest.raises(InputError, match="takes images"):
        export_onnx(Predictor.load(toys.STORED / "images-model-2"), tmp_path / "model.onnx")


def test_the_mlflow_model_has_a_signature_an_example_and_requirements(tmp_path):
    import mlflow

    features, classes = toys.frames()
    features = features.assign(site=["north", "south", "east"] * 96, count=np.arange(288) % 7)
    model = ZeroShotClassifier(classes, method="eszsl", folds=1).fit(features, features["label"])
    model.save(tmp_path)
    served = mlflow.pyfunc.load_model(str(tmp_path))
    assert served.metadata.get_input_schema().required_input_names() == [*model.model_.columns, "site"]
    example = served.metadata.load_input_example(str(tmp_path))
    assert list(served.predict(example)) == served.metadata.get_output_schema().input_names()
    answers = served.predict(features.assign(id=range(288)), {"top": 2})
    assert answers["prediction"].tolist() == model.predict(features).tolist() and answers["id"].equals(
        pd.Series(range(288))
    )
    assert f"torch=={torch.__version__.partition('+')[0]}\n" in (tmp_path / "requirements.txt").read_text()
