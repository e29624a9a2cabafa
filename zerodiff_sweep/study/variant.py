"""A method as one study sets it up, and the rows of the table that it gives."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.methods import find_method
from zerodiff_core.methods.method import Method
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.keys import digest


@dataclass(frozen=True)
class Variant:
    method: str
    preset: str
    fixed: dict[str, Any]
    space: dict[str, Any]
    source: str = ""  # a plug-in's file
    vary: dict[str, list[Any]] = field(default_factory=dict)  # each combination is a row of its own

    @property
    def code(self) -> Method:
        return find_method(self.method, self.source)

    def recipe(self, data_name: str = "", takes: str = "features") -> Recipe:
        return Recipe.of(self.method, self.preset, data_name, self.fixed, self.space, self.source, takes)

    def recipe_for(self, data: Dataset) -> Recipe:
        return Recipe.for_data(data, self.method, self.preset, self.fixed, self.space, self.source)

    def key(self, takes: str) -> str:
        """Of its settings, for all data sets of a kind. Its code has a key of its own."""
        return digest(replace(self.recipe(takes=takes), source=""), self.code.preset(self.preset).by_data)

    def rows(self, family: str, labels: Mapping[str, str]) -> Iterator[Row]:
        for values in itertools.product(*self.vary.values()):
            chosen = dict(zip(self.vary, values, strict=True))
            varied = {labels.get(name, name): value for name, value in chosen.items()}
            label = ", ".join(words(varied) if family in varied else [family, *words(varied)])
            yield Row(label, family, varied, replace(self, fixed=self.fixed | chosen, vary={}))


class Row(NamedTuple):
    label: str
    family: str
    varied: dict[str, Any]  # by each setting's label
    variant: Variant


def words(varied: Mapping[str, Any]) -> list[str]:
    """A word such as softmax speaks for itself, and a number does not."""
    return [
        (value or f"no {name}") if isinstance(value, str) else f"{name} {shown(value)}"
        for name, value in varied.items()
    ]


def shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | str) else f"{value:.10g}"
