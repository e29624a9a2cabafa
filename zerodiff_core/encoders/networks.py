"""Builds a network of `transformers` from a config and weights.

Weights are kept under the names that their publisher gave them. `transformers` renames its layers from one release to
the next, but has to go on loading published files, and so it goes on loading ours.
"""

from typing import Any

import torch
from torch import nn

from zerodiff_core.encoders import hub
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.tensors import Tensors

# A stored model names its network's type, so only types that we have tested are built.
IMAGE_TYPES = "resnet", "regnet", "convnext", "convnextv2", "vit", "dinov2", "dinov2_with_registers", "swin"
TEXT_TYPES = "bert", "mpnet", "roberta", "xlm-roberta", "distilbert", "modernbert"
JOINT_TYPES = "siglip", "clip"
TOWERS = {
    "siglip_vision_model": "SiglipVisionModel",
    "siglip_text_model": "SiglipTextModel",
    "clip_vision_model": "CLIPVisionModelWithProjection",
    "clip_text_model": "CLIPTextModelWithProjection",
}
TOWER_WEIGHTS = {"vision": ("vision_model.", "visual_projection."), "text": ("text_model.", "text_projection.")}


def read_config(name: str, types: tuple[str, ...], tower: str) -> dict[str, Any]:
    """Of a joint model, it is the config of its "vision" or its "text" tower."""
    config = hub.read_json(name, "config.json")
    if (kind := config.get("model_type")) not in types:
        raise InputError(f"the type of the model {name} must be one of {', '.join(types)}, and is {kind}")
    if kind in JOINT_TYPES:
        shared = {"projection_dim": config.get("projection_dim", 512)} if kind == "clip" else {}
        config = config.get(f"{tower}_config", {}) | shared | {"model_type": f"{kind}_{tower}_model"}
    return {key: value for key, value in config.items() if "label" not in key and not key.startswith("_")}


def read_weights(name: str, tower: str) -> Tensors:
    """Without a joint model's other tower, or a classifier's head."""
    kind, weights = hub.read_json(name, "config.json")["model_type"], hub.read_weights(name)
    if kind in JOINT_TYPES:
        return {key: tensor for key, tensor in weights.items() if key.startswith(TOWER_WEIGHTS[tower])}
    body = {key.removeprefix(f"{kind}."): tensor for key, tensor in weights.items() if key.startswith(f"{kind}.")}
    return body or weights


def plain_config(given: dict[str, Any]) -> Any:
    """With only the keys that are particular to its type, since some of those that all types share fetch code."""
    if (kind := given.get("model_type")) not in (*IMAGE_TYPES, *TEXT_TYPES, *TOWERS):
        raise InputError(f"a network of the type {kind} is not among those that zerodiff builds")
    blank = hub.library().AutoConfig.for_model(kind)
    own = blank.to_dict().keys() - hub.library().PreTrainedConfig().to_dict().keys()
    return type(blank)(**{key: value for key, value in given.items() if key in own and not key.startswith("_")})


def build(given: dict[str, Any], weights: Tensors, dtype: torch.dtype) -> Any:
    """Frozen, and with all its weights given, but for a last pooling layer that we never use."""
    library, config = hub.library(), plain_config(given)
    kind = config.model_type
    model = getattr(library, TOWERS[kind]) if kind in TOWERS else library.MODEL_MAPPING[type(config)]
    copies = {key: x.to(dtype if x.is_floating_point() else x.dtype, copy=True) for key, x in weights.items()}
    with torch.random.fork_rng(devices=[]):
        network, report = model.from_pretrained(
            None, config=config, state_dict=copies, dtype=dtype, output_loading_info=True
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"the {kind} network lacks {len(missing)} weights, such as {missing[0]}")
    for key, parameter in network.requires_grad_(False).named_parameters():
        if key in report["missing_keys"]:
            parameter.zero_()  # else each process would draw its own
    return network


def published_weights(network: nn.Module, inside: nn.Module) -> Tensors:
    """Those of a part of a network that `build` made, under the names that it was given them by."""
    from transformers.core_model_loading import revert_weight_conversion

    wanted = {id(tensor) for tensor in inside.state_dict(keep_vars=True).values()}
    own = {key: x.detach() for key, x in network.state_dict(keep_vars=True).items() if id(x) in wanted}
    return dict(revert_weight_conversion(network, own))
