"""A table as rows of text, wherever its header is and whatever parts its cells. Rows count from 1."""

import csv
import itertools
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import within

WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
DELIMITERS = "\t;|,"
LOOK = 60  # filled rows that the layout is read from
NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # could be thousands
Row = tuple[int, list[str]]

csv.field_size_limit(1 << 24)


def key(name: str) -> str:
    """What is compared of a name."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def as_text(value: object) -> str:
    """A cell of a workbook or a data frame. A whole number has no decimals, so that it can be a name."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def number(text: str, decimal: str) -> float:
    """NaN for anything but a number with this decimal mark."""
    text = text.replace("−", "-")
    other_mark = "," if decimal == "." else "."
    if not NUMBER.fullmatch(text) or other_mark in text:
        return math.nan
    return float(text.replace(",", "."))


class Sheet:
    def __init__(self, path: Path, cells: Iterable[Iterable[object]] | None = None) -> None:
        """A text file or a workbook. With `cells`, the path only names them."""
        self.path, self.delimiter, self.encoding = path, "", "utf-8"
        if cells is None and not path.is_file():
            raise InputError(f"{path} is not a file")
        if cells is None and path.suffix.lower() in WORKBOOKS:
            cells = _workbook(path)
        self.cells = None if cells is None else [list(map(as_text, row)) for row in cells]
        if self.cells is None:
            with path.open("rb") as file:
                self.encoding = json.detect_encoding(file.read(4))  # by the byte order mark
            self.delimiter = max(DELIMITERS, key=self._regularity)
        first = list(itertools.islice(self._filled(self.delimiter), LOOK))
        if not first:
            raise InputError(f"{path} is empty")
        counts = [sum(map(bool, row)) for _, row in first]
        # A title has fewer cells than the table. The header may lack the name of the first column.
        at = next(i for i, count in enumerate(counts) if 2 * count > max(counts) or _lacks_one(first[i][1], counts))
        self.header_row, self.header = first[at]
        self.first = [row for _, row in first[at + 1 :]]
        within(path, "columns", len(self.header))
        refuse_repeats(self.place(self.header_row), self.header)

    def rows(self) -> Iterator[Row]:
        """Below the header, without the empty ones."""
        return (row for row in self._filled(self.delimiter, strict=True) if row[0] > self.header_row)

    def place(self, row: int, column: str | None = None) -> str:
        return f"{self.path}, row {row}" + ("" if column is None else f", column '{column}'")

    def check_header(self, names: Iterable[str]) -> None:
        """Where nothing else vouches for the header, a first row of data must not pass for one."""
        values = [number(name.replace(",", "."), ".") for name in names if name]
        counted = [values[0] + i for i in range(len(values))] if values and values[0] in (0, 1) else []
        if sum(map(math.isfinite, values)) > len(values) / 2 and values != counted:
            raise InputError(f"{self.place(self.header_row)}: these are numbers, and a header of names must come first")

    def decimal(self, cells: Iterable[str]) -> str:
        """The decimal mark of these cells."""
        cells = list(cells)
        usual = "," if self.delimiter == ";" else "."
        marked = [cell for cell in cells if NUMBER.fullmatch(cell) and ("," in cell or "." in cell)]
        sure = ["," if "," in cell else "." for cell in marked if not GROUPED.fullmatch(cell)]
        if sure:
            return Counter(sure).most_common(1)[0][0]
        # Tabs say nothing of the language, and "950" beside "1.250" is how German groups thousands.
        unsure = self.delimiter in ("\t", "|") and any(cell.isdecimal() for cell in cells)
        odd = [cell for cell in marked if unsure or usual not in cell]
        if odd:
            raise InputError(f"{self.path}: the mark in {odd[0]} could part thousands or decimals: save no thousands")
        return usual

    def _regularity(self, delimiter: str) -> int:
        """How many of the first rows it parts into the same number of cells."""
        widths = Counter(len(row) for _, row in itertools.islice(self._filled(delimiter), LOOK) if len(row) > 1)
        return max(widths.values(), default=0)

    def _filled(self, delimiter: str, strict: bool = False) -> Iterator[Row]:
        rows = self._parsed(delimiter, strict) if self.cells is None else self.cells
        return ((index, row) for index, row in enumerate(rows, start=1) if any(row))

    def _parsed(self, delimiter: str, strict: bool) -> Iterator[list[str]]:
        """Unless it is strict, a stray quote swallows the rows after it."""
        done = 0
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict):
                    done += 1
                    yield [cell.strip() for cell in row]
        except UnicodeError:
            raise InputError(f"{self.path} is not text in UTF-8: save it as 'CSV UTF-8', or as XLSX") from None
        except csv.Error as error:
            raise InputError(f"{self.place(done + 1)}: a quote is left open, or text follows it ({error})") from None


def refuse_repeats(where: object, header: Iterable[str]) -> None:
    repeated = [name for name, count in Counter(filter(None, map(key, header))).items() if count > 1]
    refuse([f"{where}: the header has '{name}' more than once" for name in repeated])


def _lacks_one(row: list[str], counts: list[int]) -> bool:
    return not row[0] and sum(map(bool, row)) == max(counts) - 1


def _workbook(path: Path) -> list[list[object]]:
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_path(path)
        shown = [each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in shown}
    except calamine.CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error})") from None
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if len(sheets) > 1:
        raise InputError(f"{path} has the sheets {', '.join(sheets)}: keep one, or save it as CSV")
    for sheet in sheets.values():
        within(path, "cells in a workbook", sheet.total_height * sheet.total_width)
    return [list(row) for sheet in sheets.values() for row in sheet.to_python(skip_empty_area=False)]
