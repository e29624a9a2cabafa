"""Adds classes to a stored model, or describes its own anew. Its generators make their rows, and are not retrained."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.attributes import as_given, encode, look_alikes
from zerodiff_core.data.tables.classes import ClassTable, Names
from zerodiff_core.errors import InputError, some
from zerodiff_core.limits import within
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.tensors import Tensors, nest, part


def with_classes(model: Predictor, classes: Any) -> tuple[Predictor, list[str]]:
    """From a table like the one it was trained with. Also gives notes for the user."""
    table, old = ClassTable(classes), model.state["semantics"].numpy()
    if not model.attributes and len(table.columns) != old.shape[1]:
        raise InputError(f"{table.sheet.path} has {len(table.columns)} attributes, and the model has {old.shape[1]}")
    given = encode(table, model.attributes or as_given(list(table.columns)))
    names, index, rows = list(model.class_names), Names(model.class_names), list(old)
    changed: dict[str, list[str]] = {"Added": [], "Described anew": []}
    for name, row in zip(table.names, given, strict=True):
        if (at := index.find(name)) is None:
            names.append(name)
            rows.append(row)
            changed["Added"].append(name)
        elif not np.allclose(rows[at], row, rtol=1e-4, atol=1e-5 * np.abs(row).max()):
            rows[at] = row
            changed["Described anew"].append(name)
    within(table.sheet.path, "classes", len(names))
    notes = [f"{what}: {some(each, 10)}." for what, each in changed.items() if each]
    if far := [name for name, row in zip(table.names, given, strict=True) if np.abs(row).max() > 3 * np.abs(old).max()]:
        notes.append(f"Check the units of {some(far)}: a value lies far outside those that the model learnt from.")
    return with_semantics(model, names, np.stack(rows)), notes + look_alikes(names, np.stack(rows))


def with_semantics(model: Predictor, names: list[str], semantics: Floats) -> Predictor:
    """The model's own classes come first."""
    old, new = model.state["semantics"], torch.from_numpy(semantics)
    same = (old == new[: len(old)]).all(1).nonzero()[:, 0]
    if len(same) == len(new):
        return model
    fitted = model.fitted(new)
    classifier = fitted.classifier(fitted.pipeline.settings)
    if model.settings.get("classifier.kind") == "cosine" and len(same):
        classifier = _spliced(classifier, part(model.state, "classifier"), same)
    return replace(model, class_names=names, state=model.state | nest(classifier=classifier) | {"semantics": new})


def _spliced(new: Tensors, old: Tensors, same: torch.Tensor) -> Tensors:
    """A cosine's classes stand alone, so those that did not change keep their scores."""
    new["bias"] += (old["bias"][same] - new["bias"][same]).mean()
    for name, tensor in old.items():
        if name.endswith(".centre"):
            new[name] = tensor
        else:
            new[name][..., same] = tensor[..., same]
    return new
