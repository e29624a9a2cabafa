"""Samples in CSV, TSV or a workbook."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zerodiff_core.data.tables.cells import MISSING
from zerodiff_core.data.tables.samples import (
    LARGEST,
    PREVIEW,
    Block,
    Samples,
    as_matrix,
    as_texts,
    holds_numbers,
    in_range,
)
from zerodiff_core.data.tables.sheet import Sheet, key, number
from zerodiff_core.runtime.threads import in_order

BLANKS = [spelling for each in MISSING for spelling in (each, each.upper())]
BOOLEANS = {"true": 1.0, "false": 0.0}  # which Parquet and data frames give as numbers


class SheetSamples(Samples):
    def __init__(self, path: Path) -> None:
        self.sheet = Sheet(path)
        super().__init__(path, self.sheet.header)

    def matching(self, names: Sequence[str], width: int) -> list[int]:
        if not names:
            self.sheet.check_header(self.header)
        return super().matching(names, width)

    def holds_numbers(self, column: int) -> bool:
        return key(self.header[column]) != "text" and holds_numbers(
            [row[column] for row in self._preview if column < len(row)]
        )

    @cached_property
    def _preview(self) -> list[list[str]]:
        count = max(len(self.sheet.first), min(PREVIEW, 100_000 // len(self.header)))
        return [cells for _, cells in itertools.islice(self.sheet.rows(), count)]

    def row_numbers(self) -> Sequence[int]:
        return [row for row, _ in self.sheet.rows()]

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """Arrow is quick, but cannot say where a fault is. From its first doubt on, cells are read one by one."""
        decimal = self.sheet.decimal(row[i] for row in self.sheet.first for i in columns if i < len(row))
        done = 0
        if self.sheet.delimiter:
            with suppress(pa.ArrowInvalid, UnicodeError):
                for block in self._quickly(columns, decimal):
                    done += len(block.x)
                    yield block
                return
        rows = itertools.islice(self.sheet.rows(), done, None)
        while some := list(itertools.islice(rows, self.block_values // len(self.header) // 8 + 1)):
            x: Any = np.array([self._numbers(*row, columns, decimal) for row in some], np.float64)
            text = {role: [cells[i] if i < len(cells) else "" for _, cells in some] for role, i in self.roles.items()}
            yield Block(x, {role: pa.array(cells, pa.string()) for role, cells in text.items()})

    def _quickly(self, columns: Sequence[int], decimal: str) -> Iterator[Block]:
        """Arrow's own stream of batches would parse on one core."""
        names = [str(i) for i in range(len(self.header))]
        types = dict.fromkeys(names, pa.string()) | {names[i]: pa.float64() for i in columns}
        parsing = pyarrow.csv.ParseOptions(delimiter=self.sheet.delimiter)
        converting = pyarrow.csv.ConvertOptions(column_types=types, null_values=BLANKS, decimal_point=decimal)
        others, nameless = set(range(len(names))) - set(columns), self._nameless

        def parse(numbered: tuple[int, memoryview]) -> Block:
            at, lines = numbered
            skipped = 0 if at else self.sheet.header_row
            reading = pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(lines) + 1, skip_rows=skipped, column_names=names
            )
            table = pyarrow.csv.read_csv(pa.py_buffer(lines), reading, parsing, converting)
            if not len(table):
                raise pa.ArrowInvalid
            [batch] = table.combine_chunks().to_batches()
            block = Block(
                as_matrix(batch.select(columns)), {role: as_texts(batch[i]) for role, i in self.roles.items()}
            )
            strays = any(pc.any(pc.not_equal(batch[i], "")).as_py() for i in nameless)
            quoted = any(pc.any(pc.starts_with(text, '"')).as_py() for text in block.text.values())
            broken = any(pc.any(pc.match_substring_regex(batch[i], "[\r\n]")).as_py() for i in others)
            has_blanks = not columns or batch[columns[0]].null_count
            if strays or quoted or broken or (has_blanks and _has_empty_row(batch)) or not in_range(block.x):
                raise pa.ArrowInvalid
            return block

        with pa.OSFile(str(self.path)) as file:
            text = pa.transcoding_input_stream(file, self.sheet.encoding.removesuffix("-sig"), "utf-8")
            yield from in_order(parse, enumerate(_whole_lines(text, max(2 * self.block_values, 2000 * len(names)))))

    @property
    def _nameless(self) -> list[int]:
        return [i for i, name in enumerate(self.header) if i and not name]

    def _numbers(self, row: int, cells: list[str], columns: Sequence[int], decimal: str) -> list[float]:
        if any(cells[len(self.header) :]) or len(cells) <= max(columns, default=-1):
            self.fault(row, "", f"it has {len(cells)} cells, and the header has {len(self.header)}")
            return [0] * len(columns)
        cells = cells + [""] * (len(self.header) - len(cells))
        if "" in self.header[1:] and any(cells[i] for i in self._nameless):
            self.fault(row, "", f"it has a value in a column that row {self.sheet.header_row} gives no name")
        values = [number(cells[i], decimal) for i in columns]
        for at, value in enumerate(values):
            if not abs(value) <= LARGEST and key(cell := cells[columns[at]]) not in MISSING:
                values[at] = BOOLEANS.get(key(cell), 0)
                if key(cell) not in BOOLEANS:
                    text = f"'{cell[:40]}' is not a finite number such as 0{decimal}5"
                    self.fault(row, self.header[columns[at]], text)
        return values


def _has_empty_row(batch: pa.RecordBatch) -> bool:
    blanks = (
        pc.equal(as_texts(each), "") if pa.types.is_string(each.type) else each.is_null() for each in batch.columns
    )
    return bool(pc.any(reduce(pc.and_, blanks)).as_py())


def _whole_lines(stream: Any, size: int) -> Iterator[memoryview]:
    """About `size` bytes at a time."""
    rest = b""
    while more := stream.read(size):
        if len(rest) > size:
            raise pa.ArrowInvalid
        text = rest + more
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        rest = text[end:]
        if end:
            yield memoryview(text)[:end]
    if rest:
        yield memoryview(rest)
