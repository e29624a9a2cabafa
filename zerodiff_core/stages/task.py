"""What the stages of a fit are given, and what they give back."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.data.splits import Split
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors


@dataclass(frozen=True)
class Task:
    """Training rows and class semantics. No held-out row is in here."""

    samples: Tensors  # "features", and "representations" where the data brings r
    labels: Tensor  # rows of `semantics`
    semantics: Tensor  # the classes that are trained on, then the others
    classes: Indices  # the data set's number for each row of `semantics`
    seen: int
    ratio: float
    stream: tuple[int, str]  # names the fit's random streams
    rows_key: str = ""  # changes with the training rows and their labels

    @classmethod
    def of(cls, data: Dataset, split: Split, samples: Tensors, source_key: str) -> Task:
        seen, labels = np.unique(data.labels[split.train], return_inverse=True)
        classes, device = (
            np.concatenate([seen, np.unique(data.labels[split.examples]), split.unseen]),
            samples["features"].device,
        )
        return cls(
            samples,
            torch.from_numpy(labels).to(device),
            torch.from_numpy(data.semantics[classes]).to(device),
            classes,
            len(seen),
            split.ratio,
            (split.seed, split.name),
            digest(source_key, split.train, labels),
        )


@dataclass(frozen=True)
class Checkpoint:
    step: int
    state: Tensors  # with the parts that `stages.views.embed` reads
    real: Tensors  # each view of the training rows
