"""Hashes of the source that a function or class can run, so that a result belongs to the code that made it.

In this package, names are followed from one definition to the next. A plug-in and the modules that it imports count
whole, and a library that it imports counts by the hashes of its files. Comments, docstrings and layout do not count.
"""

import ast
import copy
import importlib.metadata
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from zerodiff_core.runtime.keys import digest

PACKAGE = "zerodiff_core"
UNHASHED = {*sys.stdlib_module_names, "torch", "numpy"}  # their builds differ between the nodes of one cluster
EVERYTHING, UNNAMED = "*", ""  # in place of a name: all of a module, or its statements that define none
Name = tuple[str, str]  # a module, and a name in it

texts: dict[str, str] = {}  # the source of modules that have no file: plug-ins


def code_of(*roots: Any, leaving_out: Container[str] = ()) -> dict[str, str]:
    """A hash for each module that these functions and classes reach, but for the modules `leaving_out`."""
    waiting = [(root.__module__, root.__qualname__.partition(".")[0]) for root in roots]
    visited: set[Name] = set()
    parts: dict[str, set[str]] = defaultdict(set)
    while waiting:
        module, name = waiting.pop()
        if (module, name) in visited or module in leaving_out:
            continue
        visited.add((module, name))
        own, used = _definition(module, name)
        parts[module].update(own)
        waiting += used
    return {module: digest(sorted(own))[:12] for module, own in sorted(parts.items()) if own}


@cache
def code_key(*roots: Any) -> str:
    """One hash, which does not depend on what a plug-in's file is called."""
    return digest(sorted(code_of(*roots).values()))


def bare(source: str) -> str:
    """Without comments, docstrings and layout."""
    return ast.unparse(_without_docstrings(ast.parse(source)))


@cache
def _definition(module: str, name: str) -> tuple[list[str], list[Name]]:
    """What to hash for a name, and the names that it uses."""
    top = module.partition(".")[0]
    if top in UNHASHED:
        return [], []
    if top != PACKAGE:
        return _outside(module) if name == EVERYTHING else ([], [(module, EVERYTHING)])
    statements = _statements(module)
    if name == EVERYTHING:
        return [], [(module, each) for each in statements]
    found = statements.get(name, [])
    used = [each for statement in found for each in _used(statement, module) if each[0].startswith(PACKAGE)]
    return [ast.unparse(_without_docstrings(statement)) for statement in found], [*used, (module, UNNAMED)]


def _outside(module: str) -> tuple[list[str], list[Name]]:
    top, file = module.partition(".")[0], _file(module)
    if file and (installed := _installed(top, file)):
        return ([installed], []) if module == top else ([], [(top, EVERYTHING)])
    if file and file.suffix != ".py":  # compiled
        return [digest(file.read_bytes().hex())], []
    source = _source(module)
    parent = module.rpartition(".")[0]
    used = list(_used(ast.parse(source), module))
    if parent:  # its __init__ runs first
        used.append((parent, EVERYTHING))
    return [bare(source)] if source else [], used


def _installed(package: str, file: Path) -> str:
    """A hash of the package as pip installed it. Empty for one that is installed to be edited, or not installed."""
    if not {"site-packages", "dist-packages"} & set(file.parts):
        return ""
    names = _distributions().get(package, [])
    files = [each for name in names for each in importlib.metadata.files(name) or []]
    hashes = sorted(each.hash.value for each in files if each.hash and each.parts[0].partition(".")[0] == package)
    return digest(hashes) if hashes else ""


_distributions = cache(importlib.metadata.packages_distributions)


@cache
def _file(module: str) -> Path | None:
    """None if there is no such module, as when the name is a function's."""
    if module.partition(".")[0] == PACKAGE:  # asking Python would import its parent
        path = Path(__file__).parents[2].joinpath(*module.split("."))
        return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)
    try:
        spec = None if module in texts else importlib.util.find_spec(module)
    except ImportError, ValueError:
        return None
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def _source(module: str) -> str:
    file = _file(module)
    return importlib.util.decode_source(file.read_bytes()) if file else texts.get(module, "")


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """By the name that each defines. A process reads a file once, as it imports it once."""
    found: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in ast.parse(_source(module)).body:
        match statement:
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    single = copy.copy(statement)
                    single.names = [alias]
                    found[alias.asname or alias.name.partition(".")[0]].append(single)
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ):
                found[name].append(statement)
            case ast.Assign(targets=[ast.Tuple(elts=targets)]):
                for target in targets:
                    found[target.id if isinstance(target, ast.Name) else UNNAMED].append(statement)
            case _ if not _is_docstring(statement):
                found[UNNAMED].append(statement)
    return dict(found)


def _used(tree: ast.AST, module: str) -> Iterator[Name]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield module, node.id
        elif isinstance(node, ast.Import):
            yield from ((alias.name, EVERYTHING) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = _absolute(node, module)
            for alias in node.names:  # each is a definition or a submodule
                yield from ((origin, alias.name), (f"{origin}.{alias.name}", EVERYTHING))


def _absolute(node: ast.ImportFrom, module: str) -> str:
    if not node.level:
        return str(node.module)
    is_package = (file := _file(module)) and file.stem == "__init__"
    package = module if is_package else module.rpartition(".")[0]
    return importlib.util.resolve_name("." * node.level + (node.module or ""), package)


def _without_docstrings(tree: ast.AST) -> ast.AST:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return tree


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
