"""Stage 1 with no training: each sample is encoded once, for all folds, seeds and methods."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.data.images import shown
from zerodiff_core.encoders import hub
from zerodiff_core.encoders.encoder import Description, Encoder, Pretrained
from zerodiff_core.encoders.progress import ProgressBar
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.tensors import Tensors, nest

CHUNK = {"images": 32, "texts": 1024}  # samples in a cache entry
REMEMBERED = 4
_latest: dict[tuple[str, object], Tensor] = {}  # by key and cache, since every fit asks for the same rows


@dataclass
class Frozen:
    pretrained: Pretrained
    data: Dataset
    runtime: Runtime

    def __post_init__(self) -> None:
        code = Frozen, self.pretrained.kind, hub.version()
        self.key = self.runtime.key("backbone", *code, self.pretrained.hash, self.data.hashes["features"])

    def features(self, rows: Indices) -> Tensor:
        name = self.key, self.runtime.cache
        if name not in _latest:
            _latest[name] = self._encode_all()
            if len(_latest) > REMEMBERED:
                del _latest[next(iter(_latest))]
        return _latest[name][torch.from_numpy(rows)]

    def width(self) -> int:
        return self.encoder.encode([Image.new("RGB", (1, 1)) if self.data.images else "a"]).shape[1]

    def stored(self) -> tuple[Description, Tensors]:
        return self.pretrained.description, nest(pretrained=self.pretrained.weights())

    @cached_property
    def encoder(self) -> Encoder:
        return self.pretrained.load(self.runtime.hardware)

    def _encode_all(self) -> Tensor:
        count, size = len(self.data.labels), CHUNK[self.data.takes]
        # Each process takes its own way through them, so that workers share the work and seldom wait.
        starts = np.random.default_rng().permutation(range(0, count, size)).tolist()
        with ProgressBar(total=count, desc=f"Encoding with {self.pretrained.name}", unit=f" {self.data.takes}") as bar:

            def chunk(start: int) -> Tensor:
                rows = range(start, min(start + size, count))
                found = self.runtime.once(f"{self.key}-{start}", partial(self._encode, rows))["x"]
                bar.update(len(rows))
                return found

            chunks = dict(zip(starts, self.runtime.map(chunk, starts), strict=True))
        x = torch.cat([chunks[start] for start in sorted(starts)])
        return x[torch.arange(count) % len(x)]  # a rehearsal repeats one chunk, which may be the short one

    def _encode(self, rows: range) -> Tensors:
        data, encoder = self.data, self.encoder
        samples: list[Any] = [shown(data.images.read(i), encoder.side) if data.images else data.texts[i] for i in rows]
        return {"x": encoder.encode(samples)}
