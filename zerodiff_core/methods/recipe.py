"""A method with all its settings, and what a search may vary."""

import itertools
import math
import sys
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import within
from zerodiff_core.methods import find_method
from zerodiff_core.methods.method import Method
from zerodiff_core.schema import build, convert, leaves, unused
from zerodiff_core.stages.settings import CHEAP, TUNING

ENCODER_ALONE = "encoder_alone"
# Whitening drops the differences in spread between classes. Where those can be measured, validation gets the choice.
SPREAD_SPACE = {"space.kind": ["whiten", "standard"], "classifier.kind": ["cosine", "gaussian"]}
NARROW, MANY_ROWS = 100, 20  # columns at most, and rows a class at least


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
        takes: str = "features",
    ) -> Recipe:
        """A preset with some settings `fixed`, which takes them out of the search, and `space` added to it."""
        schema, base = find_method(method, source).schema, find_method(method, source).preset(preset)
        faults: list[str] = []

        def checked(check: Callable[[type, str, Any], Any], values: Mapping[str, Any]) -> dict[str, Any]:
            good = {}
            for name, value in values.items():
                try:
                    good[name] = check(schema, name, value)
                except InputError as error:
                    faults.extend(error.args)
            return good

        defaults = base.settings | base.by_data.get(data_name.lower(), {})
        settings = checked(plain, defaults | _implied({**space, **fixed}, takes) | dict(fixed))
        searched = _without(checked(_dimension, base.space | dict(space)), fixed)
        refuse(faults)
        refuse([f"{method} gives the setting {name} no default" for name in leaves(schema) if name not in settings])
        if takes != "images":  # most of the encoders' settings would do nothing
            idle = {name for name in settings if name.startswith(("extractor.", "names."))}
            idle -= {"extractor.joint", "names.weight"} if takes == "texts" else {"extractor.views"} & {*fixed, *space}
            settings, searched = _without(settings, idle), _without(searched, idle)
        searched = _effective(find_method(method, source), settings, searched)
        cheap = {name: values for name, values in searched.items() if name.startswith(CHEAP)}
        within(method, "combinations of cheap settings", math.prod(map(len, cheap.values())))
        across_trials = _without(searched, cheap)
        settings |= _first_trial(settings, across_trials)
        limits = {name: _limits(leaves(schema)[name].metadata) for name in across_trials | cheap}
        return cls(method, settings, across_trials, cheap, limits, source)

    @classmethod
    def for_data(
        cls,
        data: Dataset,
        method: str,
        preset: str,
        fixed: Mapping[str, Any],
        space: Mapping[str, Any],
        source: str = "",
    ) -> Recipe:
        """As `of`, with the search that suits this data."""
        defaults = find_method(method, source).preset(preset).settings
        narrow = data.takes == "features" and data.features.shape[1] <= NARROW
        usual = (defaults["space.kind"], defaults.get("classifier.kind")) == ("whiten", "cosine")
        open_choice = not any(name.startswith(("space.", "classifier.")) for name in {*fixed, *space})
        if narrow and usual and open_choice and len(data.trainval) >= MANY_ROWS * len(data.seen):
            space = SPREAD_SPACE | dict(space)
        return cls.of(method, preset, data.name, fixed, space, source, data.takes)._suited(data)

    @property
    def code(self) -> Method:
        return find_method(self.method, self.source)

    @property
    def points(self) -> int:
        """How many different trials its search has. A range of real numbers counts as all but endless."""
        return math.prod(map(_size, self.space.values()))

    @property
    def on_images(self) -> bool:
        return "extractor.backbone" in self.settings

    @property
    def backbones(self) -> list[str]:
        """All that a trial may load."""
        keys = "extractor.backbone", "extractor.sc_backbone", "extractor.joint"
        return sorted({name for key in keys for name in self.space.get(key, [self.settings.get(key)]) if name})

    @property
    def reads_names(self) -> bool:
        """Whether it uses an encoder's own score of the classes' names, which that has probably met."""
        return bool(
            self.settings.get("extractor.joint") and (self.settings["names.weight"] or "names.weight" in self.cheap)
        )

    def _suited(self, data: Dataset) -> Recipe:
        """With this data's sentence model, and without searching what could change nothing on it."""
        fixed: dict[str, Any] = {}
        if np.isin(data.semantics, (0, 1)).all():  # a power leaves these as they are
            fixed = {name: self.settings[name] for name in self.space if name.endswith("semantics.power")}
        if data.takes == "texts":
            fixed["extractor.joint"] = self.settings["extractor.joint"] or data.text_model
        elif data.images and not data.class_texts:
            fixed["extractor.joint"] = ""
        if data.takes != "features" and not (data.class_texts and (self.settings | fixed)["extractor.joint"]):
            fixed["names.weight"] = 0
        suited = self.fixing(fixed)
        if data.images and not suited.backbones:
            raise InputError(f"{data.id} needs an encoder of images, and extractor.backbone is empty")
        if self.method == ENCODER_ALONE and not suited.reads_names:
            raise InputError(f"{ENCODER_ALONE} needs images or texts, a joint encoder, and words for the classes")
        return suited

    def build(self, changes: Mapping[str, Any]) -> Any:
        return build(self.code.schema, self.settings | dict(changes))

    def options(self) -> list[dict[str, Any]]:
        """Each combination of cheap settings that differs in effect. Those that share synthetic rows stand together."""
        names = sorted(self.cheap, key=lambda name: (name.startswith("names."), name.startswith("classifier.")))
        options = [dict(zip(names, each, strict=True)) for each in itertools.product(*(self.cheap[n] for n in names))]
        if len(self.cheap.get("classifier.kind", ())) < 2:
            return options
        distinct: dict[str, dict[str, Any]] = {}
        for option in options:
            distinct.setdefault(repr(_without(option, unused(self.build(option)))), option)
        return list(distinct.values())

    def starts(self) -> list[dict[str, Any]]:
        """The searched settings that are tried first: the defaults, and then the same in any other feature space."""
        defaults = {name: self.settings[name] for name in self.space}
        others = [kind for kind in self.space.get("space.kind", []) if kind != defaults["space.kind"]]
        return [defaults, *(defaults | {"space.kind": kind} for kind in others)]

    def fixing(self, values: Mapping[str, Any]) -> Recipe:
        space, cheap = _without(self.space, values), _without(self.cheap, values)
        return replace(self, settings=self.settings | dict(values), space=space, cheap=cheap)


def plain(schema: type, name: str, value: Any) -> Any:
    """A setting's checked value, as JSON."""
    value = convert(schema, name, value)
    return ",".join(value) if isinstance(value, tuple) else value


def check_encoder_settings(chosen: Iterable[str], takes: Collection[str]) -> None:
    """Refuses those that would do nothing on samples of these kinds."""
    allowed = ("extractor.joint", "names.weight") if "texts" in takes else ("extractor.views",)
    idle = [name for name in chosen if name.startswith(("extractor.", "names.")) and name not in allowed]
    refuse([f"{name} is for images, and this data has none" for name in idle if "images" not in takes])


def _implied(chosen: Mapping[str, Any], takes: str) -> dict[str, Any]:
    """The defaults that give way to a user's own choice of encoder, or of its training."""
    implied = {}
    if takes == "texts" or chosen.get("extractor.backbone"):
        implied["extractor.joint"] = ""
    if any(f"extractor.{name}" in chosen for name in TUNING) or chosen.get("extractor.views", "both") != "both":
        implied["extractor.tune"] = "auto"
    return implied


def _without(values: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _effective(method: Method, settings: dict[str, Any], searched: dict[str, Any]) -> dict[str, Any]:
    """The searched settings that can change a result. The others would waste trials. It also checks each value."""
    start = settings | _first_trial(settings, searched)
    changes = [{name: value} for name, values in searched.items() for value in _ends(values)]
    points: list[Any] = [build(method.schema, start | change) for change in [{}, *changes]]
    unused_at = [tuple(f"{name}." for name in unused(point) + method.model.unused(point)) for point in points]
    found = {name: values for name, values in searched.items() if not all(map(f"{name}.".startswith, unused_at))}
    if "classifier.r_weight" in found and all(point.classifier.kind == "softmax" for point in points):
        # A softmax learns its own weights, so all shares between 0 and 1 mean the same: both views.
        shares = found["classifier.r_weight"]
        between = [share for share in shares if 0 < share < 1]
        found["classifier.r_weight"] = [share for share in shares if share not in between[1:]]
    return found


def _first_trial(settings: dict[str, Any], searched: dict[str, Any]) -> dict[str, Any]:
    """It runs the defaults, moved into the search space."""
    found = {}
    for name, values in searched.items():
        if isinstance(values, dict):
            found[name] = min(max(settings[name], values["low"]), values["high"])
        elif settings[name] not in values:
            found[name] = values[0]
    return found


def _size(values: Any) -> int:
    if isinstance(values, list):
        return len(values)
    return values["high"] - values["low"] + 1 if isinstance(values["low"], int) else sys.maxsize


def _ends(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values["low"], values["high"]]


def _limits(declared: Mapping[str, Any]) -> list[float]:
    return [end for end in (declared.get("low"), declared.get("high")) if end not in (None, math.inf)]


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
