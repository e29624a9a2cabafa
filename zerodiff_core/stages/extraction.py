"""Stage 1: from a data set's rows, images or features, to what a method is given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.data.splits import Split
from zerodiff_core.encoders.extractor import BATCH, Extractor
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.contrastive import apply_head
from zerodiff_core.stages.feature_space import apply_space
from zerodiff_core.stages.image_features import Tuning
from zerodiff_core.stages.privacy import blur_exposed
from zerodiff_core.stages.settings import HeadSettings, SharedSettings
from zerodiff_core.stages.task import Task
from zerodiff_core.stages.views import FeatureSpaces

INPUTS = "features", "representations"
# Stands in for F_sc where data brings neither images nor r.
HEAD = HeadSettings(width=64, hidden=256, temperature=0.1, dropout=0.2, iterations=100, batch=128, lr=3e-3)


class Extraction:
    """`task` has the split's training rows, and `held_out` its others."""

    def __init__(self, data: Dataset, split: Split, settings: SharedSettings, runtime: Runtime) -> None:
        own, self.data, self.device = settings.extractor, data, runtime.hardware.device
        losses = ["ce", "sc"] if own.views == "both" else [own.views]
        if own.tune == "none" and not own.sc_backbone:  # the two would be the same
            losses = losses[:1]
        self.tunings: dict[str, Tuning] = {}
        if data.images:
            tunings = (Tuning(loss, data.images, data.labels, split, own, runtime) for loss in losses)
            self.tunings = dict(zip(INPUTS, tunings, strict=False))
        raw = self._raw(split.train)
        if split.makes_model:
            labels = torch.from_numpy(np.unique(data.labels[split.train], return_inverse=True)[1]).to(self.device)
            raw = {name: blur_exposed(x, labels) for name, x in raw.items()}
        self.widths = {name: x.shape[1] for name, x in raw.items()}
        source = digest([each.key for each in self.tunings.values()]) if data.images else data.hashes["features"]
        source = runtime.key("rows", Extraction, source, split.makes_model)
        self.task, self.head = Task.of(data, split, raw, source), {}
        self.views = "both" if data.images else own.views
        if self.views != "both":
            key: str = self.views
            if self.views == "sc" and "representations" not in raw:
                spaces = FeatureSpaces(self.task, settings.space, runtime)
                head, key = spaces.fit_head(replace(HEAD, temperature=own.temperature))
                self.head = spaces.state | nest(head=head)
            self.task = Task.of(data, split, select(self.views, self.head, raw), digest(source, key))
        self.held_out = select(self.views, self.head, self._raw(split.held_out)) if len(split.held_out) else {}

    def _raw(self, rows: Indices) -> Tensors:
        if self.tunings:
            return {name: tuning.features(rows) for name, tuning in self.tunings.items()}
        arrays = {name: getattr(self.data, name) for name in INPUTS}
        return {name: torch.from_numpy(x[rows]).to(self.device) for name, x in arrays.items() if x is not None}

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        """For a model: JSON and tensors. Two extractors from one backbone share its weights."""
        state, tunings = dict(self.head), list(self.tunings.values())
        for name, tuning in self.tunings.items():
            shared = tuning is not tunings[0] and tuning.frozen_key == tunings[0].frozen_key
            state |= nest(**{name: nest(pretrained={} if shared else tuning.pretrained, tuned=tuning.weights)})
        return {"views": self.views, "images": {name: each.description for name, each in self.tunings.items()}}, state


def select(views: str, head: Tensors, samples: Tensors) -> Tensors:
    """For data that comes as features, F_ce's are those, and F_sc's are its r or else a contrastive head's."""
    if views == "both":
        return samples
    if head:
        return {"features": apply_head(part(head, "head"), apply_space(part(head, "v"), samples["features"]))}
    return {"features": samples["features" if views == "ce" else "representations"]}


class StoredExtractors:
    """What `Extraction.stored` gave for images, ready to run."""

    def __init__(self, descriptions: dict[str, Any], state: Tensors) -> None:
        self.extractors: dict[str, Extractor] = {}
        self.starter: dict[str, str] = {}
        for name, description in descriptions.items():
            self.starter[name] = name if part(state, f"{name}.pretrained") else INPUTS[0]
            self.extractors[name] = extractor = Extractor(description, part(state, f"{self.starter[name]}.pretrained"))
            if tuned := part(state, f"{name}.tuned"):
                extractor.tuned.load_state_dict(tuned)
            self.size = extractor.size

    @torch.no_grad()
    def __call__(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """Their features, side by side."""
        rows = []
        for first in range(0, len(images), BATCH):
            batch = images[first : first + BATCH]
            started = {name: self.extractors[name].start(batch) for name in set(self.starter.values())}
            rows.append(torch.cat([each.finish(started[self.starter[n]]) for n, each in self.extractors.items()], 1))
        return torch.cat(rows).numpy()
