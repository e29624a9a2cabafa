"""Samples in a data frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from zerodiff_core.data.tables.cells import MISSING
from zerodiff_core.data.tables.samples import PREVIEW, Block, Samples, holds_numbers
from zerodiff_core.data.tables.sheet import as_text, key

NUMERIC = "biuf"


class FrameSamples(Samples):
    def __init__(self, frame: Any) -> None:
        super().__init__(Path("X"), list(map(str, frame.columns)))
        self.frame, self.kinds = frame, [dtype.kind for dtype in frame.dtypes]

    def holds_numbers(self, column: int) -> bool:
        return self.kinds[column] in NUMERIC or holds_numbers(_texts(self.frame.iloc[:PREVIEW, column]).to_pylist())

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        numbers = self.frame.iloc[:, list(columns)]
        for at, i in enumerate(columns):
            if self.kinds[i] not in NUMERIC:
                numbers.isetitem(at, self._parsed(i))
        single = all(dtype == np.float32 for dtype in numbers.dtypes)
        x = numbers.to_numpy(np.float32 if single else np.float64, copy=True, na_value=np.nan)
        yield Block(x, {role: _texts(self.frame.iloc[:, i]) for role, i in self.roles.items()})

    def _parsed(self, column: int) -> Any:
        import pandas as pd

        cells = self.frame.iloc[:, column].astype(object)
        values = pd.to_numeric(cells, errors="coerce")
        for row in np.flatnonzero(values.isna() & cells.notna()).tolist():
            if key(cell := str(cells.iloc[row])) not in MISSING:
                self.fault(row + 1, self.header[column], f"'{cell[:40]}' is not a finite number such as 0.5")
        return values


def _texts(column: Any) -> pa.Array:
    return pa.array(map(as_text, column.astype(object).where(column.notna(), None).tolist()), pa.string())
