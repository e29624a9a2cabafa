"""`zerodiff evaluate`: a model's scores on labelled samples."""

from typing import Any

import numpy as np

from zerodiff_core.adaptation import UNLABELLED
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.metrics import accuracy_of_best, best_classes
from zerodiff_core.inference.inputs import Source
from zerodiff_core.predictor import Predictor

FORMAT = 1


def evaluate(model: Predictor, source: Source) -> dict[str, Any]:
    """JSON: the scores that the rows can give, each class's accuracy, and the worst confusions."""
    best, found, unlabelled, unfamiliar = [], [], 0, 0
    for batch, labels in source.labelled(model):
        has_label = labels != UNLABELLED
        unlabelled += int((~has_label).sum())
        found.append(labels[has_label])
        for block in model.blocks(batch.x[has_label]):
            best.append(best_classes(model.score_tensor(block).numpy(), model.seen))
            unfamiliar += int(model.unfamiliar(block).sum())
    if not best:
        raise InputError("no sample has a label: give a column called label, or images in a folder for each class")
    result = accuracy_of_best(best, np.concatenate(found), model.seen)
    counts = {"rows": len(result.labels), "unlabelled": unlabelled, "unfamiliar": unfamiliar}
    return {"format": FORMAT} | result.scores() | counts | result.of_classes(model.class_names)
