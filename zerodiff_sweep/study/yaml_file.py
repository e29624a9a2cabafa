"""Reads a spec's YAML. Aliases can make a small file vast, and a repeated key would silently hide the first."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from zerodiff_core.errors import InputError
from zerodiff_core.limits import LIMITS, within


def read_yaml(path: Path) -> Any:
    within(path, "bytes in a spec", path.stat().st_size)
    try:
        content = path.read_bytes()
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            within(path, "levels of nesting", depth)
        _walk(path, yaml.compose(content, yaml.CSafeLoader))
        return yaml.load(content, yaml.CSafeLoader)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:  # from tags and dates too
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _walk(path: Path, root: yaml.Node | None) -> None:
    waiting, size = [(root, 0)], 0
    while waiting and size <= LIMITS["bytes in a spec"]:
        node, depth = waiting.pop()
        size += len(node.value) + 1 if node else 0
        within(path, "levels of nesting", depth)
        if isinstance(node, yaml.SequenceNode):
            waiting += ((item, depth + 1) for item in node.value)
        elif isinstance(node, yaml.MappingNode):
            waiting += ((each, depth + 1) for pair in node.value for each in pair)
            for key, count in Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)).items():
                if count > 1:
                    raise InputError(f"{path}, from line {node.start_mark.line + 1}: the key {key} is there twice")
    within(f"{path} with its aliases spelt out", "bytes in a spec", size)
