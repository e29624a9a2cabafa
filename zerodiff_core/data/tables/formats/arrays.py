"""Samples in a matrix, or in NumPy's files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from zerodiff_core.data.tables.samples import ROLES, Block, Samples
from zerodiff_core.data.tables.sheet import as_text, key
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import matrix_within, within
from zerodiff_core.runtime.files import undamaged


class ArraySamples(Samples):
    """A matrix, or an archive with the arrays `features` and any of `id`, `label` and `split`."""

    named = False

    def __init__(self, path: Path, matrix: Any = None) -> None:
        """With a `matrix`, the path only names it."""
        self.arrays: dict[str, Any] = {} if matrix is None else {"feature": _as_array(matrix)}
        found = self.arrays["feature"] if self.arrays else load_array(path)
        if not isinstance(found, np.ndarray):
            self.arrays = {key(name).removesuffix("s"): _member(path, found, name) for name in found.files}
            if "feature" not in self.arrays:
                raise InputError(f"{path} has the arrays {', '.join(found.files)}, and none called features")
            found = self.arrays["feature"]
        if found.ndim not in (1, 2) or found.dtype.kind not in "buif":
            raise InputError(f"{path} holds {found.dtype} in the shape {found.shape}, and not rows of numbers")
        self.rows, width = np.atleast_2d(found).shape
        within(path, "columns", width)
        super().__init__(path, [*map(str, range(1, width + 1)), *(role for role in ROLES if role in self.arrays)])
        refuse([f"{path}: `{r}` is not {self.rows:,} long" for r in self.roles if self.arrays[r].size != self.rows])

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        height = self.block_values // max(len(columns), 1) + 1
        for rows in (slice(start, start + height) for start in range(0, self.rows, height)):
            # A new mapping for each block lets go of the pages of the last.
            matrix = np.atleast_2d(self.arrays["feature"] if self.arrays else load_array(self.path))
            text = {role: texts(self.arrays[role].ravel()[rows]) for role in self.roles}
            dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
            yield Block(np.array(matrix[rows, : len(columns)], dtype), text)


def _as_array(matrix: Any) -> Any:
    if hasattr(matrix, "toarray"):  # sparse
        matrix_within("X", *matrix.shape)
        return matrix.toarray()
    try:
        found = np.asarray(matrix)
        return found.astype(float) if found.dtype == object else found
    except ValueError as error:
        raise InputError(f"X must be rows of numbers ({error})") from None


def _member(path: Path, archive: Any, name: str) -> Any:
    with undamaged(path):
        try:
            return archive[name]
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
    raise InputError(f"{path}: `{name}` holds Python objects, which can run code. Save it as np.asarray({name}, str)")


def load_array(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # NumPy and zipfile raise a dozen types for damaged files
        fix = ": save it as np.asarray(labels, str)" if "objects" in str(error) else ""
        raise InputError(
            f"{path} is no NumPy file of plain numbers or text ({str(error).split('. ')[0]}){fix}"
        ) from None


def texts(values: Any) -> pa.Array:
    cells = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    return pa.array(map(as_text, cells.tolist()), pa.string())
