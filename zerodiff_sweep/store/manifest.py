"""What a sweep's folder was asked for so far, and the guard that keeps old and new results apart."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from zerodiff_core.errors import InputError
from zerodiff_core.limits import within
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.files import check_format
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.run import Cell

FORMAT = 2  # format 1 lacks only fields that have defaults


@dataclass
class Manifest:
    title: str
    protocol: dict[str, Any]
    data: dict[str, dict[str, Any]]  # each data set's hashes, fold classes and whether it came fine-tuned
    cells: list[Cell]
    workers: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    format: int = FORMAT
    against: str = ""
    environments: list[str] = field(default_factory=list)  # the code and hardware of each driver that ran something

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "Manifest":
        check_format("this sweep", stored["format"], FORMAT)
        TypeAdapter(cls).validate_python(stored)  # its result would have 1.0 for 1, and so other hashes
        cells = [Cell(**cell | {"recipe": Recipe(**cell["recipe"])}) for cell in stored["cells"]]
        manifest = replace(cls(**stored), cells=cells)
        _check_size(cells)
        if not manifest.id.isalnum() or not {"version", "folds", "outer_split"} <= manifest.protocol.keys():
            raise ValueError("its id or its protocol is not a sweep's")
        if not all({"hashes", "fine_tuned"} <= manifest.data[cell.dataset].keys() for cell in cells):
            raise ValueError("a cell's data is not described")
        if not all(re.fullmatch(r"[^/\\\0]+", cell.recipe.method) for cell in cells):  # a plug-in is saved under it
            raise ValueError("a method's name is a path")
        return manifest

    def extended(self, asked: "Manifest") -> "Manifest":
        """This sweep with the `asked` cells added. Other data or another protocol is refused."""
        faults = [f"the protocol changed: {change}" for change in _changes(self.protocol, asked.protocol)]
        for name in sorted(self.data.keys() & asked.data.keys()):
            before, after = self.data[name]["hashes"], asked.data[name]["hashes"]
            faults += [f"the data set {name} changed: the hash of its {change}" for change in _changes(before, after)]
        if faults:
            raise InputError(*faults, "Nothing was touched. Undo the change, or start a new sweep with another --out")
        revisions = {cell.line: cell.revision for cell in asked.cells}
        cells = {
            cell.id: replace(cell, current=cell.revision == revisions[cell.line]) if cell.line in revisions else cell
            for cell in self.cells
        }
        renamed = {(cell.family, cell.revision): cell.method for cell in asked.cells if cell.varied}
        for name, cell in cells.items():
            if cell.varied and renamed.get((cell.family, cell.revision), cell.method) != cell.method:
                cells[name] = replace(cell, current=False)  # only a label changed
        cells |= {cell.id: cell for cell in asked.cells}
        _check_size(cells.values())
        methods = list(dict.fromkeys(cell.method for cell in cells.values()))
        ordered = sorted(cells.values(), key=lambda cell: methods.index(cell.method))  # a new revision keeps its row
        return replace(asked, id=self.id, data=self.data | asked.data, cells=ordered, environments=self.environments)

    def revisions(self, asked: "Manifest") -> list[str]:
        """A line for each method that `asked` changes."""
        lines = {}
        for new in asked.cells:
            for old in self.cells:
                if old.current and old.line == new.line and old.revision != new.revision:
                    changes = _changes(_described(old), _described(new)) or ["a stage's version or a preset differs"]
                    lines[new.method] = f"{new.method} changed ({'; '.join(changes)})"
        return [f"{line}. It starts a new revision, and its old rows move to superseded/" for line in lines.values()]


def _check_size(cells: Iterable[Cell]) -> None:
    within("this sweep", "runs", sum(cell.trials + cell.seeds for cell in cells if cell.current))


def _described(cell: Cell) -> dict[str, Any]:
    recipe = cell.recipe
    hardware = {"device": cell.device, "precision": cell.precision}
    return (
        hardware | {"the hash of its file": digest(recipe.source)[:8]} | recipe.settings | recipe.space | recipe.cheap
    )


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    differing = [key for key in before | after if before.get(key) != after.get(key)]
    return [f"{key} was {before.get(key)}, and is now {after.get(key)}" for key in differing]
