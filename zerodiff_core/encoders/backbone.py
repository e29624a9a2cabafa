"""Images as vectors: a pretrained network, with the preprocessing that its files describe."""

import inspect
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import normalize

from zerodiff_core.encoders import hub, networks
from zerodiff_core.encoders.encoder import Description, Encoder, Pretrained
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
LARGEST_SQUARE = {"crop": 1, "stretch": False, "resample": int(Image.Resampling.BICUBIC)}
SMALLER_SIDES = {"dinov2": 168}  # it learnt from crops of many sizes, and loses little at half the cost
DRAFT = 256
BATCH = {"cpu": 8, "cuda": 64}
Pixels = NDArray[np.uint8]  # [size, size, 3]


class Backbone(Encoder):
    """Its rows have unit length."""

    def __init__(self, description: Description, weights: Tensors, hardware: Hardware) -> None:
        super().__init__(LARGEST_SQUARE | description, weights, hardware)
        self.size, self.batch = description["size"], BATCH[self.device]
        self.side = max(DRAFT, self.size)
        self.mean, self.std = (255 * torch.tensor(description[name], device=self.device) for name in IMAGENET)
        takes = inspect.signature(self.network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        self.network.to(memory_format=torch.channels_last)
        for module in self.network.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.register_forward_pre_hook(_tokens_first)

    def prepare(self, sample: Image.Image, zoom: float = 1, place: Sequence[float] = (0.5, 0.5)) -> Pixels:
        """`zoom` takes a smaller part than the model's own crop, at `place` from 0 to 1 across and down."""
        own = self.description
        lengths = sample.size if own["stretch"] else (min(sample.size),) * 2
        width, height = (length * own["crop"] * zoom for length in lengths)
        left, top = (sample.width - width) * place[0], (sample.height - height) * place[1]
        box = left, top, min(left + width, sample.width), min(top + height, sample.height)
        return np.asarray(sample.resize((self.size, self.size), own["resample"], box))

    @torch.no_grad()
    def __call__(self, prepared: Sequence[Pixels]) -> Tensor:
        return normalize(torch.cat([self.pooled(batch) for batch in self.stacked(prepared).split(self.batch)]))

    def stacked(self, prepared: Sequence[Pixels]) -> Tensor:
        return torch.from_numpy(np.stack(prepared)).to(self.device)

    def pooled(self, images: Tensor) -> Tensor:
        """The network's output for [rows, size, size, 3] bytes."""
        output = self.network(((images - self.mean) / self.std).permute(0, 3, 1, 2).to(self.dtype), **self.options)
        if "image_embeds" in output:
            return output.image_embeds.float()
        if isinstance(pooler := getattr(self.network, "pooler", None), nn.Module) and list(pooler.parameters()):
            return output.last_hidden_state[:, 0].float()  # checkpoints of classifiers lack that layer's weights
        return output.pooler_output.flatten(1).float()


def fetch_backbone(name: str, size: int = 0, precision: str = "float32") -> Pretrained:
    """Of a joint model, its image tower. A `size` of 0 is the model's own."""
    config = networks.read_config(name, (*networks.IMAGE_TYPES, *networks.JOINT_TYPES), "vision")
    with hub.loading(name):
        reading = _preprocessing(hub.read_json(name, "preprocessor_config.json"), config)
    reading["size"] = size or min(reading["size"], SMALLER_SIDES.get(config["model_type"], math.inf))
    if reading["size"] < smallest_side(config):
        raise InputError(f"{name} needs images of at least {smallest_side(config)} pixels a side, not {size}")
    description = {"config": config, "precision": precision} | reading
    return Pretrained(name, Backbone, description, partial(networks.read_weights, name, "vision"))


def backbone_hash(name: str) -> str:
    return hub.fingerprint(name)[:12]


def smallest_side(config: dict[str, Any]) -> int:
    """A transformer needs one patch, and a Swin's last stage a whole window."""
    if config["model_type"] != "swin":
        return config.get("patch_size", 1)
    stages = len(config.get("depths", range(4)))
    return config.get("patch_size", 4) * 2 ** (stages - 1) * config.get("window_size", 7)


def _preprocessing(given: dict[str, Any], config: dict[str, Any]) -> Description:
    """From a preprocessor_config.json. `crop` is the share of a side that is kept, and `stretch` makes it square."""
    found: Description = LARGEST_SQUARE | IMAGENET | {"size": _side(config.get("image_size", 224))}
    found |= {key: given[key] for key in (*IMAGENET, "resample") if given.get(key) is not None}
    if not given.get("do_normalize", True):
        found |= {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    if not (size := given.get("size")):
        return found
    side, square = _side(size), isinstance(size, dict) and "height" in size
    if given.get("crop_size") and given.get("do_center_crop", True):
        kept = _side(given["crop_size"])
        return found | {"size": kept, "crop": min(kept / side, 1), "stretch": square}
    if given.get("crop_pct") and side < 384:  # ConvNeXt's rule, which ResNets and RegNets share
        return found | {"size": side, "crop": given["crop_pct"]}
    return found | {"size": side, "stretch": True}


def _tokens_first(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """For SigLIP's pooling. In any other layout, torch copies a weight for each token, which doubles the time."""
    query, tokens = inputs[:2]
    tokens = tokens.transpose(0, 1).contiguous().transpose(0, 1)
    return query, tokens, tokens


def _side(size: Any) -> int:
    if isinstance(size, dict):
        return int(size.get("shortest_edge") or size["height"])
    return int(np.min(size))
