"""Data sets: reading, checking and splitting them."""

import os
from pathlib import Path

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.digits import build_digits
from zerodiff_core.data.store import DESCRIPTION, read_imported
from zerodiff_core.data.xlsa import read_xlsa
from zerodiff_core.errors import InputError

DATA_FILES = r"(?i).*\.mat|dataset\.json|arrays\.safetensors|images-\d+\.zip"  # all that is read from a folder


def load_data(reference: str) -> Dataset:
    """`digits`, a folder, or a folder and its semantics, such as `data/CUB:sent`."""
    if reference == "digits":
        return build_digits()
    folder, semantics = locate(reference)
    read = read_imported if (folder / DESCRIPTION).exists() else read_xlsa
    return read(folder, semantics)


def locate(reference: str) -> tuple[Path, str]:
    """The folder, and the name of the semantics."""
    head, _, tail = reference.rpartition(":")
    for folder, semantics in ((reference, "att"), (head, tail)):
        # Unlike pathlib, these take any text without raising, and a link keeps its name.
        path = os.path.expanduser(folder)  # noqa: PTH111
        if os.path.isdir(path):  # noqa: PTH112
            return Path(os.path.abspath(path)), semantics  # noqa: PTH100
    raise InputError(
        f"{reference} is not a folder. Data is `digits`, a folder with res101.mat, FOLDER:SEMANTICS, "
        "or a folder that `zerodiff data import` made from tables or images"
    )
