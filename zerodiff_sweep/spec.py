"""A study's YAML file, with the command line laid over it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import InputError, unknown
from zerodiff_core.keys import digest
from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.recipe import Recipe
from zerodiff_core.schema import build, leaves
from zerodiff_sweep.options import Options
from zerodiff_sweep.shipped import STUDIES

DEFAULTS: dict[str, Any] = {"data": ["digits"], "methods": ["zerodiff"], "ratios": [1, 0.3, 0.1], "preset": "fast"}


@dataclass(frozen=True)
class Variant:
    """A method as one study sets it up."""

    method: str
    preset: str
    fixed: dict[str, Any]
    space: dict[str, Any]

    def recipe(self, data_name: str = "") -> Recipe:
        return Recipe.of(self.method, self.preset, data_name, self.fixed, self.space)

    def key(self) -> str:
        """The same for all data sets, and changed by whatever could change a result on one."""
        return digest(self.recipe(), find_method(self.method).preset(self.preset).by_data)


@dataclass(frozen=True)
class Spec:
    name: str
    title: str
    data: list[str]
    variants: dict[str, Variant]
    ratios: list[float]
    options: Options

    def save(self, path: Path) -> None:
        methods = {
            label: {"method": each.method, "preset": each.preset, "set": each.fixed, "space": each.space}
            for label, each in self.variants.items()
        }
        written = {"title": self.title, "data": self.data, "methods": methods, "ratios": self.ratios}
        path.write_bytes(yaml.safe_dump(written | vars(self.options), sort_keys=False, encoding="utf-8"))


def load_spec(study: str, given: Mapping[str, Any]) -> Spec:
    """`study` is a built-in name or a file. `given` has a spec's keys, and wins over the file."""
    built_in = {path.stem: path for path in STUDIES.glob("*.yaml")}
    path = built_in.get(study, Path(study))
    if not path.is_file():
        raise InputError(f"{study} is not a file") if path.suffix else unknown("study", study, built_in)
    try:
        written = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    return parse_spec(path.stem, written, given)


def parse_spec(name: str, written: Any, given: Mapping[str, Any]) -> Spec:
    written = DEFAULTS | _mapping("the spec", written, [*DEFAULTS, "title", "set", "space", *leaves(Options)])
    merged = written | dict(given)
    defined = written["methods"]
    if not isinstance(defined, dict):
        defined = dict.fromkeys(_items("methods", defined))
    defined = dict.fromkeys(METHODS) | _mapping("methods", defined)
    variants = {}
    for label in _items("methods", merged["methods"]):
        if label not in defined:
            raise unknown("method", label, defined)
        own = _mapping(f"methods.{label}", defined[label], ["method", "preset", "set", "space"])
        fixed = [_settings("set", source) for source in (written, own, given)]
        variants[label] = Variant(
            str(own.get("method", label)),
            str(given.get("preset") or own.get("preset", written["preset"])),
            fixed[0] | fixed[1] | fixed[2],
            _settings("space", written) | _settings("space", own),
        )
        variants[label].recipe()
    data = merged["data"]
    return Spec(
        name,
        str(merged.get("title", name)),
        _items("data", [data] if isinstance(data, str) else data),
        variants,
        list(dict.fromkeys(map(parse_ratio, _items("ratios", merged["ratios"])))),
        build(Options, {key: value for key, value in merged.items() if key in leaves(Options)}),
    )


def parse_ratio(text: str) -> float:
    try:
        ratio = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 10)
    except ValueError:
        ratio = 0
    if not 0 < ratio <= 1:
        raise InputError(f"a ratio is above 0 and at most 1, such as 0.3 or 30%, not '{text}'")
    return ratio


def _mapping(where: str, value: Any, keys: list[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{where} must be a mapping of names to values")
    mapping = {str(key): item for key, item in (value or {}).items()}
    if keys and (strays := [key for key in mapping if key not in keys]):
        raise InputError(*(str(unknown(f"key in {where}", key, keys)) for key in strays))
    return mapping


def _settings(key: str, source: Mapping[str, Any]) -> dict[str, Any]:
    """Names may be dotted or nested. A range is a value, though it is a mapping."""
    flat: dict[str, Any] = {}
    for name, value in _mapping(key, source.get(key)).items():
        if isinstance(value, dict) and value and not {"low", "high"} & set(value):
            flat |= {f"{name}.{inner}": item for inner, item in _settings(key, {key: value}).items()}
        else:
            flat[name] = value
    return flat


def _items(name: str, value: Any) -> list[str]:
    items = value if isinstance(value, list | dict) else str(value or "").split(",")
    if not (texts := [text for item in items if (text := str(item).strip())]):
        raise InputError(f"{name} is empty")
    return list(dict.fromkeys(texts))
