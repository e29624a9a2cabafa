"""Texts as vectors: a sentence model or a joint model's text tower, run as its files describe."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from zerodiff_core.encoders import hub, networks
from zerodiff_core.encoders.encoder import Description, Encoder, Pretrained
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, nest, part

TOKENS = 2048  # in a pass of the network, padding included
LONGEST = 512  # tokens in a window
TEMPERATURE = 0.05  # that sentence models are trained with. It is the unit of all scores
POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "max_tokens": "max"}
# How descriptions were read before a model's own settings were. Stored models hold vectors that were made so.
PLAIN = {"pooling": "mean", "dense": [], "prompts": {}, "lower": False, "windows": False}
Windows = list[list[int]]  # a text's tokens, in pieces that the network can take


class TextEncoder(Encoder):
    """Its rows have unit length. A long text is read window by window, and gets their mean."""

    batch = 512

    def __init__(self, description: Description, weights: Tensors, hardware: Hardware) -> None:
        super().__init__(description, part(weights, "network"), hardware)
        self.dense = {key: x.to(self.device, torch.float32) for key, x in part(weights, "dense").items()}
        self.tokenizer = hub.optional("tokenizers").Tokenizer.from_buffer(weights["tokenizer"].numpy().tobytes())
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(description["length"])
        self.pad = self.tokenizer.token_to_id(description["pad"]) or 0

    def prepare(self, sample: str, role: str = "sample") -> Windows:
        """`role` picks the model's prompt: that for a "sample", or that for a "class"."""
        text = self.description["prompts"].get(role, "") + " ".join(sample.split())
        first = self.tokenizer.encode(text.lower() if self.description["lower"] else text)
        return [window.ids for window in (first, *(first.overflowing if self.description["windows"] else ()))]

    @torch.no_grad()
    def __call__(self, prepared: Sequence[Windows]) -> Tensor:
        windows = [(row, ids) for row, text in enumerate(prepared) for ids in text]
        total = None
        for batch in self._batches(windows):
            rows, ids = zip(*batch, strict=True)
            vectors = normalize(self._pooled(ids)) * torch.tensor([[len(each)] for each in ids], device=self.device)
            total = vectors.new_zeros(len(prepared), vectors.shape[1]) if total is None else total
            total.index_add_(0, torch.tensor(rows, device=self.device), vectors)
        assert total is not None
        return normalize(total)

    def _batches(self, windows: list[tuple[int, list[int]]]) -> Iterator[list[tuple[int, list[int]]]]:
        """Windows of like length go together, so that little is padding."""
        waiting = sorted(windows, key=lambda window: len(window[1]))
        while waiting:
            count = max(1, TOKENS // self._padded_length(waiting[-1][1]))
            yield waiting[-count:]
            del waiting[-count:]

    def _padded_length(self, longest: list[int]) -> int:
        return self.description["length"] if self.description["pooling"] == "siglip" else max(1, len(longest))

    def _pooled(self, windows: Sequence[list[int]]) -> Tensor:
        pooling, length = self.description["pooling"], self._padded_length(max(windows, key=len))
        ids = torch.tensor([each + [self.pad] * (length - len(each)) for each in windows], device=self.device)
        if pooling == "siglip":  # it was trained on full windows, with no mask
            return self.network(ids).pooler_output.float()
        mask = torch.tensor([[True] * len(each) + [False] * (length - len(each)) for each in windows]).to(self.device)
        output = self.network(ids, attention_mask=mask.long())
        if pooling == "clip":
            return output.text_embeds.float()
        tokens, mask = output.last_hidden_state.float(), mask[..., None]
        if pooling == "mean":
            x = (tokens * mask).sum(1) / mask.sum(1).clamp_min(1)
        else:
            x = tokens[:, 0] if pooling == "cls" else tokens.masked_fill(~mask, -torch.inf).amax(1)
        for index, activation in enumerate(self.description["dense"]):
            x = linear(x, self.dense[f"{index}.linear.weight"], self.dense.get(f"{index}.linear.bias"))
            x = x.tanh() if activation == "Tanh" else x
        return x


def fetch_sentence_model(name: str, own_settings: bool = True) -> Pretrained:
    """It always runs in float32: it is quick, and its rows then depend on no other text's length."""
    config = networks.read_config(name, networks.TEXT_TYPES, "text")
    tokens = hub.read_json(name, "tokenizer_config.json")
    positions = config.get("max_position_embeddings", LONGEST) - 2 * ("roberta" in config["model_type"])
    length = min(tokens.get("model_max_length") or LONGEST, LONGEST, positions)
    description = PLAIN | {"config": config, "precision": "float32", "length": length, "pad": _pad_token(tokens)}
    dense: list[str] = []
    if own_settings:
        with hub.loading(name):
            own, dense = _own_settings(name)
        description |= own | {"length": min(own["length"] or length, positions)}
    return Pretrained(name, TextEncoder, description, partial(_read_weights, name, dense))


def fetch_class_encoder(name: str, own_settings: bool = True) -> Pretrained:
    """What puts classes beside the samples that this model encodes: its text tower, or the sentence model itself."""
    if hub.read_json(name, "config.json").get("model_type") not in networks.JOINT_TYPES:
        return fetch_sentence_model(name, own_settings)
    config = networks.read_config(name, networks.JOINT_TYPES, "text")
    kind, tokens = config["model_type"].partition("_")[0], hub.read_json(name, "tokenizer_config.json")
    length = config.get("max_position_embeddings", 64 if kind == "siglip" else 77)
    own = {"pooling": kind, "length": length, "pad": _pad_token(tokens), "lower": True, "windows": True}
    description = PLAIN | own | {"config": config, "precision": "float32"}
    return Pretrained(name, TextEncoder, description, partial(_read_weights, name, []))


def embed_classes(texts: Sequence[Sequence[str]], model: Pretrained) -> Tensor:
    """For each class, the direction of the mean of its texts."""
    encoder = model.load(Hardware("cpu", "float32", torch.get_num_threads()))
    assert isinstance(encoder, TextEncoder)
    vectors = encoder([encoder.prepare(text, "class") for own in texts for text in own])
    return normalize(torch.stack([own.mean(0) for own in vectors.split([len(own) for own in texts])]))


def class_vectors(texts: Sequence[Sequence[str]], model: Pretrained) -> Tensor:
    """Scaled by the model's own temperature, so that one weight of their scores suits all models."""
    logit_scale = hub.read_weights(model.name).get("logit_scale")
    return embed_classes(texts, model) * (1 if logit_scale is None else TEMPERATURE * logit_scale.float().exp())


def _own_settings(name: str) -> tuple[Description, list[str]]:
    """From the files that sentence-transformers writes. Also gives the folders of any dense layers."""
    pooling, dense = "mean", {}
    for module in hub.read_json(name, "modules.json"):
        kind, config = module["type"].rpartition(".")[2], hub.read_json(name, f"./{module['path']}/config.json")
        if kind == "Pooling":
            pooling = _pooling(name, config)
        elif kind == "Dense":
            dense[module["path"]] = config["activation_function"].rpartition(".")[2]
            if dense[module["path"]] not in ("Tanh", "Identity") or not hub.read_weights(name, module["path"]):
                raise ValueError("a dense layer needs a model.safetensors, and Tanh or no activation")
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"zerodiff does not run its {kind} module")
    reading = hub.read_json(name, "sentence_bert_config.json")
    return {
        "pooling": pooling,
        "dense": list(dense.values()),
        "prompts": _prompts(hub.read_json(name, "config_sentence_transformers.json")),
        "length": reading.get("max_seq_length"),
        "lower": bool(reading.get("do_lower_case")),
        "windows": True,
    }, list(dense)


def _pooling(name: str, config: dict[str, Any]) -> str:
    modes = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or " and ".join(POOLINGS.get(mode, mode) for mode in modes)
    if mode not in POOLINGS.values() or not config.get("include_prompt", True):
        raise InputError(f"the model {name} must pool all its tokens by cls, mean or max, and pools by {mode}")
    return str(mode)


def _prompts(config: dict[str, Any]) -> dict[str, str]:
    """A sample looks for its class as a query looks for a document."""
    prompts = config.get("prompts") or {}
    default = prompts.get(config.get("default_prompt_name"), "")
    return {
        "sample": default or prompts.get("query", ""),
        "class": default or prompts.get("document") or prompts.get("passage", ""),
    }


def _pad_token(config: dict[str, Any]) -> str:
    token = config.get("pad_token") or ""
    return str(token["content"] if isinstance(token, dict) else token)


def _read_weights(name: str, dense: list[str]) -> Tensors:
    """With the tokenizer's JSON as one more tensor, so that a stored model has it."""
    folder = hub.folder(name)
    with hub.loading(name):
        if hub.read_json(name, "config.json")["model_type"] == "siglip":  # its own class would need sentencepiece
            tokenizer = (folder / "tokenizer.json").read_bytes()
        else:
            loaded = hub.library().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            tokenizer = loaded.backend_tokenizer.to_str().encode()
    layers = nest(**{str(index): hub.read_weights(name, path) for index, path in enumerate(dense)})
    weights = nest(network=networks.read_weights(name, "text"), dense=layers)
    return weights | {"tokenizer": torch.frombuffer(bytearray(tokenizer), dtype=torch.uint8)}
