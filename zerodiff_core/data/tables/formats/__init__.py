"""The kinds of table that hold samples."""

import os
from pathlib import Path
from typing import Any

from zerodiff_core.data.tables.formats.arrays import ArraySamples
from zerodiff_core.data.tables.formats.frames import FrameSamples
from zerodiff_core.data.tables.formats.parquet import ParquetSamples
from zerodiff_core.data.tables.formats.sheets import SheetSamples
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.errors import InputError

KINDS = {".parquet": ParquetSamples, ".pq": ParquetSamples, ".npy": ArraySamples, ".npz": ArraySamples}


def open_samples(source: Any) -> Samples:
    """A file's path, a data frame, a list of texts, or anything that makes a matrix."""
    if isinstance(source, Path):
        if not source.is_file():
            raise InputError(f"{source} is not a file")
        return KINDS.get(source.suffix.lower(), SheetSamples)(source)
    if hasattr(source, "columns"):
        return FrameSamples(source)
    if isinstance(first_item(source), str):
        import pandas as pd

        return FrameSamples(pd.DataFrame({"text": list(source)}))
    return ArraySamples(Path("X"), source)


def first_item(source: Any) -> Any:
    """None for a data frame, and for what is no list of samples."""
    if isinstance(source, str):
        raise InputError("X must be a list of samples, and not one text")
    is_list = hasattr(source, "__iter__") and not hasattr(source, "columns") and getattr(source, "ndim", 1) == 1
    return next(iter(source), None) if is_list else None


def is_matrix(source: Any) -> bool:
    """Unlike a data frame, or a list of texts or paths."""
    return not hasattr(source, "columns") and not isinstance(first_item(source), str | os.PathLike)
