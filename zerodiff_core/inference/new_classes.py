"""Adds classes to a stored model, or describes its own anew. Its generators make their rows, and are not retrained."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.adaptation import refreshed
from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables.attributes import as_given
from zerodiff_core.data.tables.classes import ClassTable, Names
from zerodiff_core.data.tables.phrases import phrases
from zerodiff_core.data.tables.semantics import encode, look_alikes, unknown_values
from zerodiff_core.encoders.sentences import class_vectors, fetch_class_encoder
from zerodiff_core.errors import InputError, some
from zerodiff_core.limits import within
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.classifier import with_names


def with_classes(model: Predictor, classes: Any) -> tuple[Predictor, list[str]]:
    """From a table like the one it was trained with. Also gives notes for the user."""
    table, old = ClassTable(classes), model.state["semantics"].numpy()
    if not model.attributes and len(table.columns) != old.shape[1]:
        raise InputError(f"{table.sheet.path} has {len(table.columns)} attributes, and the model has {old.shape[1]}")
    attributes = model.attributes or as_given(list(table.columns))
    given = encode(table, attributes, model.prompt, others=old)
    names, index = list(model.class_names), Names(model.class_names)
    changed: dict[str, list[str]] = {"Added": [], "Described anew": []}
    places = {}  # of the table's rows that change something, among the model's classes
    for row, name in enumerate(table.names):
        if (at := index.find(name)) is None:
            places[row] = len(names)
            names.append(name)
            changed["Added"].append(name)
        elif not np.allclose(old[at], given[row], rtol=1e-4, atol=1e-5 * np.abs(given[row]).max()):
            places[row] = at
            changed["Described anew"].append(name)
    within(table.sheet.path, "classes", len(names))
    notes = [f"{what}: {some(each, 10)}." for what, each in changed.items() if each]
    if far := [name for name, row in zip(table.names, given, strict=True) if np.abs(row).max() > 3 * np.abs(old).max()]:
        notes.append(f"Check the units of {some(far)}: a value lies far outside those that the model learnt from.")
    semantics = _updated(model.state["semantics"], torch.from_numpy(given), places, len(names)).numpy()
    if places and "joint.vectors" in model.state:
        vectors = class_vectors(phrases(table, attributes, model.prompt), fetch_class_encoder(model.extractor["joint"]))
        vectors = _updated(model.state["joint.vectors"], vectors, places, len(names))
        model = replace(model, state=model.state | {"joint.vectors": vectors})
    notes += unknown_values(table, attributes) + look_alikes(names, semantics)
    return with_semantics(model, names, semantics), notes


def with_semantics(model: Predictor, names: list[str], semantics: Floats) -> Predictor:
    """The model's own classes come first."""
    old, new = model.state["semantics"], torch.from_numpy(semantics)
    same = (old == new[: len(old)]).all(1).nonzero()[:, 0]
    if len(same) == len(new):
        return model
    classifier = {"bias": torch.zeros(len(new))}
    if model.trained:
        fitted = model.fitted(new)
        classifier = fitted.classifier(fitted.pipeline.settings)
        if model.settings.get("classifier.kind") == "cosine" and len(same):
            classifier = _spliced(classifier, part(model.state, "classifier"), same)
    classifier = with_names(classifier, model.state, model.settings.get("names.weight", 0))
    state = model.state | nest(classifier=classifier) | {"semantics": new}
    return refreshed(replace(model, class_names=names, state=state))


def _updated(old: Tensor, given: Tensor, places: dict[int, int], count: int) -> Tensor:
    found = torch.cat([old, old.new_zeros(count - len(old), old.shape[1])])
    found[list(places.values())] = given[list(places)]
    return found


def _spliced(new: Tensors, old: Tensors, same: Tensor) -> Tensors:
    """A cosine's classes stand alone, so those that did not change keep their scores."""
    new["bias"] += (old["bias"][same] - new["bias"][same]).mean()
    for name in new:
        if name.endswith(".centre"):
            new[name] = old[name]
        else:
            new[name][..., same] = old[name][..., same]
    return new
