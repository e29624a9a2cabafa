"""The kinds of file that hold samples."""

from pathlib import Path

from zerodiff_core.data.tables.formats.arrays import ArraySamples
from zerodiff_core.data.tables.formats.parquet import ParquetSamples
from zerodiff_core.data.tables.formats.sheets import SheetSamples
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.errors import InputError

KINDS = {".parquet": ParquetSamples, ".pq": ParquetSamples, ".npy": ArraySamples, ".npz": ArraySamples}


def open_samples(path: Path) -> Samples:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    return KINDS.get(path.suffix.lower(), SheetSamples)(path)
