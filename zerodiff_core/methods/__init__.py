"""The methods, by name. Looking a built-in one up imports no torch."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import unknown
from zerodiff_core.methods import plugin
from zerodiff_core.methods.baselines import settings as baselines
from zerodiff_core.methods.zerodiff.settings import PlusPlusSettings, ZeroDiffSettings
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import ExtractorSettings, GenerativeSettings

PRESETS = "fast", "paper", "authors"  # each extends the one before


@dataclass(frozen=True)
class Preset:
    settings: dict[str, Any]  # by dotted name
    space: dict[str, Any]  # what a search varies: a list of values, or {low, high, log}
    by_data: dict[str, dict[str, Any]]  # settings for data sets of these names


@dataclass(frozen=True)
class Method:
    name: str
    schema: type
    code: Any  # a module with `fit` and `evidence` (see task.py) or a `Model`, or the import path of one
    stages: tuple[str, ...]  # whose versions its results depend on, besides `space` and `classifier`
    presets: Sequence[dict[str, Any]]  # each over the one before

    @property
    def chain(self) -> Any:
        from zerodiff_core.stages.generative import ModelChain

        code = pkgutil.resolve_name(f"{__name__}.{self.code}") if isinstance(self.code, str) else self.code
        return ModelChain(code, self.name) if isinstance(code, type) else code

    def preset(self, name: str) -> Preset:
        """The method's own values, over those that all methods share."""
        if name not in PRESETS:
            raise unknown("preset", name, PRESETS)
        chain, known = PRESETS[: PRESETS.index(name) + 1], leaves(self.schema)
        settings = {f"extractor.{key}": value for key, value in vars(ExtractorSettings()).items()}
        files = _presets("shared.yaml"), *self.presets
        spaces: list[dict[str, Any]] = [{} for _ in files]
        by_data: dict[str, dict[str, Any]] = {}
        for each in chain:
            for index, layer in enumerate(file.get(each, {}) for file in files):
                settings |= {key: value for key, value in layer.get("settings", {}).items() if index or key in known}
                spaces[index], by_data = layer.get("space", spaces[index]), layer.get("by_data", by_data)
        space = {key: values for i, layer in enumerate(spaces) for key, values in layer.items() if i or key in known}
        return Preset(settings, space, by_data)


@cache
def _presets(file: str) -> dict[str, Any]:
    return yaml.load((Path(__file__).parent / file).read_bytes(), yaml.CSafeLoader)


def _schema_around(model_settings: type) -> type:
    return make_dataclass("Settings", [("model", model_settings)], bases=(GenerativeSettings,), frozen=True)


# Each baseline's model, and its settings.
MODELS = {
    "clswgan": ("clswgan:Clswgan", baselines.ClswganSettings),
    "vaegan": ("vaegan:Vaegan", baselines.VaeganSettings),
    "tfvaegan": ("tfvaegan:Tfvaegan", baselines.TfvaeganSettings),
    "cegan": ("cegan:Cegan", baselines.CeganSettings),
    "sdvae": ("sdvae:Sdvae", baselines.SdvaeSettings),
    "dfcaflow": ("dfcaflow:Dfcaflow", baselines.DfcaflowSettings),
    "ddgan": ("ddgan:Ddgan", baselines.DdganSettings),
    "zla": ("wgan:Wgan", baselines.WganSettings),
    "classnorm": ("classnorm:ClassNorm", baselines.ClassNormSettings),
}
METHODS = ["zerodiff", "zerodiff++", *MODELS, "closed_form"]


@cache
def find_method(name: str, source: str = "") -> Method:
    """A built-in method, or the one that this text of a Python file defines."""
    if source:
        model, settings, own = plugin.load(name, source)
        return Method(name, _schema_around(settings), model, ("model",), [own])
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    if name.startswith("zerodiff"):
        stages, own = ("head", "drg", "dfg"), _presets("zerodiff/presets.yaml")
        if name == "zerodiff":
            return Method(name, ZeroDiffSettings, "zerodiff.stages", stages, [own])
        branched = [own, _presets("zerodiff/branches.yaml")]
        return Method(name, PlusPlusSettings, "zerodiff.stages", (*stages, "branches"), branched)
    presets = [_presets("baselines/presets.yaml")[name]]
    if name == "closed_form":
        return Method(name, baselines.ClosedFormSettings, "baselines.closed_form", (name,), presets)
    code, settings = MODELS[name]
    return Method(name, _schema_around(settings), f"baselines.{code}", (name,), presets)
