"""Decides how each column of a table of classes is read. An attribute is JSON that says so, and models keep it."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from zerodiff_core.data.tables import cells
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.sheet import NUMBER, key, number
from zerodiff_core.errors import some

Attribute = dict[str, Any]
TEXT_NAMES = "description", "descriptions", "text", "caption", "definition"
VECTOR = 32  # this many columns of numbers on one scale are a vector, and are not rescaled one by one
SENTENCE = 4  # words on average, from which on cells are descriptions and not names
DISTINCT = 0.8  # the share of values that differ, from which on a column is no category
RARE = 0.1  # of a table's numbers. If so few are -1, and no other is negative, -1 marks an unknown value


def infer_attributes(table: ClassTable, text_model: str) -> list[Attribute]:
    """Each column's kind is that of most of its cells. A table of names alone is described by those."""
    text = {"model": text_model, "own_settings": True}
    if not table.columns:
        return [{"name": "", "kind": "text" if cells.are_words(table.names) else "codes", "short": True} | text]
    attributes: list[Attribute] = [
        {"name": name} | _kind(name, cells.known(column)) for name, column in table.columns.items()
    ]
    attributes = [each | text if each["kind"] == "text" else each for each in attributes]
    numbers, decimal = [each for each in attributes if each["kind"] == "number"], decimal_mark(table, attributes)
    columns = [[value(cell, decimal) for cell in table.columns[each["name"]]] for each in numbers]
    negative = [x for column in columns for x in column if x < 0]
    unknown = -1 if set(negative) == {-1} and len(negative) < RARE * len(numbers) * len(table.names) else None
    for each, column in zip(numbers, columns, strict=True):
        values = [x for x in column if math.isfinite(x) and x != unknown]
        each.update(range=(min(values, default=0), max(values, default=0)), unknown=unknown)
    spans = [high - low for low, high in (each["range"] for each in numbers)]
    if len(attributes) == len(numbers) >= VECTOR and max(spans) <= 30 * np.median(spans):
        return [each | {"range": None} for each in attributes]
    return attributes


def as_given(names: Sequence[str]) -> list[Attribute]:
    return [{"name": name, "kind": "number", "range": None} for name in names]


def describe(attributes: Sequence[Attribute]) -> str:
    kinds: dict[str, list[str]] = {}
    for each in attributes:
        kind = each["kind"]
        if kind == "number":
            kind = "numbers, scaled to 0..1" if each["range"] else "numbers, as they are"
        elif kind == "text":
            kind = f"text, with {each['model']}"
        elif kind == "codes":
            kind = "codes, which teach nothing and are left out"
        kinds.setdefault(kind, []).append(each["name"] or "the names")
    return "; ".join(f"{some(names)} as {kind}" for kind, names in kinds.items())


def tags(cell: str) -> list[str]:
    return [
        cells.category(tag.strip(" []'\"").replace("_", " "))
        for tag in re.findall(r"[^;|,、，；]*\w[^;|,、，；]*", cell)
    ]


def decimal_mark(table: ClassTable, attributes: Sequence[Attribute]) -> str:
    numeric = (table.column(each["name"]) for each in attributes if each["kind"] == "number")
    found = (cell.removesuffix("%").strip() for column in numeric for cell in column if NUMBER.match(cell))
    return table.sheet.decimal(found)


def value(cell: str, decimal: str) -> float:
    return number(cell.removesuffix("%").strip(), decimal) / (100 if cell.endswith("%") else 1)


def _kind(name: str, keys: list[str]) -> Attribute:
    if key(name) in TEXT_NAMES:
        return {"kind": "text", "short": False}
    if cells.are_answers(keys):
        return {"kind": "yes/no"}
    words, distinct = cells.mean_words(keys), len(set(map(cells.category, keys)))
    if words < SENTENCE and cells.are_numbers(keys):
        return {"kind": "number"}
    listed = [tag for cell in keys for tag in tags(cell)]
    if len(listed) > len(keys) and len(set(listed)) <= len(listed) / 2 and cells.mean_words(listed) < SENTENCE:
        return {"kind": "tags", "values": sorted(set(listed))}
    if words >= SENTENCE and distinct > len(keys) / 2:
        return {"kind": "text", "short": False}
    if distinct > max(DISTINCT * len(keys), 3):
        return {"kind": "text", "short": True} if cells.are_words(keys) else {"kind": "codes"}
    return {"kind": "category", "values": sorted(set(map(cells.category, keys)))}
