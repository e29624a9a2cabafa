"""A study's YAML file, with the command line laid over it."""

import tokenize
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import InputError, unknown
from zerodiff_core.files import write_whole
from zerodiff_core.keys import digest
from zerodiff_core.methods import METHODS, Method, find_method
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
    source: str = ""  # a plug-in's file

    @property
    def code(self) -> Method:
        return find_method(self.method, self.source)

    def recipe(self, data_name: str = "") -> Recipe:
        return Recipe.of(self.method, self.preset, data_name, self.fixed, self.space, self.source)

    def key(self) -> str:
        """The same for all data sets, and changed by whatever could change a result on one."""
        return digest(self.recipe(), self.code.preset(self.preset).by_data)


@dataclass(frozen=True)
class Spec:
    name: str
    title: str
    data: list[str]
    variants: dict[str, Variant]
    ratios: list[float]
    options: Options

    def save(self, path: Path) -> None:
        """With its plug-ins beside it."""
        methods = {}
        for label, each in self.variants.items():
            method = f"plugins/{digest(each.source)}/{each.method}.py" if each.source else each.method
            if each.source:
                write_whole(path.parent / method, each.source)
            methods[label] = {"method": method, "preset": each.preset, "set": each.fixed, "space": each.space}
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
    return parse_spec(path.stem, written, given, path.parent)


def parse_spec(name: str, written: Any, given: Mapping[str, Any], folder: Path = Path()) -> Spec:
    """Plug-ins that `written` names are looked for in `folder`."""
    keys = [*DEFAULTS, "title", "set", "space", *leaves(Options)]
    written = DEFAULTS | _mapping("the spec", written, [*keys, "quick_start"])
    quick_start = _mapping("quick_start", written.get("quick_start"), keys)
    written |= {} if "data" in given else quick_start
    merged = written | dict(given)
    variants = _variants(written, given, folder)
    data = merged["data"]
    return Spec(
        name,
        str(merged.get("title", name)),
        _items("data", [data] if isinstance(data, str) else data),
        variants,
        list(dict.fromkeys(map(parse_ratio, _items("ratios", merged["ratios"])))),
        build(Options, {key: value for key, value in merged.items() if key in leaves(Options)}),
    )


def _variants(written: dict[str, Any], given: Mapping[str, Any], folder: Path) -> dict[str, Variant]:
    """A setting for the whole study goes to each method that has it, and one of them must."""
    listed = written["methods"]
    defined = _mapping("methods", listed if isinstance(listed, dict) else dict.fromkeys(_items("methods", listed)))
    for_all = _settings("set", written), _settings("set", given), _settings("space", written)
    variants: dict[str, Variant] = {}
    for entry in _items("methods", given.get("methods", listed)):
        own = _mapping(f"methods.{entry}", defined.get(entry), ["method", "preset", "set", "space"])
        method, label = str(own.get("method", entry)), Path(entry).stem if entry.endswith(".py") else entry
        if label in variants:
            raise InputError(f"two methods are called {label}: rename one")
        variant = Variant(method, str(given.get("preset") or own.get("preset", written["preset"])), {}, {})
        if method.endswith(".py"):
            variant = replace(
                variant, method=Path(method).stem, source=_source(Path(folder if entry in defined else "", method))
            )
        elif method not in METHODS:
            raise unknown("method", method, {*METHODS, *defined} - {method})
        first, last, space = ({k: v for k, v in each.items() if k in leaves(variant.code.schema)} for each in for_all)
        variants[label] = replace(
            variant, fixed=first | _settings("set", own) | last, space=space | _settings("space", own)
        )
    known = {name for variant in variants.values() for name in leaves(variant.code.schema)}
    if strays := [name for each in for_all for name in each if name not in known]:
        raise InputError(*(str(unknown("setting", name, known)) for name in strays))
    for variant in variants.values():
        variant.recipe()
    return variants


def _source(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read() or "\n"
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"cannot read the method in {path}: {error}") from None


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
