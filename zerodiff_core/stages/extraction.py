"""Stage 1: from a data set's rows, images or texts, to what a method is given."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from zerodiff_core.data.dataset import Dataset, Indices
from zerodiff_core.data.splits import Split
from zerodiff_core.encoders.backbone import fetch_backbone
from zerodiff_core.encoders.sentences import class_vectors, fetch_class_encoder, fetch_sentence_model
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.contrastive import apply_head
from zerodiff_core.stages.feature_space import apply_space
from zerodiff_core.stages.frozen import Frozen
from zerodiff_core.stages.image_features import Tuning
from zerodiff_core.stages.privacy import blur_exposed
from zerodiff_core.stages.settings import HeadSettings, SharedSettings
from zerodiff_core.stages.task import Task
from zerodiff_core.stages.views import FeatureSpaces

INPUTS = "features", "representations"
# Stands in for F_sc where data brings neither images nor r.
HEAD = HeadSettings(width=64, hidden=256, temperature=0.1, dropout=0.2, iterations=100, batch=128, lr=3e-3)


class Inputs:
    """A model's inputs for any rows. The features end with the joint encoder's, where there is one."""

    def __init__(self, data: Dataset, split: Split, settings: SharedSettings, runtime: Runtime) -> None:
        self.data, self.runtime, own = data, runtime, settings.extractor
        self.joint, precision = own.joint if data.class_texts else "", runtime.hardware.precision
        self.encoders: dict[str, Frozen | Tuning] = {}
        if data.takes == "texts":
            self.encoders["joint"] = Frozen(fetch_sentence_model(own.joint), data, runtime)
        elif data.images:
            found: dict[str, Frozen | Tuning] = {}
            for name, (loss, backbone) in zip(INPUTS, own.extractors(), strict=False):
                if own.tune == "none":
                    found[name] = Frozen(fetch_backbone(backbone, own.size, precision), data, runtime)
                else:
                    found[name] = Tuning(loss, backbone, data.images, data.labels, split, own, runtime)
            if self.joint:
                found["joint"] = Frozen(fetch_backbone(self.joint, precision=precision), data, runtime)
            self.encoders = dict(sorted(found.items()))  # in the order of their columns
        self.key = digest(data.hashes["features"], [each.key for each in self.encoders.values()])

    def of(self, rows: Indices) -> Tensors:
        arrays = {name: getattr(self.data, name) for name in INPUTS}
        device = self.runtime.hardware.device
        found = {name: torch.from_numpy(x[rows]).to(device) for name, x in arrays.items() if x is not None}
        for name, encoder in self.encoders.items():
            with self.runtime.hardware.encoding():
                x = encoder.features(rows)
            found |= {name: x} if name == "representations" else {"features": torch.cat([found["features"], x], 1)}
        return found

    def widths(self) -> dict[str, int]:
        """Of frozen encoders, also where the data has no row."""
        widths = {"features": self.data.features.shape[1]}
        for name, each in self.encoders.items():
            assert isinstance(each, Frozen)
            name = name if name == "representations" else "features"
            widths[name] = widths.get(name, 0) + each.width()
        return widths

    @cached_property
    def class_vectors(self) -> torch.Tensor | None:
        """Of all the data set's classes, by the joint encoder."""
        if not self.joint:
            return None
        model, texts = fetch_class_encoder(self.joint), self.data.class_texts
        key = self.runtime.key("backbone", class_vectors, model.hash, texts)
        with self.runtime.hardware.encoding():
            vectors = self.runtime.once(key, lambda: {"x": class_vectors(texts, model)})["x"]
        return vectors.to(self.runtime.hardware.device)

    def stored(self) -> tuple[dict[str, Any], Tensors]:
        """For a model: JSON and tensors. Two extractors from one backbone share its weights."""
        descriptions = {}
        state: Tensors = {}
        for name, encoder in self.encoders.items():
            descriptions[name], weights = encoder.stored()
            if name == "representations" and encoder.pretrained.name == self.encoders["features"].pretrained.name:
                weights = nest(changed=part(weights, "changed"))
            state |= nest(**{name: weights})
        return {self.data.takes: descriptions, "joint": self.joint} if descriptions else {}, state


class Extraction:
    """`task` has the split's training rows, and `held_out` its others."""

    def __init__(self, data: Dataset, split: Split, settings: SharedSettings, runtime: Runtime) -> None:
        self.inputs = Inputs(data, split, settings, runtime)
        self.train = raw = self.inputs.of(split.train)
        if split.makes_model:
            labels = torch.from_numpy(np.unique(data.labels[split.train], return_inverse=True)[1])
            self.train = raw = {name: blur_exposed(x, labels.to(x.device)) for name, x in raw.items()}
        source = runtime.key("rows", Extraction, self.inputs.key, split.makes_model)
        self.task, self.head = Task.of(data, split, raw, source), {}
        self.views = "both" if self.inputs.encoders else settings.extractor.views
        if self.views != "both":
            key: str = self.views
            if self.views == "sc" and "representations" not in raw:
                spaces = FeatureSpaces(self.task, settings.space, runtime)
                head, key = spaces.fit_head(replace(HEAD, temperature=settings.extractor.temperature))
                self.head = spaces.state | nest(head=head)
            self.task = Task.of(data, split, select(self.views, self.head, raw), digest(source, key))
        self.held_out = select(self.views, self.head, self.inputs.of(split.held_out)) if len(split.held_out) else {}


def select(views: str, head: Tensors, samples: Tensors) -> Tensors:
    """For data that comes as features, F_ce's are those, and F_sc's are its r or else a contrastive head's."""
    if views == "both":
        return samples
    if head:
        return {"features": apply_head(part(head, "head"), apply_space(part(head, "v"), samples["features"]))}
    return {"features": samples["features" if views == "ce" else "representations"]}
