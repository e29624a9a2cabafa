"""Samples in Parquet. A column of vectors counts as a column for each place in them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.samples import Block, Samples, as_matrix, as_texts
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.runtime.files import undamaged

NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null


class ParquetSamples(Samples):
    fewest_rows = 256  # in a block, since each column of it has a fixed cost

    def __init__(self, path: Path) -> None:
        with undamaged(path):
            self.file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 12, pre_buffer=False)
            first = next(self.file.iter_batches(1), None)
            if first is None:
                raise InputError(f"{path} has no rows")
            self.places: list[tuple[int, int]] = []  # for each of the header: the file's column, and the place in it
            self.widths: dict[int, int] = {}  # of the file's columns of vectors
            header, self.types = [], []
            for at, (name, array) in enumerate(zip(first.column_names, first.columns, strict=True)):
                width = len(array[0]) if hasattr(array.type, "value_field") and array[0].is_valid else 0
                if width:
                    self.widths[at] = width
                    header += [f"{name}_{i}" for i in range(width)]
                    self.types += [array.type.value_type] * width
                else:
                    header.append(name)
                    self.types.append(array.type)
                self.places += [(at, i) for i in range(self.widths.get(at, 1))]
            index = (self.file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            self.ids = _counted_ids(index, self.file.metadata.num_rows)
        super().__init__(path, header, [name for name in index if isinstance(name, str)])

    def holds_numbers(self, column: int) -> bool:
        return any(test(self.types[column]) for test in NUMERIC)

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        others = [i for i in columns if not self.holds_numbers(i)]
        refuse([f"{self.path}, column '{self.header[i]}': it holds {self.types[i]}, and not numbers" for i in others])
        wanted = [self.places[i] for i in columns]
        scalars = [place for place in wanted if place[0] not in self.widths]
        vectors = sorted({at for at, _ in wanted if at in self.widths})
        read = scalars + [(at, i) for at in vectors for i in range(self.widths[at])]
        position = {place: i for i, place in enumerate(read)}
        order = slice(None) if read == wanted else [position[place] for place in wanted]
        height, ids = max(self.block_values // len(self.header), self.fewest_rows), self.ids
        with undamaged(self.path):
            for batch in self.file.iter_batches(height, use_threads=False):
                parts = [self._vectors(batch, at) for at in vectors]
                if scalars or not parts:
                    parts.insert(0, as_matrix(batch.select([at for at, _ in scalars])))
                own, ids = ids[: len(batch)], ids[len(batch) :]
                text = {"id": pa.array(np.arange(own.start, own.stop, own.step))} if own else {}
                text |= {role: batch[self.places[i][0]] for role, i in self.roles.items()}
                x = np.hstack(parts) if len(parts) > 1 else parts[0]
                yield Block(x[:, order], {role: as_texts(cells) for role, cells in text.items()})

    def _vectors(self, batch: pa.RecordBatch, at: int) -> Floats:
        array, width = batch[at], self.widths[at]
        if array.null_count or pc.any(pc.not_equal(pc.list_value_length(array), width)).as_py():
            raise InputError(f"{self.path}, column '{batch.column_names[at]}': not all rows have {width} values")
        return as_matrix(pa.record_batch({"values": array.flatten()})).reshape(-1, width)


def _counted_ids(index: list[Any], rows: int) -> range:
    """pandas stores evenly spaced ids as a rule, and not as a column. Its default index names nothing."""
    rules = [each for each in index if isinstance(each, dict)]
    for rule in rules:
        ids = range(rule["start"], rule["stop"], rule["step"])
        if len(ids) == rows and (rule["name"] or ids != range(rows)):
            return ids
    return range(0)
