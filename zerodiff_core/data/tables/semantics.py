"""From a table of classes and its attributes to semantics, and what the user should know about them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.attributes import Attribute, decimal_mark, tags, value
from zerodiff_core.data.tables.cells import ANSWERS, MISSING, category, known
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.phrases import texts_of
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import refuse, some

ALIKE = 0.999  # the cosine of two classes that cannot be told apart


def encode(
    table: ClassTable,
    attributes: Sequence[Attribute],
    prompt: str,
    faults: Sequence[str] = (),
    others: Floats | None = None,
) -> Floats:
    """[classes, width]. It refuses the table's faults, after these others, before any text is embedded.

    An unknown value becomes its column's mean: over the semantics of `others`, or else over this table.
    """
    attributes = [each for each in attributes if each["kind"] != "codes"]
    if not attributes:
        fix = "add columns that classes share, such as traits or tags, or a description in words"
        refuse([*faults, f"{table.sheet.path} has only a code for each class, which teaches nothing: {fix}"])
    refuse([f"{table.sheet.path} lacks the column '{a['name']}'" for a in attributes if not table.column(a["name"])])
    texts = {i: each for i, each in enumerate(attributes) if each["kind"] == "text"}
    table.check_repeats([each["name"] for each in texts.values()])
    decimal = decimal_mark(table, attributes)
    blocks = {i: _encoded(table, each, decimal, others is None) for i, each in enumerate(attributes)}
    if not table.faults and not texts:
        _check_described(table, np.hstack(list(blocks.values())))
    refuse([*table.faults, *faults])
    # Text weighs as much as the other columns together, each of which has a length of about 1.
    weight = max(1, len(attributes) - len(texts)) ** 0.5
    for i, each in texts.items():
        from zerodiff_core.encoders.sentences import embed_classes, fetch_class_encoder  # needs torch

        model = fetch_class_encoder(each["model"], each.get("own_settings", False))
        blocks[i] = weight * embed_classes(texts_of(table, each, prompt), model).numpy()
    semantics = np.hstack(list(blocks.values())).astype(np.float32)
    means = np.ma.masked_invalid(semantics if others is None else others).mean(0).filled(0)
    return np.where(np.isnan(semantics), means, semantics).astype(np.float32)


def unknown_values(table: ClassTable, attributes: Sequence[Attribute]) -> list[str]:
    decimal = decimal_mark(table, attributes)
    places = [
        f"'{cell}' in {each['name']} of {name}"
        for each in attributes
        if each["kind"] not in ("text", "codes")
        for name, cell in zip(table.names, table.column(each["name"]), strict=True)
        if _is_unknown(cell, each, decimal)
    ]
    return [f"Read as unknown, and given the mean of their column: {some(places)}."] if places else []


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
        if each["kind"] in ("text", "codes"):
            continue
        cells = [tuple(_meanings(cell, each)) for cell in table.column(each["name"])]
        of_seen = {cells[at] for at in seen}
        new = sorted({value for cell in cells for value in cell} - {value for cell in of_seen for value in cell})
        if len(of_seen) == 1 and new:
            notes.append(f"All seen classes have the same '{each['name']}', so it cannot be learnt.")
        elif "values" in each and new:
            notes.append(f"No seen class has the '{each['name']}' {some(new)}, so that cannot be learnt.")
    return notes


def _meanings(cell: str, attribute: Attribute) -> list[str]:
    if key(cell) in MISSING:
        return []
    if attribute["kind"] == "tags":
        return tags(cell)
    if attribute["kind"] == "category":  # models of format 2 tell `forest.` from `forest`
        return [key(cell) if key(cell) in attribute["values"] else category(cell)]
    return [str(ANSWERS.get(key(cell), cell))]


def _is_unknown(cell: str, attribute: Attribute, decimal: str) -> bool:
    if attribute["kind"] == "tags" and key(cell) in ("", "-"):  # a list of none
        return False
    return key(cell) in MISSING or value(cell, decimal) == attribute.get("unknown")


def _encoded(table: ClassTable, attribute: Attribute, decimal: str, is_whole: bool) -> Any:
    """[classes, width], with NaN for what is unknown. `is_whole` is false for a few classes that are added."""
    if attribute["kind"] == "text":
        return np.empty((len(table.names), 0))
    name, cells = attribute["name"], table.column(attribute["name"])
    unknown = np.array([_is_unknown(cell, attribute, decimal) for cell in cells])
    if is_whole and len(set(known(cells))) == 1 and "" in cells and unknown[cells.index("")]:
        table.fault(cells.index(""), name, "an empty cell could mean no, or unknown: write no or ?")
    is_choice = "values" in attribute
    found = _places(table, attribute) if is_choice else _amounts(table, attribute, decimal, unknown)
    return np.where(unknown[:, None], np.nan, found)


def _places(table: ClassTable, attribute: Attribute) -> Any:
    """One place for each value of a category, or for each tag."""
    name, values = attribute["name"], attribute["values"]
    index, found = {each: i for i, each in enumerate(values)}, np.zeros((len(table.names), len(values)))
    for at, cell in enumerate(table.column(name)):
        for meaning in _meanings(cell, attribute):
            if meaning in index:
                found[at, index[meaning]] = 1
            else:
                table.fault(at, name, f"'{meaning[:40]}' is new to the model, which knows {some(values, 10)}")
    return np.hstack([found, 1 - found]) if attribute["kind"] == "tags" else found


def _amounts(table: ClassTable, attribute: Attribute, decimal: str, unknown: Any) -> Any:
    name, is_number, cells = attribute["name"], attribute["kind"] == "number", table.column(attribute["name"])
    values = np.array([value(cell, decimal) if is_number else ANSWERS.get(key(cell), np.nan) for cell in cells])
    percents = is_number and any(cell.endswith("%") for cell in cells)
    for at in np.flatnonzero(~unknown).tolist():
        if not abs(values[at]) < 1e30:
            wanted = f"a plain number such as 0{decimal}5" if is_number else "yes or no"
            table.fault(at, name, f"'{cells[at][:40]}' is not {wanted}, which this column is read as")
        elif percents and not cells[at].endswith("%") and abs(values[at]) > 1:
            table.fault(at, name, f"'{cells[at][:40]}' has no % sign, as other cells of this column do")
    if is_number and attribute["range"] is None:
        return values[:, None]
    low, high = attribute.get("range", (0, 1))
    share = (values - low) / (high - low or np.inf)
    # With its complement, no row is all zeros, and two rows never differ in their length alone.
    return np.stack([share, 1 - share], axis=1)


def _check_described(table: ClassTable, semantics: Floats) -> None:
    for at in np.flatnonzero(~np.nan_to_num(semantics).any(1)):
        place = table.sheet.place(table.rows[at])
        table.faults.append(f"{place}: it is all zeros or unknown, and so describes nothing")
