"""Reads a method from its module, built in or your own.

The module defines one subclass of `Model` or `Scorer`. It may also have `Settings`, the `fast` preset's `SETTINGS` and
`SPACE`, and other `PRESETS`. It inherits all four from the modules of that class's bases.

A plug-in's text travels in the recipe, and so reaches every worker.
"""

import dataclasses
import inspect
import linecache
import sys
import tokenize
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from zerodiff_core.errors import BrokenMethod, InputError
from zerodiff_core.methods.method import Method, Presets
from zerodiff_core.runtime import code
from zerodiff_core.runtime.keys import digest
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import ModelSettings, SharedSettings, SolverSettings

if TYPE_CHECKING:
    from zerodiff_core.stages.model import Model


def run_file(name: str, source: str) -> ModuleType:
    module, file = ModuleType(f"zerodiff_plugin_{digest(source)}"), f"<{name}.py>"
    sys.modules[module.__name__], code.texts[module.__name__] = module, source
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for tracebacks
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"{name}.py, line {lines[-1]}" if lines else f"{name}.py"
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    return module


def method_of(name: str, module: ModuleType) -> Method:
    try:
        model = _model(module)
        modules = list(dict.fromkeys(sys.modules[base.__module__] for base in reversed(model.__mro__)))
        schema = _schema(model, modules)
        return Method(name, model, schema, _layers(modules, schema))
    except BrokenMethod as error:
        raise BrokenMethod(f"{name}.py: {error}") from None


def _model(module: ModuleType) -> type[Model]:
    from zerodiff_core.stages.model import Model, Scorer

    own = [each for _, each in inspect.getmembers(module, inspect.isclass) if each.__module__ == module.__name__]
    bases = {base for each in own for base in each.__mro__[1:]}
    models = [each for each in own if issubclass(each, Model) and each.view == "v" and each not in bases]
    if len(models) != 1:
        raise BrokenMethod(
            f"it must define one subclass of Model or Scorer from zerodiff_core.stages.model, not {len(models)}"
        )
    [model] = models
    if issubclass(model, Scorer):
        if not model.defines("score"):
            raise BrokenMethod(f"add `score(self, x, a)` to {model.__name__}, which gives [rows of x, rows of a]")
    elif not (model.defines("synthesize") or model.defines("sampler")):
        raise BrokenMethod(
            f"add `synthesize(self, a)` to {model.__name__}, which gives a row for each row of a. "
            "A method that generates nothing subclasses Scorer, and has `score(self, x, a)`"
        )
    _check_signatures(model)
    return model


def _check_signatures(model: type[Model]) -> None:
    """Each overriding method must take the arguments that it will be given."""
    for name, own in vars(model).items():
        inherited = next((vars(base)[name] for base in model.__mro__[1:] if name in vars(base)), None)
        if inspect.isfunction(own) and inspect.isfunction(inherited) and inherited.__module__.startswith(code.PACKAGE):
            arguments = inspect.signature(inherited).parameters
            try:
                inspect.signature(own).bind(*arguments)
            except TypeError:
                raise BrokenMethod(f"write `{name}` as `def {name}({', '.join(arguments)})`") from None


def _schema(model: type[Model], modules: list[ModuleType]) -> type:
    """The nearest `Settings` becomes the model's group in the method's settings, unless it is all of them."""
    needed = ModelSettings if model.defines("step") else SolverSettings
    if group := next((field for field in dataclasses.fields(model.schema) if field.name == model.stage), None):
        needed = group.type  # type: ignore[assignment]
    settings = next((module.Settings for module in reversed(modules) if hasattr(module, "Settings")), needed)
    is_dataclass = inspect.isclass(settings) and "__dataclass_fields__" in vars(settings)
    if is_dataclass and issubclass(settings, SharedSettings):
        return settings
    if not (is_dataclass and issubclass(settings, needed)):
        raise BrokenMethod(f"Settings must be a frozen dataclass that extends {needed.__module__}.{needed.__name__}")
    return dataclasses.make_dataclass("Settings", [(model.stage, settings)], bases=(model.schema,), frozen=True)


def _layers(modules: list[ModuleType], schema: type) -> list[Presets]:
    """A field's default belongs to the first module whose `Settings` has it, and so yields to any later value."""
    waiting = {field: name for name, field in leaves(schema).items() if field.default is not dataclasses.MISSING}
    layers = []
    for module in modules:
        fields = leaves(module.Settings).values() if hasattr(module, "Settings") else ()
        defaults = {waiting.pop(field): field.default for field in fields if field in waiting}
        presets = _mapping(module, "PRESETS")
        fast = presets.get("fast") or {"settings": _mapping(module, "SETTINGS"), "space": _mapping(module, "SPACE")}
        layers.append(presets | {"fast": fast | {"settings": defaults | fast.get("settings", {})}})
    return layers


def _mapping(module: ModuleType, name: str) -> dict[str, Any]:
    if not isinstance(found := getattr(module, name, {}), dict):
        raise BrokenMethod(f"{name} must be a dict, such as {{'model.lr': ...}}")
    return found


def name_and_source(method: str, folder: Path = Path()) -> tuple[str, str]:
    """Of a built-in method, which has no source, or of a file in `folder`."""
    if not method.endswith(".py"):
        return method, ""
    try:
        with tokenize.open(folder / method) as file:
            return Path(method).stem, file.read() or "\n"
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read the method in {folder / method}: {error}") from None
