"""MATLAB files, v5 and v7.3, as arrays in MATLAB's own orientation."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.limits import matrix_within


def read_mat(path: Path, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Those of the variables `names` that the file has. A cell of strings becomes an array of them."""
    from scipy.io.matlab import loadmat, matfile_version, whosmat

    if matfile_version(str(path))[0] == 2:
        return _read_hdf5(path, names)
    for name, shape, _ in whosmat(path):
        if name in names:
            _check_size(name, shape)
    found = loadmat(path, variable_names=names)
    return {name: _from_cell(np.asarray(found[name])) for name in names if name in found}


def _check_size(name: str, shape: Sequence[int]) -> None:
    """Before reading, since a small compressed file can hold a vast array."""
    rows = max(shape, default=1)
    matrix_within(f"`{name}`", rows, math.prod(shape) // max(rows, 1))


def _from_cell(array: NDArray[Any]) -> NDArray[Any]:
    return np.array(["".join(map(str, np.ravel(item))) for item in array.ravel()]) if array.dtype == object else array


def _read_hdf5(path: Path, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    import h5py

    with h5py.File(path) as file:

        def read(item: Any) -> NDArray[Any]:
            if item.attrs.get("MATLAB_empty"):
                return np.empty(0)
            _check_size(item.name.lstrip("/"), item.shape)
            if item.dtype == object:
                return np.array([read(file[cell]).tobytes().decode("utf-16-le") for cell in item[()].ravel()])
            return np.asarray(item).T

        return {name: read(file[name]) for name in names if name in file}
