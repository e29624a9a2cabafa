"""The kinds of file that hold samples."""

from pathlib import Path

from zerodiff_core.errors import InputError
from zerodiff_core.tabular.formats.arrays import ArraySamples
from zerodiff_core.tabular.formats.parquet import ParquetSamples
from zerodiff_core.tabular.formats.sheets import SheetSamples
from zerodiff_core.tabular.samples import Samples

KINDS = {".parquet": ParquetSamples, ".pq": ParquetSamples, ".npy": ArraySamples, ".npz": ArraySamples}


def open_samples(path: Path) -> Samples:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    return KINDS.get(path.suffix.lower(), SheetSamples)(path)
