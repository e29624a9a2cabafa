"""An image network that is fine-tuned, whole or in its last blocks. It runs so in a trial and in a stored model."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from zerodiff_core.encoders import networks
from zerodiff_core.encoders.backbone import Backbone, Pixels
from zerodiff_core.encoders.encoder import Description
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors

BATCH = 64


class _Reached(Exception):
    pass


class Extractor(Backbone):
    """Its description says whether the `whole` network is tuned. Its rows keep their length."""

    def __init__(self, description: Description, weights: Tensors, hardware: Hardware) -> None:
        super().__init__(description, weights, hardware)
        self.whole, self.batch, self.side = description["whole"], BATCH, 0
        self.last_blocks = _last_blocks(self.network)
        self.tuned: nn.Module = self.network if self.whole else self.last_blocks

    @torch.no_grad()
    def __call__(self, prepared: Sequence[Pixels]) -> Tensor:
        return self.finish(self.start(prepared))

    def start(self, prepared: Sequence[Pixels]) -> Tensor:
        """All that comes before the tuned part."""
        images = self.stacked(prepared)
        return images if self.whole else torch.cat([self._activations(x) for x in images.split(BATCH // 4)])

    def finish(self, started: Tensor) -> Tensor:
        if self.whole:
            return self.pooled(started)
        x = started.float()
        x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        # The earlier blocks see one blank image, which spares us knowing how each type of network calls them.
        with self.last_blocks[0].register_forward_pre_hook(lambda _, inputs: (x, *inputs[1:])):
            return self.pooled(x.new_zeros(1, self.size, self.size, 3))

    def published(self, tuned: Tensors) -> Tensors:
        """A state of the tuned part, under the names that the pretrained weights have."""
        self.tuned.load_state_dict(tuned)
        return networks.published_weights(self.network, self.tuned)

    @torch.no_grad()
    def _activations(self, images: Tensor) -> Tensor:
        """The input of the last blocks, in half the bytes."""
        found = []

        def stop(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.append(inputs[0].bfloat16())
            raise _Reached

        with self.last_blocks[0].register_forward_pre_hook(stop), suppress(_Reached):
            self.pooled(images)
        return found[0]


def _last_blocks(network: nn.Module) -> nn.ModuleList:
    """The last quarter of its longest row of blocks: a ResNet's fourth stage."""
    rows = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    blocks = max(rows, key=lambda row: sum(parameter.numel() for parameter in row.parameters()))
    return blocks[-max(1, len(blocks) // 4) :]
