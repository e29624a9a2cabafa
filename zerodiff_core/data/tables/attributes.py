"""From a table's columns to semantics. An attribute is JSON that says how one column is read, and models keep it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.sheet import NUMBER, key, number
from zerodiff_core.errors import refuse, some

Attribute = dict[str, Any]
TEXT_MODEL = "sentence-transformers/all-mpnet-base-v2"
YES = "yes", "y", "true", "ja", "wahr", "oui", "vrai"
NO = "no", "n", "false", "nein", "falsch", "non", "faux"
ANSWERS = dict.fromkeys((*YES, "1"), 1.0) | dict.fromkeys((*NO, "0"), 0.0)
MISSING = "", "?", "-", "n/a", "na", "nan", "null", "#n/a"
TEXT_NAMES = "description", "descriptions", "text", "caption", "definition"
VECTOR = 32  # this many columns of numbers on one scale are a vector, and are not rescaled one by one
FEW = 5
ALIKE = 0.999  # the cosine of two classes that cannot be told apart


def infer_attributes(table: ClassTable, text_model: str = TEXT_MODEL) -> list[Attribute]:
    """Each column's kind is that of most of its cells."""
    attributes: list[Attribute] = []
    for name, cells in table.columns.items():
        keys = [key(cell) for cell in cells if key(cell) not in MISSING]
        words = sum(len(cell.split()) for cell in keys) / max(len(keys), 1)
        if key(name) in TEXT_NAMES or (words >= 4 and len(set(keys)) > len(keys) / 2):
            found: Attribute = {"kind": "text", "model": text_model}
        elif _most([cell in ANSWERS for cell in keys]) and any(cell in YES or cell in NO for cell in keys):
            found = {"kind": "yes/no"}
        elif _are_numbers(keys):
            found = {"kind": "number"}
        else:
            found = {"kind": "category", "values": sorted(set(keys))}
        attributes.append({"name": name} | found)
    numbers = [each for each in attributes if each["kind"] == "number"]
    decimal = _decimal(table, attributes)
    for each in numbers:
        values = list(filter(math.isfinite, (_value(cell, decimal) for cell in table.columns[each["name"]])))
        each["range"] = min(values, default=0), max(values, default=0)
    spans = [high - low for low, high in (each["range"] for each in numbers)]
    if len(attributes) == len(numbers) >= VECTOR and max(spans) <= 30 * np.median(spans):
        return as_given([each["name"] for each in attributes])
    return attributes


def as_given(names: Sequence[str]) -> list[Attribute]:
    return [{"name": name, "kind": "number", "range": None} for name in names]


def encode(table: ClassTable, attributes: Sequence[Attribute], faults: Sequence[str] = ()) -> Floats:
    """[classes, width]. It refuses the table's faults, after these others, before any text is embedded."""
    columns = {key(name): cells for name, cells in table.columns.items()}
    absent = [each["name"] for each in attributes if key(each["name"]) not in columns]
    refuse([f"{table.sheet.path} lacks the column '{name}'" for name in absent])
    decimal = _decimal(table, attributes)
    blocks = {i: _encoded(table, each, columns[key(each["name"])], decimal) for i, each in enumerate(attributes)}
    if not table.faults and all(each.get("range", True) is None for each in attributes):
        for at in np.flatnonzero(~np.hstack(list(blocks.values())).any(1)):
            table.faults.append(f"{table.sheet.place(table.rows[at])}: it is all zeros, and so describes nothing")
    refuse([*table.faults, *faults])
    texts = {i: each for i, each in enumerate(attributes) if each["kind"] == "text"}
    # Text weighs as much as the other columns together, each of which has a length of about 1.
    weight = max(1, len(attributes) - len(texts)) ** 0.5
    for i, each in texts.items():
        from zerodiff_core.encoders.sentences import embed_sentences  # needs torch

        blocks[i] = weight * embed_sentences(columns[key(each["name"])], each["model"])
    return np.hstack(list(blocks.values())).astype(np.float32)


def describe(attributes: Sequence[Attribute]) -> str:
    kinds: dict[str, list[str]] = {}
    for each in attributes:
        kind = each["kind"]
        if kind == "number":
            kind = "numbers, scaled to 0..1" if each["range"] else "numbers, as they are"
        kinds.setdefault(kind, []).append(each["name"])
    return "; ".join(f"{some(names)} as {kind}" for kind, names in kinds.items())


def look_alikes(names: Sequence[str], semantics: Floats) -> list[str]:
    unit = semantics / np.linalg.norm(semantics, axis=1, keepdims=True).clip(1e-30)
    unit = unit - unit.mean(0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(1e-30)
    first = np.concatenate([(rows @ unit.T > ALIKE).argmax(1) for rows in np.array_split(unit, len(unit) // 512 + 1)])
    groups = (
        [names[i] for i in np.flatnonzero(first == at).tolist()] for at, n in Counter(first.tolist()).items() if n > 1
    )
    return [f"The attributes cannot tell these classes apart: {some(group, 10)}." for group in groups]


def unlearnable(table: ClassTable, attributes: Sequence[Attribute], seen: Sequence[int]) -> list[str]:
    """What only unseen classes have, and so no sample can teach."""
    notes = []
    for each in attributes:
        cells = [key(cell) for cell in table.columns[each["name"]]]
        if each["kind"] == "yes/no":
            cells = [str(ANSWERS[cell]) for cell in cells]
        known = {cells[at] for at in seen}
        new = sorted(set(cells) - known)
        if len(known) == 1 and new:
            notes.append(f"All seen classes have the same '{each['name']}', so it cannot be learnt.")
        elif each["kind"] == "category" and new:
            notes.append(f"No seen class has the '{each['name']}' {some(new)}, so that cannot be learnt.")
    return notes


def _encoded(table: ClassTable, attribute: Attribute, cells: list[str], decimal: str) -> Any:
    name, kind, keys = attribute["name"], attribute["kind"], list(map(key, cells))
    values = np.array([_value(cell, decimal) if kind == "number" else ANSWERS.get(cell, np.nan) for cell in keys])
    percents = kind == "number" and any(cell.endswith("%") for cell in keys)
    for at, cell in enumerate(keys):
        if cell in MISSING:
            table.fault(at, name, f"'{cells[at]}' marks a missing value" if cell else "the cell is empty")
        elif kind in ("number", "yes/no") and not abs(values[at]) < 1e30:
            wanted = f"a plain number such as 0{decimal}5" if kind == "number" else "yes or no"
            table.fault(at, name, f"'{cells[at][:40]}' is not {wanted}, which this column is read as")
        elif percents and not cell.endswith("%") and abs(values[at]) > 1:
            table.fault(at, name, f"'{cells[at][:40]}' has no % sign, as other cells of this column do")
        elif kind == "category" and cell not in attribute["values"]:
            table.fault(
                at, name, f"'{cells[at][:40]}' is new to the model, which knows {some(attribute['values'], 10)}"
            )
    if kind in ("category", "text"):
        return np.array(keys)[:, None] == np.array(attribute.get("values", []), str)
    if kind == "number" and attribute["range"] is None:
        return values[:, None]
    low, high = attribute.get("range", (0, 1))
    share = (values - low) / (high - low or np.inf)
    # With its complement, no row is all zeros, and two rows never differ in their length alone.
    return np.stack([share, 1 - share], axis=1)


def _decimal(table: ClassTable, attributes: Sequence[Attribute]) -> str:
    numeric = {key(each["name"]) for each in attributes if each["kind"] == "number"}
    cells = (cell for name, column in table.columns.items() if key(name) in numeric for cell in column)
    return table.sheet.decimal(cell.removesuffix("%").strip() for cell in cells if NUMBER.match(cell))


def _value(cell: str, decimal: str) -> float:
    return number(cell.removesuffix("%").strip(), decimal) / (100 if cell.endswith("%") else 1)


def _are_numbers(cells: list[str]) -> bool:
    """A cell such as "5 kg" is a faulty number, but "4WD" among a few values is a category."""
    if not _most([bool(re.match(r"[-+−$€£]?\s?[.,]?[0-9]", cell)) for cell in cells]):
        return False
    return len(set(cells)) > FEW or any(map(NUMBER.fullmatch, cells)) or cells[0].endswith("%")


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
