"""Each image's class and split: from its folders, from a table, or from an xlsa17 folder's paths."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from zerodiff_core.data.tables.classes import Names
from zerodiff_core.data.tables.columns import Roles
from zerodiff_core.data.tables.formats import open_samples
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError, refuse

SPLIT_WORD = re.compile(r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))((?i:train|val|test))")  # as in seg_test or imagesTest
UNLABELLED = "unlabelled", "unlabeled", "unknown", "pool"
Labelled = tuple[list[str], list[str]]  # labels and splits, which are empty where an image has none


def by_folders(names: Sequence[str], classes: Names, strict: bool = True) -> Labelled:
    """Unless it is `strict`, a folder that names no class is no misspelt class, and its images have no label."""
    paths = [PurePosixPath(name).parent.parts for name in names]
    # Such as a zip's own top folder.
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*set(paths), strict=False))))
    found, faults = {}, []
    for parts in dict.fromkeys(paths):
        own = parts[shared:] or parts[-1:]
        named = [each for each in own if classes.find(each) is not None]
        if len(set(map(classes.find, named))) > 1:
            faults.append(f"the images in {'/'.join(parts)} could be of the class {' or '.join(named)}")
        others = " ".join(each for each in parts[shared:] if each not in named)
        split = {"test" if word.lower() == "test" else "train" for word in SPLIT_WORD.findall(others)}
        if len(split) > 1:
            faults.append(f"the images in {'/'.join(parts)} could be for training or for testing")
        innermost = parts[-1] if parts[shared:] and strict else ""
        if SPLIT_WORD.search(innermost) or key(innermost) in UNLABELLED:
            innermost = ""
        found[parts] = named[0] if named else innermost, min(split, default="")
    if strict and any(label and split for label, split in found.values()):
        stray = [parts for parts, (label, split) in found.items() if not split and classes.find(label) is not None]
        faults += [f"{'/'.join(parts)} is in no folder for train or test, as other images are" for parts in stray[:3]]
    refuse(faults)
    return [found[parts][0] for parts in paths], [found[parts][1] for parts in paths]


def by_table(names: Sequence[str], path: Path, roles: Roles, root: Path) -> Labelled:
    """From a table with a file's name, its label and perhaps its split."""
    table = open_samples(path)
    roles.check(table)
    table.assign(roles.entries)
    if "id" not in table.roles and len(table.features) == 1:
        table.roles["id"] = table.features[0]
    if not table.roles.keys() >= {"id", "label"}:
        raise InputError(f"{path} needs a column of file names and one of classes: see --id-column and --label-column")
    cells: dict[str, list[str]] = defaultdict(list)
    for block in table.blocks([]):
        for role, column in block.text.items():
            cells[role] += column.to_pylist()
    refuse(table.faults)
    files = find_files(cells["id"], names, root)
    labels, splits = (dict(zip(files, cells[role], strict=False)) for role in ("label", "split"))
    refuse(
        [f"{path} gives {f} two classes" for f, label in zip(files, cells["label"], strict=True) if labels[f] != label]
    )
    return [labels.get(name, "") for name in names], [splits.get(name, "") for name in names]


def find_files(wanted: Sequence[str], present: Sequence[str], root: Path) -> list[str]:
    """For each path on another machine, the one file here that shares the longest ending with it."""
    endings = defaultdict(list)
    for name in present:
        path = PurePosixPath(key(name))
        for parts in {path.parts, path.with_suffix("").parts}:
            for start in range(len(parts)):
                endings[parts[start:]].append(name)
    names: list[str] = []
    faults = []
    for text in wanted:
        parts = PureWindowsPath(key(text)).parts  # which takes either slash
        matches = next((endings[parts[i:]] for i in range(len(parts)) if parts[i:] in endings), [])
        names += dict.fromkeys(matches)
        if len(set(matches)) != 1:
            faults.append(f"{root} has {len(set(matches)) or 'no'} files that could be {text}")
    refuse(faults)
    takers = dict(zip(names, wanted, strict=True))
    for name, text in zip(names, wanted, strict=True):
        if takers[name] != text:
            faults.append(f"{root} has only {name} for both {text} and {takers[name]}")
    refuse(faults)
    return names
