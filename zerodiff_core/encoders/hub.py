"""Pretrained models by a name on the Hugging Face hub, or from a folder. No pickle is read, and no code fetched."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zerodiff_core.errors import InputError


def library() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import transformers
    except ImportError:
        raise InputError("images and text need transformers: install the extra, `zerodiff[pretrained]`") from None
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which we leave out
    transformers.logging.disable_progress_bar()
    return transformers


def pretrained(kind: str, name: str, **options: Any) -> Any:
    with _loading(name):
        return getattr(library(), kind).from_pretrained(name, trust_remote_code=False, **options)


def read_json(name: str, file: str) -> dict[str, Any]:
    """Empty if the model has no such file."""
    with _loading(name):
        path = library().utils.cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return dict(json.loads(Path(path).read_bytes())) if path else {}


def plain_config(given: dict[str, Any], types: Sequence[str]) -> Any:
    """With only the keys that are particular to its type, since some of those that all types share fetch code."""
    if (kind := given.get("model_type")) not in types:
        raise InputError(f"the model's type must be one of {', '.join(types)}, and is {kind}")
    blank = library().AutoConfig.for_model(kind)
    own = blank.to_dict().keys() - library().PreTrainedConfig().to_dict().keys()
    return type(blank)(**{key: value for key, value in given.items() if key in own and key[0] != "_"})


def network(name: str, types: Sequence[str]) -> Any:
    """With all its weights from the file, but for a last pooling layer that we never use."""
    if not (given := read_json(name, "config.json")):
        raise InputError(f"cannot load the model {name}: it has no config.json")
    options = {"config": plain_config(given, types), "use_safetensors": True, "dtype": "float32"}
    found, report = pretrained("AutoModel", name, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"the model {name} lacks {len(missing)} weights, such as {missing[0]}")
    for key, parameter in found.named_parameters():
        if key in report["missing_keys"]:
            parameter.data.zero_()  # else each process would draw its own
    return found


@contextmanager
def _loading(name: str) -> Iterator[None]:
    library()
    try:
        yield
    except Exception as error:  # the hub's client and each loader have types of their own
        raise InputError(f"cannot load the model {name}: {str(error).partition(chr(10))[0]}") from None
