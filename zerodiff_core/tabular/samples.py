"""A table with a row for each sample, read a block at a time: CSV, TSV, a workbook, Parquet or NumPy."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zerodiff_core.data.dataset import Floats
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.files import undamaged
from zerodiff_core.limits import within
from zerodiff_core.tabular.sheet import Sheet, as_text, key, number, refuse_repeats
from zerodiff_core.threads import in_order

ROLES = "id", "label", "split"
ROW_NAMES = "", "unnamed: 0", "__index_level_0__"  # what pandas and R call their index
BLOCK, FEWEST_ROWS = 1 << 20, 256  # values at a time, and rows
EACH_COLUMN, MOST_FAULTS = 3, 20_000  # faults that are shown, and that are looked for
LARGEST = float(np.finfo(np.float32).max)


class Block(NamedTuple):
    x: Floats
    text: dict[str, pa.Array]  # by role


class Samples:
    """Faults in cells are gathered while reading, and `faults` lists them."""

    named = True

    def __init__(self, path: Path, header: Sequence[str], index: Sequence[str] = ()) -> None:
        """A column that names the rows, as those in `index` do, is the id if there is no other."""
        within(path, "columns", len(header))
        refuse_repeats(path, header)
        keys = list(map(key, header))
        self.path, self.header = path, list(header)
        self.roles = {role: keys.index(role) for role in ROLES if role in keys}
        indexes = [i for i, name in enumerate(keys) if name in (*ROW_NAMES, *map(key, index))]
        self.features = [i for i, name in enumerate(keys) if name not in ROLES and i not in indexes]
        if "id" not in self.roles and indexes and (keys[indexes[0]] or not indexes[0]):
            self.roles["id"] = indexes[0]
        self._faults: list[str] = []
        self._counts: Counter[str] = Counter()

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """With these columns of the header as `x`."""
        done = 0
        for block in self._blocks(columns):
            if not np.isfinite(block.x).all():
                for row, column in np.argwhere(~np.isfinite(block.x))[:MOST_FAULTS].tolist():
                    self.fault(done + row + 1, self.header[columns[column]], "the value is missing, or not finite")
                np.nan_to_num(block.x, copy=False, posinf=0, neginf=0)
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
        at = {key(self.header[i]): i for i in self.features}
        refuse([f"{self.path} lacks the column '{name}'" for name in names if key(name) not in at])
        return [at[key(name)] for name in names]

    def row_numbers(self) -> Sequence[int]:
        """Where each sample stands in the file."""
        return range(1, 1 << 62)

    def fault(self, row: int, column: str, text: str) -> None:
        self._counts[column] += 1
        if self._counts[column] <= EACH_COLUMN:
            self._faults.append(f"{self.path}, row {row}{f', column {column!r}' * bool(column)}: {text}")
        if self._counts.total() >= MOST_FAULTS:
            refuse([*self.faults, f"{self.path} was not read to its end"])

    @property
    def faults(self) -> list[str]:
        more = {column: count - EACH_COLUMN for column, count in self._counts.items() if count > EACH_COLUMN}
        return self._faults + [
            f"{self.path}{f', column {column!r}' * bool(column)}: {count:,} more rows like those"
            for column, count in more.items()
        ]

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        raise NotImplementedError


def _from_arrow(numbers: pa.RecordBatch, text: dict[str, pa.Array]) -> Block:
    """Columns stay side by side in memory, which matrix products read as well as rows."""
    x = (
        numbers.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        if numbers.num_columns
        else np.empty((len(numbers), 0))
    )
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    return Block(x, {role: pc.utf8_trim_whitespace(a.cast(pa.string()).fill_null("")) for role, a in text.items()})


def open_samples(path: Path) -> Samples:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    kinds = {".parquet": _Parquet, ".pq": _Parquet, ".npy": _NumPy, ".npz": _NumPy}
    return kinds.get(path.suffix.lower(), _Text)(path)


class _Text(Samples):
    def __init__(self, path: Path) -> None:
        self.sheet = Sheet(path)
        super().__init__(path, self.sheet.header)

    def matching(self, names: Sequence[str], width: int) -> list[int]:
        if not names:
            self.sheet.check_header(self.header)
        return super().matching(names, width)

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
        while some := list(itertools.islice(rows, BLOCK // len(self.header) // 8 + 1)):
            x = np.array([self._numbers(*row, columns, decimal) for row in some], np.float32)
            text = {role: [cells[i] if i < len(cells) else "" for _, cells in some] for role, i in self.roles.items()}
            yield Block(x, {role: pa.array(cells, pa.string()) for role, cells in text.items()})

    def _quickly(self, columns: Sequence[int], decimal: str) -> Iterator[Block]:
        """Arrow's own stream of batches would parse on one core."""
        names = [str(i) for i in range(len(self.header))]
        types = dict.fromkeys(names, pa.string()) | {names[i]: pa.float32() for i in columns}
        parsing = pyarrow.csv.ParseOptions(delimiter=self.sheet.delimiter)
        converting = pyarrow.csv.ConvertOptions(column_types=types, null_values=[], decimal_point=decimal)
        others, nameless = set(range(len(names))) - set(columns), self._nameless

        def parse(numbered: tuple[int, memoryview]) -> Block:
            at, lines = numbered
            skipped = 0 if at else self.sheet.header_row
            reading = pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(lines) + 1, skip_rows=skipped, column_names=names
            )
            table = pyarrow.csv.read_csv(pa.py_buffer(lines), reading, parsing, converting)
            if not (columns and len(table)):
                raise pa.ArrowInvalid
            [batch] = table.combine_chunks().to_batches()
            block = _from_arrow(batch.select(columns), {role: batch[i] for role, i in self.roles.items()})
            strays = any(pc.any(pc.not_equal(batch[i], "")).as_py() for i in nameless)
            quoted = any(pc.any(pc.starts_with(text, '"')).as_py() for text in block.text.values())
            broken = any(pc.any(pc.match_substring_regex(batch[i], "[\r\n]")).as_py() for i in others)
            if strays or quoted or broken or not np.isfinite(block.x).all():
                raise pa.ArrowInvalid
            return block

        with pa.OSFile(str(self.path)) as file:
            text = pa.transcoding_input_stream(file, self.sheet.encoding.removesuffix("-sig"), "utf-8")
            yield from in_order(parse, enumerate(_whole_lines(text, max(2 * BLOCK, 2000 * len(names)))))

    @property
    def _nameless(self) -> list[int]:
        return [i for i, name in enumerate(self.header) if i and not name]

    def _numbers(self, row: int, cells: list[str], columns: Sequence[int], decimal: str) -> list[float]:
        if any(cells[len(self.header) :]):
            self.fault(row, "", f"it has {sum(map(bool, cells))} cells, and the header has {len(self.header)}")
            return [0] * len(columns)
        cells = cells + [""] * (len(self.header) - len(cells))
        if "" in self.header[1:] and any(cells[i] for i in self._nameless):
            self.fault(row, "", f"it has a value in a column that row {self.sheet.header_row} gives no name")
        values = [number(cells[i], decimal) for i in columns]
        for at, value in enumerate(values):
            if math.isnan(value) or abs(value) > LARGEST:
                values[at], cell = 0, cells[columns[at]]
                text = f"'{cell[:40]}' is not a finite number such as 0{decimal}5" if cell else "the cell is empty"
                self.fault(row, self.header[columns[at]], text)
        return values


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


class _Parquet(Samples):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        with undamaged(path):
            self.file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 12, pre_buffer=False)
            first = next(self.file.iter_batches(1), None)
            if first is None:
                raise InputError(f"{path} has no rows")
            # A column of vectors counts as a column for each place in them.
            self.places: list[tuple[int, int | None, int]] = []  # the file's column, the place, and the vector's width
            header, self.types = [], []
            for at, (name, array) in enumerate(zip(first.column_names, first.columns, strict=True)):
                width = len(array[0]) if hasattr(array.type, "value_field") and array[0].is_valid else 0
                self.places += [(at, i, width) for i in range(width)] or [(at, None, 0)]
                header += [f"{name}_{i}" for i in range(width)] or [name]
                self.types += [array.type.value_type] * width if width else [array.type]
            index = (self.file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            self.ids = _counted_ids(index, self.file.metadata.num_rows)
        super().__init__(path, header, [name for name in index if isinstance(name, str)])

    def _spread(self, batch: pa.RecordBatch, columns: Sequence[int]) -> dict[int, pa.Array]:
        arrays, places = batch.columns, {i: self.places[i] for i in columns}
        for at, width in {at: width for at, _, width in places.values() if width}.items():
            if arrays[at].null_count or pc.any(pc.not_equal(pc.list_value_length(arrays[at]), width)).as_py():
                raise InputError(f"{self.path}, column '{batch.column_names[at]}': not all rows have {width} values")
        return {
            i: pc.list_element(arrays[at], place) if width else arrays[at] for i, (at, place, width) in places.items()
        }

    def _blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
        others = [i for i in columns if not any(test(self.types[i]) for test in numeric)]
        refuse([f"{self.path}, column '{self.header[i]}': it holds {self.types[i]}, and not numbers" for i in others])
        ids, to_cast = self.ids, {i for i in columns if self.types[i] not in (pa.float32(), pa.float64())}
        with undamaged(self.path):
            for batch in self.file.iter_batches(max(BLOCK // len(self.header), FEWEST_ROWS), use_threads=False):
                arrays = self._spread(batch, [*columns, *self.roles.values()])
                values = [arrays[i].cast(pa.float64(), safe=False) if i in to_cast else arrays[i] for i in columns]
                own, ids = ids[: len(batch)], ids[len(batch) :]
                counted = {"id": pa.array(np.arange(own.start, own.stop, own.step))} if own else {}
                text = counted | {role: arrays[i] for role, i in self.roles.items()}
                yield _from_arrow(
                    pa.record_batch(values, list(map(str, columns))) if columns else batch.select([]), text
                )


def _counted_ids(index: list[Any], rows: int) -> range:
    """pandas stores evenly spaced ids as a rule, and not as a column. Its default index names nothing."""
    for rule in (each for each in index if isinstance(each, dict)):
        ids = range(rule["start"], rule["stop"], rule["step"])
        if len(ids) == rows and (rule["name"] or ids != range(rows)):
            return ids
    return range(0)


class _NumPy(Samples):
    """A matrix, or an archive with the arrays `features` and any of `id`, `label` and `split`."""

    named = False

    def __init__(self, path: Path) -> None:
        found = load_array(path)
        self.arrays: dict[str, Any] = {}
        if not isinstance(found, np.ndarray):
            with undamaged(path):
                self.arrays = {key(name).removesuffix("s"): found[name] for name in found.files}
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
        height = BLOCK // max(len(columns), 1) + 1
        for rows in (slice(start, start + height) for start in range(0, self.rows, height)):
            # A new mapping for each block lets go of the pages of the last.
            matrix = np.atleast_2d(self.arrays["feature"] if self.arrays else load_array(self.path))
            text = {role: texts(self.arrays[role].ravel()[rows]) for role in self.roles}
            with np.errstate(over="ignore"):
                yield Block(np.array(matrix[rows, : len(columns)], np.float32), text)


def load_array(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # NumPy and zipfile raise a dozen types for damaged files
        raise InputError(f"{path} is no NumPy file of plain numbers or text ({str(error).split('. ')[0]})") from None


def texts(values: Any) -> pa.Array:
    cells = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    return pa.array(map(as_text, cells.tolist()), pa.string())
