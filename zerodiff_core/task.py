"""What a method is given, and what it gives back.

A method is a generator function, `fit(task, settings, runtime)`, that yields a `Checkpoint` now and then.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.data.splits import Split
from zerodiff_core.keys import digest
from zerodiff_core.tensors import Tensors


@dataclass(frozen=True)
class Task:
    """Training rows and class semantics. No held-out row is in here."""

    samples: Tensors  # "features", and "representations" where the data brings r
    labels: Tensor  # rows of `semantics`
    semantics: Tensor  # the seen classes, then the unseen ones
    classes: Indices  # the data set's number for each row of `semantics`
    seen: int
    ratio: float
    stream: tuple[int, str]  # names the fit's random streams
    rows_key: str  # changes with the training rows and their labels
    semantics_key: str

    @classmethod
    def of(cls, data: Dataset, split: Split, device: str) -> "Task":
        seen, labels = np.unique(data.labels[split.train], return_inverse=True)
        classes = np.concatenate([seen, split.unseen])
        return cls(
            samples_of(data, split.train, device),
            torch.from_numpy(labels).to(device),
            torch.from_numpy(data.semantics[classes]).to(device),
            classes,
            len(seen),
            split.ratio,
            (split.seed, split.name),
            digest(data.hashes["features"], split.train, labels),
            digest(data.semantics[seen]),
        )


@dataclass(frozen=True)
class Checkpoint:
    step: int
    state: Tensors  # with the parts that `stages.views.embed` reads
    classifier: Callable[[Any], Tensors]  # from settings that differ from the fit's in cheap ones only


def samples_of(data: Dataset, rows: Indices, device: str) -> Tensors:
    arrays = {"features": data.features, "representations": data.representations}
    return {name: torch.from_numpy(array[rows]).to(device) for name, array in arrays.items() if array is not None}
