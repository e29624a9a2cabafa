"""A method: its model, its settings and their presets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from zerodiff_core.errors import unknown
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import ExtractorSettings

if TYPE_CHECKING:  # reading a sweep's record needs no torch
    from zerodiff_core.stages.model import Model

PRESET_NAMES = "fast", "paper", "authors"  # each extends the one before
Presets = dict[str, dict[str, Any]]  # for each preset's name, any of the fields of `Preset`


@dataclass(frozen=True)
class Preset:
    settings: dict[str, Any]  # by dotted name
    space: dict[str, Any]  # what a search varies: a list of values, or {low, high, log}
    by_data: dict[str, dict[str, Any]]  # settings for data sets of these names


@dataclass(frozen=True)
class Method:
    name: str
    model: type[Model]
    schema: type
    layers: Sequence[Presets]  # of the methods that it is a variant of, and then its own

    def preset(self, name: str) -> Preset:
        """The method's own values, over those that all methods share."""
        if name not in PRESET_NAMES:
            raise unknown("preset", name, PRESET_NAMES)
        settings = {f"extractor.{key}": value for key, value in vars(ExtractorSettings()).items()}
        layers = self._shared(), *self.layers
        spaces: list[dict[str, Any]] = [{} for _ in layers]
        by_data: dict[str, dict[str, Any]] = {}
        for preset in PRESET_NAMES[: PRESET_NAMES.index(name) + 1]:
            for index, layer in enumerate(layers):
                own = layer.get(preset, {})
                settings |= own.get("settings", {})
                spaces[index] = own.get("space", spaces[index])
                by_data = own.get("by_data", by_data)
        return Preset(settings, {key: values for space in spaces for key, values in space.items()}, by_data)

    def _shared(self) -> Presets:
        def known(values: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in values.items() if key in leaves(self.schema)}

        shared = read_presets(Path(__file__).with_name("shared.yaml"))
        return {name: {part: known(values) for part, values in preset.items()} for name, preset in shared.items()}


@cache
def read_presets(file: Path) -> Presets:
    return yaml.load(file.read_bytes(), yaml.CSafeLoader)
