"""The files that make a model's folder an MLflow model. Writing them needs no import of MLflow."""

import base64
import importlib.metadata
import io
import json
import platform
from collections.abc import Sequence
from typing import Any

import yaml
from PIL import Image

from zerodiff_core import __version__
from zerodiff_core.runtime.files import as_json

EXAMPLE = "input_example.json"
OUTPUTS = {"prediction": "string", "score": "float", "unfamiliar": "boolean"}
PARAMETERS = {"top": ("long", 1), "among": ("string", "all"), "new_share": ("double", 0.5)}
LIBRARIES = (
    "torch",
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "safetensors",
    "pillow",
    "pyyaml",
    "filelock",
)
CELLS = {"yes/no": "no", "date": "2026-03-31 12:00:00", "words": "", "text": "an example"}


def mlflow_files(
    takes: str, columns: Sequence[str], reading: Sequence[dict[str, Any]], means: Sequence[float]
) -> dict[str, bytes]:
    """The example is made of the features' means, and is no training row."""
    example: dict[str, Any] = dict(zip(columns, means, strict=False))
    for each in reading:
        if each["kind"] in (*CELLS, "category"):
            example[each["name"]] = CELLS.get(each["kind"], each.get("values", [""])[0])
    if takes == "images":
        Image.new("RGB", (8, 8), "grey").save(content := io.BytesIO(), "PNG")
        example = {"image": base64.b64encode(content.getvalue()).decode()}
    # MLflow would refuse a whole number in a column of doubles, and drops the columns that are not listed.
    ids = ["id", *(each["name"] for each in reading if each["kind"] == "id")]
    inputs = [{"type": "any", "name": name, "required": name in example} for name in dict.fromkeys([*example, *ids])]
    table = {"columns": list(example), "data": [list(example.values())]} if example else {"data": [list(means)]}
    model = {
        "flavors": {
            "python_function": {"loader_module": "zerodiff_core.serving", "python_version": platform.python_version()}
        },
        "saved_input_example_info": {
            "artifact_path": EXAMPLE,
            "type": "dataframe",
            "pandas_orient": "split" if example else "values",
        },
        "signature": {
            "inputs": json.dumps(inputs) if example else None,  # MLflow would take an id among nameless columns for one
            "outputs": json.dumps([{"type": kind, "name": name, "required": True} for name, kind in OUTPUTS.items()]),
            "params": json.dumps(
                [
                    {"name": name, "type": kind, "default": default, "shape": None}
                    for name, (kind, default) in PARAMETERS.items()
                ]
            ),
        },
    }
    return {
        "MLmodel": yaml.safe_dump(model).encode(),
        EXAMPLE: as_json(table),
        "requirements.txt": _requirements(takes),
    }


def _requirements(takes: str) -> bytes:
    """zerodiff is only named in a comment, since a package index may hold another project of that name."""
    names = LIBRARIES if takes == "features" else (*LIBRARIES, "transformers", "tqdm")
    pins = [f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in names]
    return "\n".join([f"# and zerodiff {__version__} or later, from your own checkout or wheel", *pins, ""]).encode()
