"""The methods, by name."""

import importlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import unknown
from zerodiff_core.methods.zerodiff.settings import ZeroDiffSettings


@dataclass(frozen=True)
class Preset:
    settings: dict[str, Any]  # by dotted name
    space: dict[str, Any]  # what a search varies: a list of values, or {low, high, log}
    by_data: dict[str, dict[str, Any]]  # settings for data sets of these names


@dataclass(frozen=True)
class Method:
    """A package with `presets.yaml` and `stages.py`. The latter imports torch, so it is loaded on use."""

    package: str
    schema: type

    @property
    def stages(self) -> Any:
        """A module with `fit` and `embed`: see `task.py`."""
        return importlib.import_module(f"{__name__}.{self.package}.stages")

    def preset(self, name: str) -> Preset:
        presets = _presets(self.package)
        if name not in presets:
            raise unknown("preset", name, presets)
        own = presets[name]
        base = self.preset(own["extends"]) if "extends" in own else Preset({}, {}, {})
        return Preset(base.settings | own["settings"], own.get("space", base.space), own.get("by_data", {}))


@cache
def _presets(package: str) -> dict[str, Any]:
    return dict(yaml.safe_load((Path(__file__).parent / package / "presets.yaml").read_bytes()))


METHODS = {"zerodiff": Method("zerodiff", ZeroDiffSettings)}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
