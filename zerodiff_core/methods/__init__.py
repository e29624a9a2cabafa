"""The methods, by name. Looking a built-in one up imports no torch."""

import pkgutil
from collections.abc import Generator
from dataclasses import dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import unknown
from zerodiff_core.methods import plugin
from zerodiff_core.methods.baselines import settings as baselines
from zerodiff_core.methods.zerodiff.settings import ZeroDiffSettings
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import GenerativeSettings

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
    code: Any  # a `fit` function (see task.py) or a `Model`, or the import path of one
    stages: tuple[str, ...]  # whose versions its results depend on, besides `space` and `classifier`
    presets: dict[str, Any]

    def fit(self, *arguments: Any) -> Generator[Any, None, None]:
        from zerodiff_core.stages.generative import fit_model

        code = pkgutil.resolve_name(f"{__name__}.{self.code}") if isinstance(self.code, str) else self.code
        return fit_model(code, self.name, *arguments) if isinstance(code, type) else code(*arguments)

    def preset(self, name: str) -> Preset:
        """The method's own values, over those that all methods share."""
        if name not in PRESETS:
            raise unknown("preset", name, PRESETS)
        chain, known = PRESETS[: PRESETS.index(name) + 1], leaves(self.schema)
        settings: dict[str, Any] = {}
        spaces: list[dict[str, Any]] = [{}, {}]
        by_data: dict[str, dict[str, Any]] = {}
        for each in chain:
            for index, layer in enumerate([_presets("shared.yaml").get(each, {}), self.presets.get(each, {})]):
                settings |= {key: value for key, value in layer.get("settings", {}).items() if index or key in known}
                spaces[index], by_data = layer.get("space", spaces[index]), layer.get("by_data", by_data)
        return Preset(settings, {key: values for key, values in spaces[0].items() if key in known} | spaces[1], by_data)


@cache
def _presets(file: str) -> dict[str, Any]:
    return yaml.safe_load((Path(__file__).parent / file).read_bytes())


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
METHODS = ["zerodiff", *MODELS, "closed_form"]


@cache
def find_method(name: str, source: str = "") -> Method:
    """A built-in method, or the one that this text of a Python file defines."""
    if source:
        model, settings, presets = plugin.load(name, source)
        return Method(name, _schema_around(settings), model, ("model",), presets)
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    if name == "zerodiff":
        stages = "head", "drg", "dfg"
        return Method(name, ZeroDiffSettings, "zerodiff.stages:fit", stages, _presets("zerodiff/presets.yaml"))
    presets = _presets("baselines/presets.yaml")[name]
    if name == "closed_form":
        return Method(name, baselines.ClosedFormSettings, "baselines.closed_form:fit", (name,), presets)
    code, settings = MODELS[name]
    return Method(name, _schema_around(settings), f"baselines.{code}", (name,), presets)
