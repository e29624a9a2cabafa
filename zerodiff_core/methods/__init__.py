"""The methods, by name. A built-in one is a module of the same form as a plug-in's file: see `plugin.py`."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from zerodiff_core.errors import unknown
from zerodiff_core.methods import plugin
from zerodiff_core.methods.method import Method

BASELINES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("baselines"))])]
MODULES = {"zerodiff": "zerodiff", "zerodiff++": "zerodiff_plus_plus"} | {
    name: f"baselines.{name}" for name in BASELINES
}
METHODS = list(MODULES)


@cache
def find_method(name: str, source: str = "") -> Method:
    """A built-in method, or the one that this text of a Python file defines."""
    if source:
        return plugin.method_of(name, plugin.run_file(name, source))
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return plugin.method_of(name, importlib.import_module(f"{__name__}.{MODULES[name]}"))
