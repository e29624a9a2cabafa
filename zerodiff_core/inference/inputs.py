"""The one way in which samples reach a stored model."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zerodiff_core.adaptation import UNLABELLED
from zerodiff_core.data import image_labels
from zerodiff_core.data.copies import row_hashes
from zerodiff_core.data.dataset import Floats, Indices
from zerodiff_core.data.images import IMAGE_ENDINGS, ImageFiles
from zerodiff_core.data.tables.cells import MISSING
from zerodiff_core.data.tables.classes import Names
from zerodiff_core.data.tables.columns import Roles, read_as_trained
from zerodiff_core.data.tables.formats import open_samples
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.encoders.progress import ProgressBar
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.predictor import Predictor

TEXTS_AT_A_TIME = 2048


@dataclass(frozen=True)
class Batch:
    x: Floats  # the model's inputs side by side, with NaN for a blank
    ids: pa.Array | None
    labels: pa.Array | None
    contents: NDArray[np.uint64] | None = None  # a hash of each image or text, whose features vary in their last bits

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return row_hashes(self.x) if self.contents is None else self.contents


@dataclass
class Source:
    """The path of a table, an image, a folder or a zip. Or a matrix, a data frame, or a list of paths or of texts."""

    samples: Any
    roles: Roles = field(default_factory=Roles)
    labels: Path | None = None  # a table with the classes of images
    notes: list[str] = field(default_factory=list)  # for the user, once the samples are read

    def batches(self, model: Predictor, labelled: bool = False) -> Iterator[Batch]:
        """Faults are raised at the end."""
        return self._of_images(model, labelled) if model.takes == "images" else self._of_table(model)

    def labelled(self, model: Predictor) -> Iterator[tuple[Batch, Indices]]:
        """With each row's place among the model's classes, or UNLABELLED."""
        index = Names(model.class_names)
        strangers: dict[str, str] = {}
        for batch in self.batches(model, labelled=True):
            labels = np.full(len(batch.x), UNLABELLED)
            if batch.labels is not None:
                labels = places(batch.labels, index, strangers)
            yield batch, labels
        refuse(list(strangers.values()))

    def _of_images(self, model: Predictor, labelled: bool) -> Iterator[Batch]:
        files, labels = self.samples, None
        if not isinstance(files, ImageFiles):
            files = ImageFiles.at(files) if isinstance(files, Path) else ImageFiles.listed(files)
        if self.labels:
            labels = image_labels.by_table(files.names, self.labels, self.roles, self.samples)[0]
        elif labelled and isinstance(self.samples, Path):
            labels = image_labels.by_folders(files.names, Names(model.class_names), strict=False)[0]
        encoders, done = model.encoders, 0
        with ProgressBar(total=len(files.names), desc="Encoding", unit=" images") as bar:
            for images in files.map(lambda content: (encoders.prepare(content), content_hash(content))):
                prepared, hashes = zip(*images, strict=True)
                rows = slice(done, done := done + len(images))
                own = None if labels is None else pa.array(labels[rows], pa.string())
                yield Batch(encoders(prepared), pa.array(files.names[rows]), own, np.array(hashes, np.uint64))
                bar.update(len(images))

    def _of_table(self, model: Predictor) -> Iterator[Batch]:
        source = self.samples
        if isinstance(source, Path) and (source.is_dir() or source.suffix.lower() in (".zip", *IMAGE_ENDINGS)):
            raise InputError(f"this model was trained on {model.takes}, and {source} is no table of them")
        if self.labels:
            raise InputError("--labels is for images. A table has its labels in a column: see --label-column")
        samples = open_samples(source)
        self.roles.check(samples)
        reading = [*model.reading, *self.roles.entries]
        for block in read_as_trained(samples, model.columns, reading, model.width, self.notes):
            ids, labels = block.text.get("id"), block.text.get("label")
            if model.takes == "features":
                yield Batch(block.x, ids, labels)
                continue
            texts = block.text["text"].to_pylist()
            hashes = np.array([content_hash(key(text).encode()) for text in texts], np.uint64)
            yield Batch(np.hstack([block.x, _encoded(model, texts)]), ids, labels, hashes)


def matrix_of(model: Predictor, samples: Any) -> Floats:
    return np.concatenate([batch.x for batch in Source(samples).batches(model)])


def places(labels: pa.Array, index: Names, strangers: dict[str, str]) -> Indices:
    """A label that names no class gets a fault in `strangers`."""
    coded, found = labels.dictionary_encode(), []
    for name in coded.dictionary.to_pylist():
        found.append(UNLABELLED if (at := index.find(name)) is None else at)
        if at is None and key(name) not in MISSING and name not in strangers and len(strangers) < 100:
            strangers[name] = f"the label '{name}' is no class of the model{index.hint(name) or ': --classes adds one'}"
    return np.array(found, np.int64)[coded.indices.to_numpy()]


def content_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha1(content).digest()[:8])


def _encoded(model: Predictor, texts: Sequence[str]) -> Floats:
    encoders, parts = model.encoders, []
    with ProgressBar(total=len(texts), desc="Encoding", unit=" texts") as bar:
        for start in range(0, len(texts), TEXTS_AT_A_TIME):
            parts.append(encoders(list(map(encoders.prepare, texts[start : start + TEXTS_AT_A_TIME]))))
            bar.update(len(parts[-1]))
    return np.concatenate(parts)
