"""Rows of text as CSV, Markdown, LaTeX or a table in the terminal. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from zerodiff_core.runtime.files import FORMULA
from zerodiff_sweep.console import console

GREEK = "Delta alpha beta gamma kappa lambda mu sigma tau"
LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "†": r"\dag{}"}
    | {"‡": r"\ddag{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {letter: f"$\\{name}$" for letter, name in zip("Δαβγκλμστ", GREEK.split(), strict=True)}
)
NAME_COLUMNS = 3
STYLES = "", "bold", "italic"  # by rank


@dataclass
class Table:
    """The first three columns name a cell, and the others hold its figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    ranks: dict[tuple[int, int], int] = field(default_factory=dict)  # 1 or 2, by row and column
    cells: list[str] = field(default_factory=list)  # the id of each row's cell
    extra: set[str] = field(default_factory=set)  # the columns that a paper would not print

    @property
    def main(self) -> Table:
        return self._only([j for j, name in enumerate(self.header) if name not in self.extra])

    @property
    def rest(self) -> Table:
        return self._only([j for j, name in enumerate(self.header) if name in self.extra or j < NAME_COLUMNS])

    def _only(self, columns: list[int]) -> Table:
        header, *rows = ([row[j] for j in columns] for row in (self.header, *self.rows))
        ranks = {(i, columns.index(j)): rank for (i, j), rank in self.ranks.items() if j in columns}
        return Table(self.title, header, rows, self.notes, ranks, self.cells)

    def marked(self, escape: Callable[[str], str], best: str, second: str) -> list[list[str]]:
        """The rows, with `best` and `second` as formats of the figures of those ranks."""
        formats = "%s", best, second
        return [
            [formats[self.ranks.get((i, j), 0)] % escape(text) for j, text in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]

    def markdown(self, padding: str = "") -> str:
        rule = ["---"] * NAME_COLUMNS + ["---:"] * (len(self.header) - NAME_COLUMNS)
        rows = map(escaped, self.header), rule, *self.marked(escaped, "**%s**", "*%s*")
        lines = [f"| {(' | ' if row is rule else f' | {padding}').join(row)} |" for row in rows]
        return "\n".join([f"# {escaped(self.title)}", "", *lines, "", *(f"- {escaped(n)}" for n in self.notes), ""])

    def csv(self) -> str:
        return as_csv(self.header, (dict(zip(self.header, row, strict=True)) for row in self.rows))

    def latex(self) -> str:
        marked = self.marked(_latex, r"\textbf{%s}", r"\textit{%s}")
        header, *rows = (" & ".join(row) + r" \\" for row in (map(_latex, self.header), *marked))
        columns = "l" * NAME_COLUMNS + "r" * (len(self.header) - NAME_COLUMNS)
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        start = [r"\begin{table*}", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}", rf"\caption{{{caption}}}"]
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([*start, *body, r"\end{table*}", ""])

    def show(self) -> None:
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(self.header):
            table.add_column(name, justify="left" if index < NAME_COLUMNS else "right")
        for i, row in enumerate(self.rows):
            table.add_row(*(Text(text, STYLES[self.ranks.get((i, j), 0)]) for j, text in enumerate(row)))
        console.print(self.title, style="bold")
        Console(markup=False, emoji=False, highlight=False, width=1000).print(table)  # never cut a figure short
        for note in self.notes:
            console.print(note)


def escaped(text: str) -> str:
    """For Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *([inert(row.get(c)) for c in columns] for row in rows)])
    return text.getvalue()


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX)
