"""A data set in memory."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.copies import find_originals
from zerodiff_core.data.image_store import ImageStore
from zerodiff_core.runtime.keys import digest

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
DRAW = " #"  # between the name of a data set and the number of a draw of its unseen classes


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labels and row numbers start at 0."""

    name: str
    semantics_name: str
    features: Floats  # [rows, width]. Images have no columns, and texts only those that stood beside them
    labels: Indices
    semantics: Floats  # [classes, width]
    class_names: tuple[str, ...]
    trainval: Indices
    test_seen: Indices
    test_unseen: Indices
    representations: Floats | None = None  # r, where it comes with the data
    subsets: dict[float, Indices] = field(default_factory=dict)  # published kept rows, by ratio
    fine_tuned: bool = False
    images: ImageStore | None = None
    columns: tuple[str, ...] = ()  # the features' names, if they have any
    attributes: list[dict[str, Any]] = field(default_factory=list)  # how a table's row becomes semantics
    reading: list[dict[str, Any]] = field(default_factory=list)  # how a table's columns become features: see reading.py
    texts: tuple[str, ...] = ()  # the samples, where they are texts
    text_model: str = ""  # the sentence model that encodes them
    class_texts: tuple[tuple[str, ...], ...] = ()  # each class's phrases, for an encoder that reads both
    prompt: str = ""  # what made a phrase of each class's name
    sampleless: tuple[int, ...] = ()  # unseen classes that have no rows at all
    validation_classes: tuple[int, ...] = ()  # those that the field validates on, if its files name them
    draw: int = 0  # if not 0, the number of the draw that chose its unseen classes
    reference: str = ""  # as the user gave it
    whole: Dataset | None = None  # the data that this was cut from, where that has no test rows of its own

    @property
    def id(self) -> str:
        name = f"{self.name}{DRAW}{self.draw}" if self.draw else self.name
        return name if self.semantics_name == "att" else f"{name}:{self.semantics_name}"

    @property
    def takes(self) -> str:
        """What a sample is, also where there is none yet."""
        if self.images:
            return "images"
        return "texts" if self.text_model else "features"

    @property
    def seen(self) -> Indices:
        return np.unique(self.labels[self.trainval])

    @property
    def unseen(self) -> Indices:
        return np.union1d(self.labels[self.test_unseen], np.array(self.sampleless, np.int64))

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    @cached_property
    def hashes(self) -> dict[str, str]:
        samples = self.features, self.texts or self.representations
        return {
            "features": self.images.hash if self.images else digest(*samples),
            "labels": digest(self.labels, self.class_names),
            "semantics": digest(self.semantics, self.class_texts) if self.class_texts else digest(self.semantics),
            "splits": digest(self.trainval, self.test_seen, self.test_unseen, self.subsets),
        }

    @cached_property
    def originals(self) -> Indices:
        """For each row, the first of its copies."""
        return find_originals(self.labels, self.features, self.images, self.texts)

    def copies_training_row(self, rows: Indices) -> NDArray[np.bool_]:
        return np.isin(self.originals[rows], self.originals[self.trainval])

    @property
    def has_full_test(self) -> bool:
        """Whether its test rows can give H, which takes seen and unseen classes."""
        return bool(len(self.test_seen) and len(self.test_unseen))

    def summary(self) -> dict[str, str]:
        counts = np.bincount(self.labels[self.trainval])[self.seen].tolist() or [0]
        given, tuned = self.representations, ", fine-tuned" if self.fine_tuned else ""
        if self.images:
            samples = {"images": f"{len(self.labels):,}, typically {self.images.side} pixels on the short side"}
        elif self.takes == "texts":
            samples = {"texts": f"{len(self.texts):,}, for {self.text_model}"}
        else:
            samples = {
                "features": f"{len(self.features):,} rows of {self.features.shape[1]:,}, "
                f"from {self.features.min():.3g} to {self.features.max():.3g}{tuned}",
                "r": "from a contrastive head on the features" if given is None else f"given, {given.shape[1]:,} wide",
            }
        test = f"{len(self.test_seen):,} seen rows, {len(self.test_unseen):,} unseen rows"
        return samples | {
            "semantics": f"{self.semantics_name}, {self.semantics.shape[1]:,} wide",
            "classes": f"{len(self.seen)} seen, {len(self.unseen)} unseen",
            "trainval": f"{len(self.trainval):,} rows, {min(counts)} to {max(counts)} a class",
            "test": test if self.has_full_test else f"{test}, so H is estimated from held-out classes",
            "copies": self._copies() or "none",
            "subsets": ", ".join(f"{ratio * 100:g}%" for ratio in sorted(self.subsets)) or "none given",
            "hash": digest(self.hashes),
        }

    def _copies(self) -> str:
        test = np.concatenate([self.test_seen, self.test_unseen])
        unused = np.delete(np.arange(len(self.labels)), np.concatenate([self.trainval, test]))
        repeats = len(self.trainval) - np.count_nonzero(np.bincount(self.originals[self.trainval]))
        counts = {
            "training rows repeat another, and stay on its side of every split": repeats,
            "test rows copy a training row, and are not scored": self.copies_training_row(unused).sum(),
            "test rows copy a training row in the published split": self.copies_training_row(test).sum(),
        }
        return "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
