"""A table with a row for each class: its name, and then what describes it."""

import difflib
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from zerodiff_core.data.tables.samples import ROW_NAMES
from zerodiff_core.data.tables.sheet import Row, Sheet, key, number
from zerodiff_core.errors import InputError
from zerodiff_core.limits import within

NAME_COLUMNS = {"name", "class", "label"}
LONE_COLUMNS = r"(class[ _]?)?(name|label|class|category|intent|topic|species)(s|es)?"  # as the header of names alone


class ClassTable:
    """Its classes are sorted by name, so the order of its rows changes nothing. `faults` gathers what is wrong."""

    def __init__(self, source: Any) -> None:
        """A file, or a data frame with the names as its first column or its index."""
        if isinstance(source, str | Path):
            if Path(source).is_file():
                within(source, "bytes in a table of classes", Path(source).stat().st_size)
            self.sheet = sheet = Sheet(Path(source))
        elif not hasattr(source, "columns"):
            raise InputError("the classes must be a file, or a data frame with their names in its first column")
        else:
            unnamed = source.index.name is None and source.index.dtype.kind == "i"
            if unnamed and source.shape[1] and _is_attribute(source.iloc[:, 0]):
                raise InputError(
                    "the classes' first column holds no names. If their index does, name it: `.rename_axis('class')`"
                )
            frame = (source if unnamed else source.reset_index()).astype(object)
            cells = frame.where(frame.notna(), None).to_numpy().tolist()
            self.sheet = sheet = Sheet(Path("classes"), [frame.columns, *cells])
        self.faults: list[str] = []
        width = len(sheet.header)
        rows: list[Row] = []
        for row, cells in sheet.rows():
            within(sheet.path, "classes", len(rows) + 1)
            if any(cells[width:]):
                self.faults.append(
                    f"{sheet.place(row)}: it has more cells than the header, which is row {sheet.header_row}"
                )
            rows.append((row, cells[:width] + [""] * (width - len(cells))))
        used = [i for i in range(width) if sheet.header[i] or any(cells[i] for _, cells in rows)]
        if len(used) > 2 and key(sheet.header[used[0]]) in ROW_NAMES and _counts([cells[used[0]] for _, cells in rows]):
            second = [cells[used[1]] for _, cells in rows]
            if len(set(second)) == len(second) and not any(map(_is_number, second)):  # row numbers, and then names
                used.pop(0)
            elif len(set(second)) == len(second) and all(map(_whole, second)):
                raise InputError(
                    f"{sheet.path}: its first two columns could both be the names. Name the first, or remove it"
                )
        if not rows:
            raise InputError(f"{sheet.path} needs a header, and a row for each class")
        if len(used) == 1 and not re.fullmatch(LONE_COLUMNS, key(top := sheet.header[used[0]])):
            raise InputError(f"{sheet.place(sheet.header_row)}: '{top}' could be a class. Put the header `name` first")
        first, *others = used
        sheet.check_header(sheet.header[i] for i in others)
        rows.sort(key=lambda row: _natural(key(row[1][first])))
        self.name_column, self.places = sheet.header[first], {key(sheet.header[i]): i for i in others} | {"": first}
        # A class has several rows where it has several descriptions.
        self.groups = [list(group) for _, group in itertools.groupby(rows, lambda row: key(row[1][first]))]
        rows = [group[0] for group in self.groups]
        self.rows, self.names = [row for row, _ in rows], [" ".join(cells[first].split()) for _, cells in rows]
        self._columns = {name: list(map(max, self._cells(at))) for name, at in self.places.items()}
        self.columns = {sheet.header[i]: self.column(sheet.header[i]) for i in others if sheet.header[i]}
        for i in others:
            if not sheet.header[i]:
                self.faults.append(f"{sheet.place(sheet.header_row)}: column {i + 1} has values, but no name")
        self.index = Names(self.names)
        again = any(key(name) in map(key, cells) and not _is_number(name) for name, cells in self.columns.items())
        prose = key(sheet.header[first]) not in NAME_COLUMNS and any(
            _reads_like(*each) for each in self.columns.items()
        )
        if again or prose or NAME_COLUMNS & self.index.keys.keys():
            fault = f"{sheet.place(sheet.header_row)}: this is read as the header, but does not look like one"
            self.faults.append(f"{fault}. If it is one, call its first column `name`" if prose else fault)
        if "" in self.names:
            self.fault(self.names.index(""), self.name_column, "the class has no name")

    def column(self, name: str) -> list[str]:
        """A cell of each class. The column "" has the names, and one that is not there nothing."""
        return self._columns.get(key(name), [])

    def all_cells(self, name: str) -> list[list[str]]:
        """Each class's distinct cells that are not empty."""
        return [sorted(set(cells) - {""}) for cells in self._cells(self.places[key(name)])]

    def _cells(self, at: int) -> list[list[str]]:
        return [[cells[at] for _, cells in group] for group in self.groups]

    def check_repeats(self, texts: Sequence[str]) -> None:
        """The rows of a class may differ in these columns alone."""
        fixed = [name for name in self.columns if key(name) not in map(key, texts)]
        columns = [self.all_cells(name) for name in fixed] if any(group[1:] for group in self.groups) else []
        for at, group in enumerate(self.groups):
            if group[1:] and (not texts or any(len(set(map(key, column[at]))) > 1 for column in columns)):
                self.fault(at, self.name_column, f"'{self.names[at]}' is also in row {group[1][0]}")

    def fault(self, at: int, column: str, text: str) -> None:
        self.faults.append(f"{self.sheet.place(self.rows[at], column)}: {text}")


class Names:
    """Finds a class by its name in any letter case and spacing. 007 finds 7, since spreadsheets drop the zeros."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self.keys = {key(name): at for at, name in enumerate(self.names)}
        self.values: dict[str, int | None] = {}
        for name, at in self.keys.items():
            if whole := _whole(name):
                self.values[whole] = None if whole in self.values else at

    def find(self, name: str) -> int | None:
        return self.keys.get(key(name), self.values.get(_whole(key(name))))

    def hint(self, name: str) -> str:
        close = difflib.get_close_matches(key(name), self.keys, n=1)
        return f": did you mean '{self.names[self.keys[close[0]]]}'?" if close else ""


def _is_attribute(column: Any) -> bool:
    return column.dtype.kind in "biuf" and bool((column % 1).any() or column.nunique() <= len(column) / 2)


def _reads_like(name: str, cells: list[str]) -> bool:
    """Whether a column's name is one more of its descriptions."""
    if name.endswith(("?", ":")) or "descri" in key(name) or len(set(cells)) <= len(cells) / 2:
        return False
    words = [len(cell.split()) for cell in cells]
    return sum(words) >= 3 * len(cells) and len(name.split()) >= max(3, min(words) / 2)


def _whole(name: str) -> str:
    match = re.fullmatch(r"0*([0-9]+)(\.0+)?", name)
    return match[1] if match else ""


def _is_number(cell: str) -> bool:
    return not math.isnan(number(cell.replace(",", "."), "."))


def _counts(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells))


def _natural(name: str) -> tuple[list[str], str]:
    """Class 2 comes before class 10."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"([0-9]+)", name)], name
