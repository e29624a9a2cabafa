"""What a sweep's folder was asked for so far, and the guard that keeps old and new results apart."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from zerodiff_core.errors import InputError
from zerodiff_core.limits import within
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.files import check_format
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.run import Cell

FORMAT = 3  # formats 1 and 2 lack only fields that have defaults
PROTOCOL = "folds", "outer_split"  # the same for all cells of a sweep, as are these, which formats 1 and 2 lack:
USUAL_PROTOCOL = {"validation": "folds", "objective": "h", "redrawn": False}
BACKBONE = "the backbone "  # starts the names in `Cell.code` that are not modules
MOST_NAMED = 6  # in a list within a message


def new_id() -> str:
    return uuid.uuid4().hex[:8]


@dataclass
class Manifest:
    title: str
    protocol: dict[str, Any]
    data: dict[str, dict[str, Any]]  # each data set's hashes, fold classes and whether it came fine-tuned
    cells: list[Cell]
    workers: int
    id: str = field(default_factory=new_id)
    format: int = FORMAT
    against: str = ""
    environments: list[str] = field(default_factory=list)  # the code and hardware of each driver that ran something

    def as_stored(self) -> dict[str, Any]:
        """Many cells run the same code, so each table of hashes is stored once, and cells refer to it."""
        stored: dict[str, Any] = asdict(self) | {"format": FORMAT, "code": {}}
        for cell in stored["cells"]:
            key = digest(cell["code"])[:12]
            stored["code"][key], cell["code"] = cell["code"], key
        return stored

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Manifest:
        check_format("this sweep", stored["format"], FORMAT)
        if stored["format"] >= 3:
            code = stored.pop("code")
            for cell in stored["cells"]:
                cell["code"] = code[cell["code"]]
        TypeAdapter(cls).validate_python(stored)  # its result would have 1.0 for 1, and so other hashes
        cells = [Cell(**cell | {"recipe": Recipe(**cell["recipe"])}) for cell in stored["cells"]]
        manifest = replace(cls(**stored), cells=cells, protocol=USUAL_PROTOCOL | stored["protocol"])
        _check_size(cells)
        if not manifest.id.isalnum() or not manifest.protocol.keys() >= set(PROTOCOL):
            raise ValueError("its id or its protocol is not a sweep's")
        if not all({"hashes", "fine_tuned"} <= manifest.data[cell.dataset].keys() for cell in cells):
            raise ValueError("a cell's data is not described")
        if not all(re.fullmatch(r"[^/\\\0]+", cell.recipe.method) for cell in cells):  # a plug-in is saved under it
            raise ValueError("a method's name is a path")
        return manifest

    def extended(self, asked: Manifest) -> Manifest:
        """This sweep with the `asked` cells added. Other data or another protocol is refused."""
        self._check_same_problem(asked)
        replaced = {old.id for old, _ in self._replaced(asked)}
        cells = {cell.id: replace(cell, current=False) if cell.id in replaced else cell for cell in self.cells}
        cells |= {cell.id: cell for cell in asked.cells}
        _check_size(cells.values())
        methods = list(dict.fromkeys(cell.method for cell in cells.values()))
        ordered = sorted(cells.values(), key=lambda cell: methods.index(cell.method))  # a new revision keeps its row
        return replace(asked, id=self.id, data=self.data | asked.data, cells=ordered, environments=self.environments)

    def revisions(self, asked: Manifest) -> list[str]:
        """Which cells `asked` will run again, and why. Those of a method that share a reason share a line."""
        known = {cell.id for cell in self.cells}
        places = defaultdict(list)
        for old, new in self._replaced(asked):
            outcome = "returns to an earlier revision" if new.id in known else "runs again"
            places[new.method, _reasons(old, new), outcome].append(f"{new.dataset} {new.percent}")
        return [
            f"{method} changed ({reasons}). It {outcome} on {_listed(where)}, and the rows so far move to superseded/"
            for (method, reasons, outcome), where in places.items()
        ]

    def _replaced(self, asked: Manifest) -> list[tuple[Cell, Cell]]:
        """Each current cell whose place in the table an asked cell takes, with that cell."""
        by_name = {(new.dataset, new.ratio, new.method): new for new in asked.cells}
        # The name of a varied row holds its settings' labels, which can change while the row stays the same.
        by_content = {(new.dataset, new.ratio, new.family, new.revision): new for new in asked.cells if new.varied}
        pairs = []
        for old in self.cells:
            new = by_name.get((old.dataset, old.ratio, old.method))
            if not new and old.varied:
                new = by_content.get((old.dataset, old.ratio, old.family, old.revision))
            if old.current and new and new.id != old.id:
                pairs.append((old, new))
        return pairs

    def _check_same_problem(self, asked: Manifest) -> None:
        names = *PROTOCOL, *USUAL_PROTOCOL
        before, after = ({name: (USUAL_PROTOCOL | each.protocol).get(name) for name in names} for each in (self, asked))
        faults = [f"the protocol changed: {change}" for change in _changes(before, after)]
        for name in sorted(self.data.keys() & asked.data.keys()):
            before, after = self.data[name]["hashes"], asked.data[name]["hashes"]
            faults += [f"the data set {name} changed: the hash of its {change}" for change in _changes(before, after)]
            given = self.protocol.get("validation") == asked.protocol.get("validation") == "standard"
            if given and self.data[name]["fold_classes"] != asked.data[name]["fold_classes"]:
                faults.append(f"the data set {name} changed: it has other validation classes")
        if faults:
            raise InputError(*faults, "Nothing was touched. Undo the change, or start a new sweep with another --out")


def _check_size(cells: Iterable[Cell]) -> None:
    within("this sweep", "runs", sum(cell.trials + cell.seeds for cell in cells if cell.current))


def _reasons(old: Cell, new: Cell) -> str:
    reasons = _changes(_described(old), _described(new))
    if new.code and not old.code:
        return _listed(["it was made by an earlier zerodiff, which did not record its code", *reasons], "; ")
    differing = _differing(old.code, new.code)
    if modules := [name for name in differing if not name.startswith(BACKBONE)]:
        reasons.append(f"the code of {_listed(modules)}")
    # Another backbone's name is a setting, which is among the reasons already.
    in_both = (name for name in differing if name in old.code and name in new.code)
    reasons += [f"the weights of {name}" for name in in_both if name.startswith(BACKBONE)]
    return _listed(reasons, "; ") or "its preset"


def _described(cell: Cell) -> dict[str, Any]:
    recipe = cell.recipe
    described = {
        "its name": cell.method,
        "device": cell.device,
        "precision": cell.precision,
        "adapt": cell.adapt,
        "the hash of its file": digest(recipe.source)[:8],
    }
    return described | recipe.settings | recipe.space | recipe.cheap


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [key for key in before | after if before.get(key) != after.get(key)]


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [f"{key} was {before.get(key)}, and is now {after.get(key)}" for key in _differing(before, after)]


def _listed(items: list[str], separator: str = ", ") -> str:
    if len(items) > MOST_NAMED:
        items = [*items[:MOST_NAMED], f"and {len(items) - MOST_NAMED} more"]
    return separator.join(items)
