"""The encoders of a stored model, ready to run."""

from collections.abc import Sequence
from typing import Any

import torch

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.images import shown
from zerodiff_core.encoders.backbone import Backbone
from zerodiff_core.encoders.encoder import Encoder
from zerodiff_core.encoders.extractor import Extractor
from zerodiff_core.encoders.sentences import TextEncoder
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, part


class StoredEncoders:
    """From what `Inputs.stored` gave."""

    def __init__(self, takes: str, descriptions: dict[str, Any], state: Tensors) -> None:
        hardware = Hardware.choose(threads=torch.get_num_threads())
        self.encoders: list[Encoder] = []
        for name, description in descriptions.items():
            kind = TextEncoder if takes == "texts" else Extractor if "whole" in description else Backbone
            weights = part(state, f"{name}.pretrained") or part(state, "features.pretrained")
            self.encoders.append(encoder := kind(description, weights | part(state, f"{name}.changed"), hardware))
            if isinstance(encoder, Extractor) and (tuned := part(state, f"{name}.tuned")):  # format 2
                encoder.tuned.load_state_dict(tuned)

    def prepare(self, sample: bytes | str) -> list[Any]:
        """An image file's content, or a text, as each encoder takes it."""
        if isinstance(sample, str):
            return [each.prepare(sample) for each in self.encoders]
        images = {side: shown(sample, side) for side in {each.side for each in self.encoders}}
        return [each.prepare(images[each.side]) for each in self.encoders]

    def __call__(self, prepared: Sequence[list[Any]]) -> Floats:
        """Their features, side by side."""
        by_encoder = zip(self.encoders, zip(*prepared, strict=True), strict=True)
        return torch.cat([encoder(own) for encoder, own in by_encoder], 1).cpu().numpy()
