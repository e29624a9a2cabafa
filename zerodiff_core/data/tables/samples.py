"""A table with a row for each sample, read a block at a time. `formats/` has each kind of file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.cells import are_answers, are_dates, are_numbers, known, mean_words
from zerodiff_core.data.tables.sheet import key, refuse_repeats
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import within

ROLES = "id", "label", "split"
ROW_NAMES = "", "unnamed: 0", "__index_level_0__"  # what pandas and R call their index
LARGEST = float(np.finfo(np.float32).max)
PREVIEW = 1000  # rows that tell whether a column holds numbers
EACH_COLUMN, MOST_FAULTS = 3, 20_000  # faults that are shown, and that are looked for


class Block(NamedTuple):
    x: Floats  # NaN where a cell is blank. In float64 where the file may hold more digits than float32 does
    text: dict[str, pa.Array]  # by role


class Samples:
    """Faults in cells are gathered while reading, and `faults` lists them."""

    named = True
    block_values = 1 << 20

    def __init__(self, path: Path, header: Sequence[str], index: Sequence[str] = ()) -> None:
        """A column that names the rows, as those in `index` do, is the id if there is no other."""
        within(path, "columns", len(header))
        refuse_repeats(path, header)
        keys = list(map(key, header))
        self.path, self.header = path, list(header)
        # The columns that are read as text, by their role.
        self.roles = {role: keys.index(role) for role in ROLES if role in keys}
        indexes = [i for i, name in enumerate(keys) if name in (*ROW_NAMES, *map(key, index))]
        self.features = [i for i, name in enumerate(keys) if name not in ROLES and i not in indexes]
        if indexes and (indexes[0] == 0 or keys[indexes[0]]):  # a nameless column further right names nothing
            self.roles.setdefault("id", indexes[0])
        self._faults: list[str] = []
        self._counts: Counter[str] = Counter()

    def assign(self, entries: Sequence[dict[str, Any]]) -> None:
        """Take those of these columns that the table has as its id or its label, or leave them out."""
        kinds = {key(each["name"]): each["kind"] for each in entries if each["kind"] in ("id", "label", "ignored")}
        found = {i: kinds[key(name)] for i, name in enumerate(self.header) if key(name) in kinds}
        self.roles = {role: i for role, i in self.roles.items() if i not in found}
        self.roles |= {kind: i for i, kind in found.items() if kind != "ignored"}
        self.features = [i for i in self.features if i not in found]

    def holds_numbers(self, column: int) -> bool:
        return True

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """With these columns of the header as `x`."""
        done = 0
        for block in self._blocks(columns):
            if not in_range(block.x):
                bad = np.abs(block.x) > LARGEST
                for row, column in np.argwhere(bad)[:MOST_FAULTS].tolist():
                    self.fault(done + row + 1, self.header[columns[column]], "the value is infinite, or too large")
                block.x[bad] = 0
            done += len(block.x)
            if len(block.x):
                yield block
        if not done:
            raise InputError(f"{self.path} has no rows")

    def matching(self, names: Sequence[str], width: int) -> list[int]:
        """The columns of these names. Where either side has no names, all the features in their order."""
        if not (names and self.named):
            if len(self.features) != width:
                raise InputError(f"{self.path} has {len(self.features):,} columns of features, and needs {width:,}")
            return self.features
        return self.find(names)

    def find(self, names: Sequence[str]) -> list[int]:
        at = {key(self.header[i]): i for i in self.features}
        refuse([f"{self.path} lacks the column '{name}'" for name in names if key(name) not in at])
        return [at[key(name)] for name in names]

    def row_numbers(self) -> Sequence[int]:
        """Where each sample stands in the file."""
        return range(1, 1 << 62)

    def fault(self, row: int, column: str, text: str) -> None:
        self._counts[column] += 1
        if self._counts[column] <= EACH_COLUMN:
            self._faults.append(f"{self.path}, row {row}{_in_column(column)}: {text}")
        if self._counts.total() >= MOST_FAULTS:
            refuse([*self.faults, f"{self.path} was not read to its end"])

    @property
    def faults(self) -> list[str]:
        more = {column: count - EACH_COLUMN for column, count in self._counts.items() if count > EACH_COLUMN}
        return self._faults + [
            f"{self.path}{_in_column(column)}: {count:,} more rows like those" for column, count in more.items()
        ]

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        raise NotImplementedError


def _in_column(name: str) -> str:
    return f", column {name!r}" if name else ""


def in_range(x: Floats) -> bool:
    """Whether every value is blank, or a number that float32 has room for."""
    return bool(np.fmin.reduce(x, None, initial=0) >= -LARGEST and np.fmax.reduce(x, None, initial=0) <= LARGEST)


def holds_numbers(cells: Sequence[str]) -> bool:
    keys = known([cell for cell in cells if cell][:50])
    return not keys or (are_numbers(keys) and not are_dates(keys) and not are_answers(keys) and mean_words(keys) < 3)


def as_matrix(numbers: pa.RecordBatch) -> Floats:
    """Columns stay side by side in memory, which matrix products read as well as rows."""
    if not numbers.num_columns:
        return np.empty((len(numbers), 0), np.float32)
    if not set(numbers.schema.types) <= {pa.float32(), pa.float64()}:
        numbers = numbers.cast(pa.schema((name, pa.float64()) for name in numbers.column_names), safe=False)
    return np.asarray(numbers.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def as_texts(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
