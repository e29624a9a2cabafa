"""`zerodiff export`: a model of numeric features as one ONNX file, traced from the code that `predict` runs."""

import importlib.util
import io
import json
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from zerodiff_core import __version__
from zerodiff_core.data.tables.reading import FEATURES
from zerodiff_core.errors import InputError, some
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.files import write_whole

OPSET = 17


class _Traced(nn.Module):
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> Tensor:
        return self.model.probabilities(features)


def export_onnx(model: Predictor, out: Path) -> None:
    _check(model, out)
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    # A blank and values of both signs make the trace take the general branch wherever the code has a quicker one.
    example = torch.tensor([[-1e30], [1e30], [torch.nan if "familiar.mean" in model.state else 0]]).repeat(
        1, model.width
    )
    model.probabilities(torch.zeros(1, model.width))  # builds all that is built once, outside the trace
    names, rows = ["features", "probabilities"], {0: "rows"}
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as content:
        torch.onnx.export(
            _Traced(model),
            (example,),
            content,  # type: ignore[arg-type]
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes=dict.fromkeys(names, rows),
            opset_version=OPSET,
            dynamo=False,
        )
        exported = onnx.load_from_string(content.getvalue())
    graph = exported.graph
    graph.initializer.append(numpy_helper.from_array(np.array(model.class_names, object), "class_names"))
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["class_names", "best"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.STRING, ["rows"]))
    described = {
        "class_names": model.class_names,
        "columns": model.columns,
        "seen": model.seen,
        "zerodiff": __version__,
    }
    helper.set_model_props(exported, {name: json.dumps(value) for name, value in described.items()})
    write_whole(out, exported.SerializeToString())


def _check(model: Predictor, out: Path) -> None:
    if not importlib.util.find_spec("onnx"):
        raise InputError("export needs onnx: install the extra, `zerodiff[onnx]`")
    if model.takes != "features":
        raise InputError(f"only a model of numeric features can be exported, and this one takes {model.takes}")
    if others := [each["name"] for each in model.reading if each["kind"] in FEATURES]:
        raise InputError(
            f"only a model of numeric features can be exported: import again with {some(others)} in --ignore"
        )
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"give --out a file name that ends in .onnx, and not {out}")
