"""Names and seeds that follow from their inputs, and so are the same in every process."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: object) -> str:
    """A hash of JSON values, arrays, and dataclasses without the fields that they do not compare."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
