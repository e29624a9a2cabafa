"""Turns dotted names and loosely typed values into nested, checked dataclasses."""

import dataclasses
import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from zerodiff_core.errors import InputError, unknown


def setting(doc: str, low: float = 0, high: float = math.inf, **field: Any) -> Any:
    """A dataclass field with its description and, for a number, its inclusive range."""
    return dataclasses.field(metadata={"doc": doc, "low": low, "high": high}, **field)


@cache
def leaves(schema: Any) -> dict[str, dataclasses.Field[Any]]:
    """The fields of a nested dataclass, by dotted name."""
    found: dict[str, dataclasses.Field[Any]] = {}
    for field in dataclasses.fields(schema):
        field.type = get_type_hints(schema)[field.name] if isinstance(field.type, str) else field.type
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            found |= {f"{field.name}.{name}": leaf for name, leaf in leaves(field.type).items()}
        else:
            found[field.name] = field
    return found


def convert(schema: Any, name: str, value: Any) -> Any:
    """`value` as the type of the setting called `name`. Numbers may be text, since YAML reads 1e-4 so."""
    if name not in leaves(schema):
        raise unknown("setting", name, leaves(schema))
    field = leaves(schema)[name]
    kind, options = get_origin(field.type), get_args(field.type)
    if kind is Literal:
        return _choice(name, value, options)
    if kind is tuple:
        allowed = get_args(options[0])
        items = value if isinstance(value, list | tuple) else re.findall(r"[^\s,\[\]]+", str(value))
        chosen = {_choice(name, item, allowed) for item in items}
        return tuple(item for item in allowed if item in chosen)
    if field.type is bool:
        return _choice(name, value, ("true", "false")) == "true"
    return str(value) if field.type is str else _number(name, value, field)


def build[T](schema: type[T], values: Mapping[str, Any]) -> T:
    """An instance of `schema` from values by dotted name."""
    return _nest(schema, {name: convert(schema, name, value) for name, value in values.items()}, "")


def _nest(schema: Any, values: dict[str, Any], prefix: str) -> Any:
    arguments = {}
    for field in dataclasses.fields(schema):
        name = prefix + field.name
        if dataclasses.is_dataclass(field.type):
            arguments[field.name] = _nest(field.type, values, f"{name}.")
        elif name in values:
            arguments[field.name] = values[name]
    return schema(**arguments)


def _choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    text = str(value).strip().lower()
    if text not in options:
        raise unknown(f"value of {name}", value, options)
    return text


def _number(name: str, value: Any, field: dataclasses.Field[Any]) -> float:
    low, high = field.metadata.get("low", -math.inf), field.metadata.get("high", math.inf)
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not (low <= number <= high and math.isfinite(number)) or (field.type is int and not number.is_integer()):
        wanted = "a whole number" if field.type is int else "a number"
        if math.isfinite(high):
            wanted += f" from {low:g} to {high:g}"
        elif math.isfinite(low):
            wanted += f" of at least {low:g}"
        raise InputError(f"{name} must be {wanted}, not '{value}'")
    return int(number) if field.type is int else number


def unused(settings: Any) -> list[str]:
    """The dotted names of the settings and groups that have no effect at these values."""
    names = list(settings.unused()) if hasattr(settings, "unused") else []
    for name, group in vars(settings).items():
        if dataclasses.is_dataclass(group):
            names += [f"{name}.{inner}" for inner in unused(group)]
    return names
