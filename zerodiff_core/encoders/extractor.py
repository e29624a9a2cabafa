"""An extractor of features from images, as it runs in a trial and in a stored model alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zerodiff_core.encoders.backbone import Backbone
from zerodiff_core.runtime.tensors import Tensors

BATCH = 64


class Extractor:
    def __init__(self, description: dict[str, Any], weights: Tensors, device: str = "cpu") -> None:
        """`description` is the backbone's, with the images' `size` and whether the `whole` network is tuned."""
        self.size, self.whole, self.device = description["size"], description["whole"], device
        self.backbone = Backbone(description, weights).to(device)
        self.tuned: nn.Module = self.backbone.network if self.whole else self.backbone.last_blocks

    def start(self, images: Sequence[NDArray[np.uint8]]) -> Tensor:
        """All that comes before the tuned part."""
        stacked = torch.from_numpy(np.stack(images)).to(self.device)
        return stacked if self.whole else torch.cat([self.backbone.activations(x) for x in stacked.split(BATCH // 4)])

    def finish(self, started: Tensor) -> Tensor:
        return self.backbone(started) if self.whole else self.backbone.finish(started, self.size)
