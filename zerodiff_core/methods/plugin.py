"""Your own method, from the text of one Python file. The text travels in the recipe, and so reaches every worker."""

import dataclasses
import linecache
import sys
import tokenize
import traceback
import types
from pathlib import Path
from typing import Any

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.keys import digest
from zerodiff_core.schema import leaves
from zerodiff_core.stages.settings import ModelSettings


def load(name: str, source: str) -> tuple[type, type, dict[str, Any]]:
    """Its model, its settings, and its presets."""
    from zerodiff_core.stages.model import Model

    module, file = types.ModuleType(f"zerodiff_plugin_{digest(source)}"), f"<{name}.py>"
    sys.modules[module.__name__] = module
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for tracebacks
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        raise InputError(
            f"{name}.py{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
        ) from None
    own = [value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__]
    models = [each for each in own if issubclass(each, Model) and not each.__subclasses__()]
    settings = getattr(module, "Settings", ModelSettings)
    if len(models) != 1:
        raise InputError(f"{name}.py must define one subclass of zerodiff_core.stages.model.Model, not {len(models)}")
    if not issubclass(settings, ModelSettings) or "__dataclass_fields__" not in vars(settings):
        raise InputError(f"{name}.py: Settings must be a frozen dataclass that extends ModelSettings")
    defaults = {
        f"model.{key}": field.default
        for key, field in leaves(settings).items()
        if field.default is not dataclasses.MISSING
    }
    preset = {"settings": defaults | getattr(module, "SETTINGS", {}), "space": getattr(module, "SPACE", {})}
    return models[0], settings, {"fast": preset}


def name_and_source(method: str, folder: Path = Path()) -> tuple[str, str]:
    """Of a built-in method, which has no source, or of a file in `folder`."""
    if not method.endswith(".py"):
        return method, ""
    try:
        with tokenize.open(folder / method) as file:
            return Path(method).stem, file.read() or "\n"
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read the method in {folder / method}: {error}") from None
