"""Data sets: reading, checking and splitting them."""

from pathlib import Path

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.digits import build_digits
from zerodiff_core.data.xlsa import read_xlsa
from zerodiff_core.errors import InputError


def load_data(reference: str) -> Dataset:
    """`digits`, a folder, or a folder and its semantics, such as `data/CUB:sent`."""
    if reference == "digits":
        return build_digits()
    head, _, tail = reference.rpartition(":")
    for folder, semantics in ((reference, "att"), (head, tail)):
        if folder and Path(folder).expanduser().is_dir():
            return read_xlsa(Path(folder).expanduser().absolute(), semantics)
    raise InputError(f"{reference} is not a folder. Data is `digits`, a folder with res101.mat, or FOLDER:SEMANTICS")
