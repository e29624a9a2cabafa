"""The one way in which samples reach a stored model."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.images import ImageFiles, pixels
from zerodiff_core.data.tables.formats import open_samples
from zerodiff_core.data.tables.samples import Block, Samples
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.predictor import Predictor


def blocks(
    model: Predictor, source: Any, labels: Path | None = None, notes: list[str] | None = None
) -> Iterator[Block]:
    """The model's inputs, with each row's id and label where it has them. Faults are raised at the end.

    `source` is the path of a table, an image, a folder or a zip. Or it is an array, a sparse matrix, a data frame,
    `ImageFiles`, or a list of images' paths or of texts. What the user should know is added to `notes`.
    """
    if extractors := model.image_extractors:
        files = (
            source
            if isinstance(source, ImageFiles)
            else ImageFiles.at(source)
            if isinstance(source, Path)
            else ImageFiles.listed(source)
        )
        names = iter(files.names)
        for images in files.map(partial(pixels, size=extractors.size)):
            yield Block(extractors(images), {"id": pa.array(itertools.islice(names, len(images)), pa.string())})
    elif isinstance(source, Path):
        if source.is_dir() or source.suffix.lower() in (".zip", ".jpg", ".jpeg", ".png"):
            raise InputError(f"this model was trained on features, and {source} is no table of them")
        samples = open_samples(source)
        yield from samples.blocks(samples.matching(model.columns, model.width))
        refuse(samples.faults)
    else:
        if hasattr(source, "columns"):
            header = Samples(Path("X"), list(map(str, source.columns)))
            source = source.iloc[:, header.matching(model.columns, model.width)]
        x = np.array(source, np.float32, ndmin=2)
        if x.shape[1:] != (model.width,) or not np.isfinite(x).all():
            raise InputError(f"X must be rows of {model.width:,} finite numbers")
        yield Block(x, {})


def matrix_of(model: Predictor, source: Any) -> Floats:
    return np.concatenate([block.x for block in blocks(model, source)])
