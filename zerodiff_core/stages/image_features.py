"""Stage 1 with fine-tuning: F_ce and F_sc are fine-tuned on a split's training rows, and on no others."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from torch import Tensor

from zerodiff_core.data.dataset import Indices
from zerodiff_core.data.image_store import ImageStore
from zerodiff_core.data.images import shown
from zerodiff_core.data.splits import Split
from zerodiff_core.encoders import hub
from zerodiff_core.encoders.backbone import fetch_backbone, smallest_side
from zerodiff_core.encoders.encoder import Description
from zerodiff_core.encoders.extractor import BATCH, Extractor
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import derive_seed
from zerodiff_core.runtime.rehearsal import Rehearsal
from zerodiff_core.runtime.tensors import Tensors, nest
from zerodiff_core.runtime.threads import Ahead
from zerodiff_core.stages.fine_tuning import TuningTrainer, tuning_steps
from zerodiff_core.stages.settings import ExtractorSettings
from zerodiff_core.stages.training import Training

CHUNK = 128  # images in a cache entry of activations
ZOOM = 224 / 256  # of a random crop


@dataclass
class Tuning:
    """One extractor, for one split."""

    loss: str
    backbone: str
    images: ImageStore
    labels: Indices  # of all rows
    split: Split
    settings: ExtractorSettings
    runtime: Runtime

    def __post_init__(self) -> None:
        settings, split, runtime = self.settings, self.split, self.runtime
        backbone = fetch_backbone(self.backbone, settings.size)
        whole = settings.tune == "all" or (settings.tune != "last" and runtime.hardware.device == "cuda")
        size = settings.size or max(min(max(self.images.side, 128), 224), smallest_side(backbone.description["config"]))
        self.pretrained = replace(backbone.changed(size=size, whole=whole), kind=Extractor)
        # What it alone computes serves every split, so its cost goes under a name of its own.
        self.frozen_key = runtime.key("backbone", Tuning, hub.version(), self.pretrained.hash, self.images.hash)
        own = replace(settings, views="both", backbone="", sc_backbone="", joint="", tune="auto", size=0)
        fitted = self.loss, own, split.train, self.labels[split.train], split.seed, split.name
        self.key = runtime.key("extractor", self.frozen_key, fitted)

    def features(self, rows: Indices) -> Tensor:
        """With no augmentation."""
        key = self.runtime.key("extractor", self.key, rows)
        return self.runtime.once(key, lambda: {"x": self._extract(rows)})["x"]

    def stored(self) -> tuple[Description, Tensors]:
        changed = self._extractor().published(self.weights)
        return self.pretrained.description, nest(pretrained=self.pretrained.weights(), changed=changed)

    @cached_property
    def weights(self) -> Tensors:
        """Of the tuned part."""
        split = self.split
        training = Training(self.loss, self.key, (split.seed, split.name), self._trainer, self.runtime)
        return training.last(tuning_steps(len(split.train), self.settings))

    def _trainer(self) -> TuningTrainer:
        extractor, rows = self._extractor(), self.split.train
        labels = torch.from_numpy(np.unique(self.labels[rows], return_inverse=True)[1])

        def features(positions: Tensor) -> Tensor:
            return extractor.finish(self._started(rows[positions.numpy()], augment=extractor.whole))

        def expect(positions: Tensor) -> None:
            if extractor.whole:
                self._ahead.expect(rows[positions.numpy()].tolist())

        return TuningTrainer(self.loss, extractor.tuned, features, labels, self.settings, self.runtime.hardware, expect)

    def _extract(self, rows: Indices) -> Tensor:
        extractor = self._extractor()
        extractor.tuned.load_state_dict(self.weights)
        batches = np.split(rows, range(BATCH, len(rows), BATCH))
        with torch.no_grad():
            features = self.runtime.map(lambda batch: extractor.finish(self._started(batch)), batches)
        return torch.cat(features)[: len(rows)]

    def _extractor(self) -> Extractor:
        extractor = self.pretrained.load(self.runtime.hardware)
        assert isinstance(extractor, Extractor)
        return extractor

    @cached_property
    def _frozen(self) -> Extractor:
        return self._extractor()

    @cached_property
    def _ahead(self) -> Ahead[Image.Image]:
        """Training images, decoded while the step before runs, and at no more than twice the size that it needs."""
        images, side = self.images, 2 * self.pretrained.description["size"]
        return Ahead(lambda row: shown(images.read(row), side))

    def _started(self, rows: Indices, augment: bool = False) -> Tensor:
        if isinstance(self.runtime, Rehearsal):  # it reads one entry's images
            rows = rows % CHUNK
        if not self._cached:
            return self._start(rows, augment)
        return torch.stack([self._activation(*divmod(row, CHUNK)) for row in rows.tolist()])

    def _start(self, rows: Indices, augment: bool = False) -> Tensor:
        def read(row: int, draw: list[float]) -> Any:
            original = self._ahead.take(row) if augment else shown(self.images.read(row))
            image = extractor.prepare(original, ZOOM if augment else 1, draw[:2])
            return image[:, ::-1] if draw[2] < 0.5 else image

        extractor = self._frozen
        draws = torch.rand(len(rows), 3) if augment else torch.full((len(rows), 3), 0.5)
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(read, rows.tolist(), draws.tolist()))
        return extractor.start(images)

    @cached_property
    def _cached(self) -> bool:
        """Fills the cache with activations, unless they would push each other out of it."""
        if self.pretrained.description["whole"]:
            return False
        if len(self.labels) * self._start(np.arange(1)).nbytes > self.runtime.cache.limit_bytes / 2:
            return False
        count = 1 if isinstance(self.runtime, Rehearsal) else math.ceil(len(self.labels) / CHUNK)
        # Each fit takes its own way through them, so that workers share the work and seldom wait.
        for chunk in np.random.default_rng(derive_seed(self.key)).permutation(count).tolist():
            self._chunk(chunk)
        return True

    def _chunk(self, chunk: int) -> Tensor:
        rows = np.arange(chunk * CHUNK, min((chunk + 1) * CHUNK, len(self.labels)))
        return self.runtime.once(f"{self.frozen_key}-{chunk}", lambda: {"x": self._start(rows)})["x"]

    def _activation(self, chunk: int, row: int) -> Tensor:
        path = self.runtime.cache.path(f"{self.frozen_key}-{chunk}", "result")
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "pt") as entry:
            return entry.get_slice("x")[row].to(self.runtime.hardware.device, copy=True)
        return self._chunk(chunk)[row].clone()
