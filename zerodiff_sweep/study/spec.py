"""A study's YAML file, with the command line laid over it."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import InputError, refuse, unknown
from zerodiff_core.limits import within
from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.methods.plugin import name_and_source
from zerodiff_core.methods.recipe import plain
from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.keys import digest
from zerodiff_core.schema import build, leaves
from zerodiff_sweep.shipped import STUDIES
from zerodiff_sweep.study.options import Options
from zerodiff_sweep.study.variant import Row, Variant
from zerodiff_sweep.study.yaml_file import read_yaml

DEFAULTS: dict[str, Any] = {"data": ["digits"], "methods": ["zerodiff"], "ratios": [1, 0.3, 0.1], "preset": "fast"}
KEYS = [*DEFAULTS, "title", "set", "space", "vary", "labels", "against", "probes", *leaves(Options)]
PROBES = "tsne", "critic_gaps", "sdi", "adaptation"


@dataclass(frozen=True)
class Spec:
    name: str
    title: str
    data: list[str]
    variants: dict[str, Variant]
    ratios: list[float]
    options: Options
    labels: dict[str, str] = field(default_factory=dict)  # of varied settings, in tables and figures
    against: str = ""  # the method that others are set against, if not the best
    probes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return [row for family, variant in self.variants.items() for row in variant.rows(family, self.labels)]

    def save(self, path: Path) -> None:
        """With its plug-ins beside it."""
        methods = {}
        for label, each in self.variants.items():
            method = f"plugins/{digest(each.source)}/{each.method}.py" if each.source else each.method
            if each.source:
                write_whole(path.parent / method, each.source)
            own = {"method": method, "preset": each.preset, "set": each.fixed, "space": each.space, "vary": each.vary}
            methods[label] = {key: value for key, value in own.items() if value}
        written = {key: getattr(self, key) for key in ("title", "data", "ratios", "labels", "against", "probes")}
        written |= {key: value for key, value in vars(self.options).items() if value != getattr(Options, key)}
        kept = {key: value for key, value in written.items() if value not in ("", [], {})} | {"methods": methods}
        write_whole(path, yaml.safe_dump(kept, sort_keys=False, allow_unicode=True))


def load_spec(study: str, given: Mapping[str, Any]) -> Spec:
    """`study` is a built-in name or a file. `given` has a spec's keys, and wins over the file."""
    built_in = {path.stem: path for path in STUDIES.glob("*.yaml")}
    path = built_in.get(study, Path(study))
    if not os.path.isfile(path):  # noqa: PTH113 (it takes any text)
        raise InputError(f"{study} is not a file") if path.suffix else unknown("study", study, built_in)
    return parse_spec(path.stem, read_yaml(path), given, path.parent)


def parse_spec(name: str, written: Any, given: Mapping[str, Any], folder: Path = Path()) -> Spec:
    """Plug-ins that `written` names are looked for in `folder`."""
    written = DEFAULTS | _mapping("the spec", written, [*KEYS, "quick_start"])
    quick_start = _mapping("quick_start", written.get("quick_start"), KEYS)
    written |= {} if "data" in given else quick_start
    merged = written | dict(given)
    data, against = merged["data"], str(merged.get("against") or "")
    probes = _items("probes", merged["probes"]) if merged.get("probes") else []
    refuse([str(unknown("probe", probe, PROBES)) for probe in probes if probe not in PROBES])
    if against and against not in (
        listed := [Path(m).stem if m.endswith(".py") else m for m in _listed(written, given)]
    ):
        raise unknown("method to compare against", against, listed)
    variants = _variants(written, given, folder)
    spec = Spec(
        name,
        str(merged.get("title", name)),
        _items("data", [data] if isinstance(data, str) else data),
        variants,
        list(dict.fromkeys(map(parse_ratio, _items("ratios", merged["ratios"])))),
        build(Options, {key: value for key, value in merged.items() if key in leaves(Options)}),
        _labels(written, variants),
        against,
        probes,
    )
    _check_rows(spec)
    return spec


def _check_rows(spec: Spec) -> None:
    count = sum(math.prod(map(len, variant.vary.values())) for variant in spec.variants.values())
    cells = count * len(spec.data) * len(spec.ratios) * (spec.options.class_splits or 1)
    within(spec.name, "methods", count)
    within(spec.name, "cells", cells)
    within(spec.name, "runs", cells * (spec.options.trials + spec.options.seeds))
    repeated = [label for label, count in Counter(row.label for row in spec.rows).items() if count > 1]
    refuse([f"two methods are called {label}: rename one" for label in repeated])
    for row in spec.rows:
        ranges = [name for name, values in row.variant.recipe(takes="images").space.items() if isinstance(values, dict)]
        if ranges and spec.options.sampler in ("grid", "bruteforce"):
            raise InputError(
                f"the sampler {spec.options.sampler} needs lists of values, and {row.label} searches a range of "
                f"{', '.join(ranges)}: list their values under `space`, or fix them"
            )


def _labels(written: dict[str, Any], variants: dict[str, Variant]) -> dict[str, str]:
    """Of the settings that are still varied, now that the command line may have fixed some or left methods out."""
    labels, methods = _settings("labels", written), written["methods"]
    owners = [written, *(methods.values() if isinstance(methods, dict) else ())]
    varied = {name for owner in owners if isinstance(owner, dict) for name in _settings("vary", owner)}
    refuse([f"labels names {name}, which is not under `vary`" for name in labels if name not in varied])
    return {name: str(label) for name, label in labels.items() if any(name in each.vary for each in variants.values())}


def _listed(written: dict[str, Any], given: Mapping[str, Any]) -> list[str]:
    return _items("methods", written["methods"]) + _items("methods", given.get("methods", written["methods"]))


def _variants(written: dict[str, Any], given: Mapping[str, Any], folder: Path) -> dict[str, Variant]:
    """A setting for the whole study goes to each method that has it, and one of them must. A method's own wins."""
    listed = written["methods"]
    defined = _mapping("methods", listed if isinstance(listed, dict) else dict.fromkeys(_items("methods", listed)))
    for_all = _settings("set", written), _settings("set", given), *(_settings(k, written) for k in ("space", "vary"))
    entries = _items("methods", given.get("methods", listed))
    within("methods", "methods", len(entries))
    variants: dict[str, Variant] = {}
    for entry in entries:
        own = _mapping(f"methods.{entry}", defined.get(entry), ["method", "preset", "set", "space", "vary"])
        label = Path(entry).stem if entry.endswith(".py") else entry
        if label in variants:
            raise InputError(f"two methods are called {label}: rename one")
        method, source = name_and_source(str(own.get("method", entry)), folder if entry in defined else Path())
        if not source and method not in METHODS:
            raise unknown("method", method, {*METHODS, *defined} - {method})
        variant = Variant(method, str(given.get("preset") or own.get("preset", written["preset"])), {}, {}, source)
        schema = variant.code.schema
        first, last, space, vary = ({k: v for k, v in each.items() if k in leaves(schema)} for each in for_all)
        own_set, own_space, own_vary = (_settings(key, own) for key in ("set", "space", "vary"))
        first, vary = ({k: v for k, v in each.items() if k not in own_space | own_vary} for each in (first, vary))
        variants[label] = replace(
            variant,
            fixed=first | own_set | last,
            space=space | own_space,
            vary={
                name: list(dict.fromkeys(plain(schema, name, value) for value in _values(name, values)))
                for name, values in (own_vary | vary).items()
                if name not in own_set | last
            },
        )
    known = {name for variant in variants.values() for name in leaves(variant.code.schema)}
    # The file's settings may be meant for its methods that the command line has left out.
    left_out = {str(own.get("method", entry)) if isinstance(own, dict) else entry for entry, own in defined.items()}
    of_others = {name for method in left_out & {*METHODS} - {*entries} for name in leaves(find_method(method).schema)}
    strange = [name for each in for_all for name in each if name not in known]
    refuse([str(unknown("setting", name, known)) for name in strange if name in for_all[1] or name not in of_others])
    return variants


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
    refuse([str(unknown(f"key in {where}", key, keys)) for key in mapping if keys and key not in keys])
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


def _values(name: str, values: Any) -> list[Any]:
    return values if isinstance(values, list) and values else _items(f"vary.{name}", values)


def _items(name: str, value: Any) -> list[str]:
    items = value if isinstance(value, list | dict) else ("" if value is None else str(value)).split(",")
    texts = [str(item).strip() for item in items]
    if not any(texts):
        raise InputError(f"{name} is empty")
    return list(dict.fromkeys(filter(None, texts)))
