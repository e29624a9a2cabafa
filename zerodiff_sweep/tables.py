"""Rows of text as CSV, Markdown, LaTeX or a table in the terminal. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import rich.box
import rich.table
from rich.console import Console

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)
NAME_COLUMNS = 3


@dataclass
class Table:
    """The first three columns name a cell, and the others hold its figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))

        rule = ["---"] * NAME_COLUMNS + ["---:"] * (len(self.header) - NAME_COLUMNS)
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in (self.header, rule, *self.rows)]
        return "\n".join([f"# {escaped(self.title)}", "", *lines, "", *(f"- {escaped(n)}" for n in self.notes), ""])

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" * NAME_COLUMNS + "r" * (len(self.header) - NAME_COLUMNS)
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        start = [r"\begin{table*}", r"\centering\small", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
        return "\n".join(
            [*start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table*}", ""]
        )

    def show(self) -> None:
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(self.header):
            table.add_column(name, justify="left" if index < NAME_COLUMNS else "right")
        for row in self.rows:
            table.add_row(*row)
        console.print(self.title, style="bold")
        Console(markup=False, emoji=False, highlight=False, width=1000).print(table)  # never cut a figure short
        for note in self.notes:
            console.print(note)


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *([inert(row.get(c)) for c in columns] for row in rows)])
    return text.getvalue()


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX)
