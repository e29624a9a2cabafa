"""A pretrained image network from `transformers`, which can also run from the input of its last blocks."""

import inspect
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from zerodiff_core.encoders import hub
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, checksum

# A stored model names its network's type, so only types that we have read and tested are built.
TYPES = "resnet", "regnet", "convnext", "convnextv2", "vit", "dinov2", "swin"
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class _Reached(Exception):
    pass


class Backbone(nn.Module):
    """Images are [rows, side, side, 3] bytes. `description` is JSON, and rebuilds it with its weights."""

    def __init__(self, description: dict[str, Any], weights: Tensors) -> None:
        super().__init__()
        self.network = hub.library().AutoModel.from_config(hub.plain_config(description["config"], TYPES))
        self.network.load_state_dict(weights)
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(description[name]), persistent=False) for name in IMAGENET)
        takes = inspect.signature(self.network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def last_blocks(self) -> nn.ModuleList:
        """The last quarter of its longest row of blocks: a ResNet's fourth stage."""
        rows = [module for module in self.network.modules() if isinstance(module, nn.ModuleList)]
        blocks = max(rows, key=lambda row: sum(parameter.numel() for parameter in row.parameters()))
        return blocks[-max(1, len(blocks) // 4) :]

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(((images - self.mean) / self.std).permute(0, 3, 1, 2), **self.options)
        if isinstance(pooler := self.network._modules.get("pooler"), nn.Module) and list(pooler.parameters()):
            return output.last_hidden_state[:, 0].float()  # checkpoints of classifiers lack that layer's weights
        return output.pooler_output.flatten(1).float()

    @torch.no_grad()
    def activations(self, images: Tensor) -> Tensor:
        """The input of the last blocks, in half the bytes."""
        found = []

        def stop(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.append(inputs[0].bfloat16())
            raise _Reached

        with self.last_blocks[0].register_forward_pre_hook(stop), suppress(_Reached):
            self(images)
        return found[0]

    def finish(self, activations: Tensor, side: int) -> Tensor:
        """The earlier blocks see one blank image, which spares us knowing how each type of network calls them."""
        x = activations.float()
        x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        with self.last_blocks[0].register_forward_pre_hook(lambda _, inputs: (x, *inputs[1:])):
            return self(x.new_zeros(1, side, side, 3))


@lru_cache(maxsize=2)
def fetch_backbone(name: str) -> tuple[dict[str, Any], Tensors]:
    """Its description and weights."""
    weights, given = hub.network(name, TYPES).state_dict(), hub.read_json(name, "preprocessor_config.json")
    config = {
        key: value for key, value in hub.read_json(name, "config.json").items() if "label" not in key and key[0] != "_"
    }
    return {"config": config} | {key: given.get(key, value) for key, value in IMAGENET.items()}, weights


@cache
def backbone_hash(name: str) -> str:
    description, weights = fetch_backbone(name)
    return digest(description, checksum(weights))[:12]
