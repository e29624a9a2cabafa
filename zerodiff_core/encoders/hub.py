"""The files of a pretrained model, from the Hugging Face hub or a folder. No pickle is read, and no code fetched."""

import hashlib
import importlib.metadata
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from zerodiff_core.encoders.progress import ProgressBar
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors

WEIGHTS = "model.safetensors", "model-*-of-*.safetensors"
FILES = *WEIGHTS, "*.json", "vocab.txt", "merges.txt", "?_*/config.json", "?_*/model.safetensors"


def library() -> Any:
    transformers = optional("transformers")
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which we leave out
    transformers.logging.disable_progress_bar()
    return transformers


def version() -> str:
    optional("huggingface_hub")
    return importlib.metadata.version("transformers")


def optional(module: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError("images and text need transformers: install the extra, `zerodiff[pretrained]`") from None


def folder(name: str) -> Path:
    """transformers is never given a hub's name: for a model without safetensors, it would load a pull request."""
    found = Path(name) if Path(name).is_dir() else _downloaded(name)
    if not (found / "config.json").is_file():
        raise InputError(f"cannot load the model {name}: it has no config.json")
    if not _matching(found, WEIGHTS):
        raise InputError(f"cannot load the model {name}: it has no model.safetensors, and other formats can run code")
    return found


def read_json(name: str, file: str) -> Any:
    """Empty if the model has no such file."""
    path = folder(name) / file
    with loading(name):
        return json.loads(path.read_bytes()) if path.is_file() else {}


def read_weights(name: str, subfolder: str = "") -> Tensors:
    """Under their published names. The files are mapped, so a tensor that is not used costs nothing."""
    files = _matching(folder(name) / subfolder, WEIGHTS)
    with loading(name):
        return {key: tensor for file in files for key, tensor in load_file(file).items()}


def fingerprint(name: str, patterns: Sequence[str] = FILES) -> str:
    """A hash of the model's files."""
    files = _matching(folder(name), patterns)
    return digest([_file_hash(file.resolve(), file.stat().st_ctime_ns) for file in files])


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub's client and each loader have types of their own
        raise InputError(f"cannot load the model {name}: {str(error).partition(chr(10))[0]}") from None


@cache
def _downloaded(name: str) -> Path:
    client = optional("huggingface_hub")
    with loading(name):
        return Path(client.snapshot_download(name, allow_patterns=list(FILES), tqdm_class=ProgressBar))


def _matching(where: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in where.glob(pattern))


@cache
def _file_hash(path: Path, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
