"""Puts a model together, from a fit and what validation chose for it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from zerodiff_core.adaptation import adapt
from zerodiff_core.data.dataset import Dataset, Floats
from zerodiff_core.data.splits import Split
from zerodiff_core.evaluation.adapted import HeldOut
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import USUAL_TEMPERATURE, Predictor
from zerodiff_core.runtime.code import bare
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, nest
from zerodiff_core.stages.classifier import with_names
from zerodiff_core.stages.extraction import Inputs
from zerodiff_core.stages.familiarity import fit_familiarity
from zerodiff_core.stages.summary import summarize
from zerodiff_core.stages.task import Checkpoint

MOST_ROWS = 20_000  # that a class's relief is judged on
UNTRAINED_TRUST = {"examples": 1 / 2, "pool": 1 / 8}  # what does best for joint encoders on the suite
KEPT = 0.75  # the share of its own training rows that a seen class keeps, whatever the penalty


def assemble(fit: Fit, checkpoint: Checkpoint, classifier: Tensors, choice: Choice) -> Predictor:
    """A fold's model is only scored, so it gets no encoders."""
    task, split, extraction, runtime = fit.task, fit.split, fit.extraction, fit.runtime
    encoders, weights = extraction.inputs.stored() if split.makes_model else ({}, {})
    x = torch.cat(list(extraction.train.values()), 1)
    with runtime.hardware.stream(task.stream, "summary"):
        summary = summarize(checkpoint.real, task.labels)
    with runtime.hardware.stream("familiarity"):
        key = runtime.key("familiarity", fit_familiarity, task.rows_key)
        familiar = runtime.once(key, lambda: fit_familiarity(x, task.labels))
    state = checkpoint.state | fit.joint | {"semantics": task.semantics}
    state |= nest(classifier=classifier, extractor=weights | extraction.head, summary=summary, familiar=familiar)
    model = Predictor(
        **_described(fit.data, fit.recipe),
        checkpoint=choice.checkpoint,
        penalty=choice.penalty,
        class_names=fit.names,
        seen=fit.seen,
        inputs={name: each.shape[1] for name, each in extraction.train.items()},
        state={name: tensor.detach().cpu() for name, tensor in state.items()},
        temperatures=choice.temperatures,
        extractor={"views": extraction.views} | encoders,
        ratio=task.ratio,
        trust=choice.trust,
    )
    every = len(x) // MOST_ROWS + 1
    relief = _relief(model, x[::every].cpu().numpy(), task.labels[::every].cpu())
    model = replace(model, state=model.state | {"relief": pad(relief, (0, fit.seen - task.seen), value=choice.penalty)})
    if not len(split.examples):
        return model
    examples = _matrix(extraction.inputs.of(split.examples))
    return adapt(model, examples, fit.column[fit.data.labels[split.examples]]).model


def untrained_model(data: Dataset, split: Split, recipe: Recipe, runtime: Runtime) -> Predictor:
    """The joint encoder's own classifier, with any training rows as examples."""
    runtime.hardware.claim()
    inputs, rows = Inputs(data, split, recipe.build({}), runtime), np.concatenate([split.train, split.examples])
    seen, labels = np.unique(data.labels[rows], return_inverse=True)
    classes, (encoders, weights) = np.concatenate([seen, split.unseen]), inputs.stored()
    weight = recipe.settings["names.weight"]
    assert inputs.class_vectors is not None
    state = {
        "joint.vectors": inputs.class_vectors.cpu()[classes],
        "semantics": torch.from_numpy(data.semantics[classes]),
    }
    state |= nest(classifier=with_names({"bias": torch.zeros(len(classes))}, state, weight), extractor=weights)
    model = Predictor(
        **_described(data, recipe),
        checkpoint=1,
        penalty=0,
        class_names=[data.class_names[c] for c in classes],
        seen=len(seen),
        inputs=inputs.widths(),
        state=state | {"v.power": torch.tensor(1.0)},
        temperatures={"all": weight * USUAL_TEMPERATURE},
        trust=UNTRAINED_TRUST,
        extractor={"views": "both"} | encoders,
    )
    return adapt(model, _matrix(inputs.of(rows)), labels).model if len(rows) else model


def held_out_rows(data: Dataset, split: Split, inputs: Inputs, model: Predictor) -> HeldOut:
    place = {name: at for at, name in enumerate(model.class_names)}
    columns = np.array([place.get(name, -1) for name in data.class_names])
    return HeldOut(_matrix(inputs.of(split.held_out)), columns[data.labels[split.held_out]])


def _matrix(inputs: Tensors) -> Floats:
    return torch.cat(list(inputs.values()), 1).cpu().numpy()


def _described(data: Dataset, recipe: Recipe) -> dict[str, Any]:
    return {
        "method": recipe.method,
        "settings": recipe.settings,
        "plug_in": recipe.source and digest(bare(recipe.source)),
        "source": recipe.source,
        "columns": list(data.columns),
        "attributes": data.attributes,
        "reading": data.reading,
        "prompt": data.prompt,
    }


def _relief(model: Predictor, x: Floats, labels: Tensor) -> Tensor:
    """For each trained class, how much less it has to pay to keep its own rows from the unseen classes."""
    relief = torch.zeros(model.trained)
    if model.seen == len(model.class_names) or model.penalty <= 0:
        return relief
    scores = torch.cat(list(model.score_blocks(x)))
    best, winners = scores[:, : model.seen].max(1)
    deficits = scores[:, model.seen :].amax(1) - best
    for c in labels.unique().tolist():
        won = (labels == c) & (winners == c)
        if 2 * won.sum() > (labels == c).sum():  # else it is not the penalty that the class loses to
            relief[c] = deficits[won].quantile(KEPT, interpolation="lower") + 1e-4
    return relief.clamp(0, model.penalty)
