"""A method with all its settings, and what a search may vary. Checking one imports no torch."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from zerodiff_core.errors import InputError
from zerodiff_core.limits import within
from zerodiff_core.methods import Method, find_method
from zerodiff_core.schema import build, convert, leaves
from zerodiff_core.stages.settings import CHEAP

# A setting, the values at which it leaves others with no effect, and those others.
IDLE: list[tuple[str, Callable[[str], bool], tuple[str, ...]]] = [
    ("classifier.kind", "softmax".__eq__, ("classifier.smoothing", "classifier.crowding")),
    ("generators", "drg".__eq__, ("dfg.", "classifier.r_weight")),
    ("generators", "dfg".__eq__, ("drg.", "head.", "dfg.r_dropout", "classifier.r_weight")),
    ("dfg.critics", lambda critics: "," not in critics, ("dfg.mutual.weight", "dfg.mutual.gamma")),
    ("space.kind", "minmax".__eq__, ("space.shrinkage", "space.components")),
    *(
        (f"{owner}semantics.kind", "raw".__eq__, (f"{owner}semantics.power", f"{owner}semantics.flatten"))
        for owner in ("drg.", "dfg.", "model.", "")
    ),
]


@dataclass(frozen=True)
class Recipe:
    """All values are plain JSON, under dotted names."""

    method: str
    settings: dict[str, Any]
    space: dict[str, Any]  # searched across trials: a list, or {low, high, log}
    cheap: dict[str, list[Any]]  # tried in full inside each trial
    limits: dict[str, list[float]]  # of each searched setting: past these it has no meaning
    source: str = ""  # a plug-in's file

    @classmethod
    def of(
        cls,
        method: str,
        preset: str,
        data_name: str,
        fixed: Mapping[str, Any],
        space: Mapping[str, Any],
        source: str = "",
        images: bool = False,
    ) -> "Recipe":
        """A preset with some settings `fixed`, which takes them out of the search, and `space` added to it."""
        schema, base = find_method(method, source).schema, find_method(method, source).preset(preset)
        faults: list[str] = []

        def checked(check: Any, values: Mapping[str, Any]) -> dict[str, Any]:
            good = {}
            for name, value in values.items():
                try:
                    good[name] = check(schema, name, value)
                except InputError as error:
                    faults.extend(error.args)
            return good

        settings = checked(plain, base.settings | base.by_data.get(data_name.lower(), {}) | dict(fixed))
        searched = {name: v for name, v in checked(_dimension, base.space | dict(space)).items() if name not in fixed}
        if not faults:
            faults += [
                f"{method} gives the setting {name} no default" for name in leaves(schema) if name not in settings
            ]
        if faults:
            raise InputError(*faults)
        if not images:  # the extractors' settings would do nothing
            asked = {"extractor.views"} & {*fixed, *space}
            settings, searched = (
                {name: value for name, value in each.items() if not name.startswith("extractor.") or name in asked}
                for each in (settings, searched)
            )
        for deciding, is_idle, names in IDLE:  # searching these would waste trials
            if deciding in settings and deciding not in searched and is_idle(settings[deciding]):
                searched = {name: values for name, values in searched.items() if not name.startswith(names)}
        cheap = {name: searched.pop(name) for name in list(searched) if name.startswith(CHEAP)}
        for name, values in searched.items():  # the first trial runs the defaults, so they lie in the space
            if isinstance(values, dict):
                settings[name] = min(max(settings[name], values["low"]), values["high"])
            elif settings[name] not in values:
                settings[name] = values[0]
        within(method, "combinations of cheap settings", math.prod(map(len, cheap.values())))
        bounds = {name: leaves(schema)[name].metadata for name in searched | cheap}
        limits = {
            name: [end for end in (b.get("low"), b.get("high")) if end not in (None, math.inf)]
            for name, b in bounds.items()
        }
        recipe = cls(method, settings, searched, cheap, limits, source)
        recipe.build({})
        for name, values in (searched | cheap).items():
            for value in values if isinstance(values, list) else (values["low"], values["high"]):
                recipe.build({name: value})
        return recipe

    @property
    def code(self) -> Method:
        return find_method(self.method, self.source)

    @property
    def on_images(self) -> bool:
        return "extractor.backbone" in self.settings

    def build(self, changes: Mapping[str, Any]) -> Any:
        return build(self.code.schema, self.settings | dict(changes))

    def options(self) -> list[dict[str, Any]]:
        """Each combination of cheap settings. Those that can share synthetic rows stand together."""
        names = sorted(self.cheap, key=lambda name: name.startswith("classifier."))
        return [dict(zip(names, values, strict=True)) for values in itertools.product(*(self.cheap[n] for n in names))]

    def fixing(self, values: Mapping[str, Any]) -> "Recipe":
        space, cheap = ({n: v for n, v in each.items() if n not in values} for each in (self.space, self.cheap))
        return replace(self, settings=self.settings | dict(values), space=space, cheap=cheap)


def plain(schema: type, name: str, value: Any) -> Any:
    """A setting's checked value, as JSON."""
    value = convert(schema, name, value)
    return ",".join(value) if isinstance(value, tuple) else value


def _dimension(schema: type, name: str, values: Any) -> Any:
    if isinstance(values, list) and values:
        return list(dict.fromkeys(plain(schema, name, value) for value in values))
    if not isinstance(values, dict) or not {"low", "high"} <= set(values) <= {"low", "high", "log"}:
        raise InputError(f"the search space of {name} must be a list of values, or {{low: .., high: .., log: true}}")
    low, high, log = plain(schema, name, values["low"]), plain(schema, name, values["high"]), values.get("log", False)
    if name.startswith(CHEAP) or leaves(schema)[name].type not in (int, float):
        raise InputError(f"the search space of {name} must be a list of values")
    if low >= high or not isinstance(log, bool) or (log and low <= 0):
        raise InputError(f"the search space of {name} needs low < high, log true or false, and low > 0 with log")
    return {"low": low, "high": high, "log": log}
