"""Data sets: reading, checking and splitting them."""

import os
from pathlib import Path

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.digits import build_digits
from zerodiff_core.data.xlsa import read_xlsa
from zerodiff_core.errors import InputError

DATA_FILES = (".mat",)  # the endings of all that is read from a folder


def load_data(reference: str) -> Dataset:
    """`digits`, a folder, or a folder and its semantics, such as `data/CUB:sent`."""
    return build_digits() if reference == "digits" else read_xlsa(*locate(reference))


def locate(reference: str) -> tuple[Path, str]:
    """The folder, and the name of the semantics."""
    head, _, tail = reference.rpartition(":")
    for folder, semantics in ((reference, "att"), (head, tail)):
        if folder and Path(folder).expanduser().is_dir():
            return Path(os.path.abspath(Path(folder).expanduser())), semantics  # noqa: PTH100 (a link keeps its name)
    raise InputError(f"{reference} is not a folder. Data is `digits`, a folder with res101.mat, or FOLDER:SEMANTICS")
