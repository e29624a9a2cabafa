"""Finds the rows that repeat an earlier row: the same class, and the same features, image file or text."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.image_store import ImageStore


def find_originals(
    labels: NDArray[np.int64], features: NDArray[Any], images: ImageStore | None, texts: Sequence[str]
) -> NDArray[np.int64]:
    """For each row, the first that equals it."""
    if images:
        return _originals(labels, np.array(images.checksums()), images.read)
    if texts:
        words = [" ".join(text.casefold().split()) for text in texts]
        return _originals(labels, np.array([hash(each) for each in words]), lambda row: words[row].encode())
    if not features.shape[1]:  # the images are not attached yet
        return np.arange(len(labels))
    return _originals(labels, row_hashes(features), lambda row: (features[row] + 0).tobytes())  # -0.0 + 0 is 0.0


def _originals(labels: NDArray[np.int64], checksums: NDArray[Any], read: Callable[[int], bytes]) -> NDArray[np.int64]:
    """Only rows that share their checksum with another are read and hashed."""
    _, group, sizes = np.unique(checksums, return_inverse=True, return_counts=True)
    originals = np.arange(len(labels))
    first: dict[tuple[int, bytes], int] = {}
    for row in np.flatnonzero(sizes[group] > 1).tolist():
        originals[row] = first.setdefault((labels[row], hashlib.sha1(read(row)).digest()), row)
    return originals


def row_hashes(x: NDArray[Any]) -> NDArray[np.uint64]:
    """Equal for rows that are equal in float32."""
    factors = np.random.default_rng(0).integers(1 << 63, size=x.shape[1], dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    blocks = np.array_split(x, x.size // (1 << 18) + 1)
    return np.concatenate(
        [np.einsum("ij,j", (rows.astype(np.float32) + 0).view(np.uint32), factors) for rows in blocks]
    )
