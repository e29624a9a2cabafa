"""What all encoders have in common, whether they read images or texts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from zerodiff_core.encoders import hub, networks
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors

Description = dict[str, Any]  # JSON: the network's `config`, its `precision`, and how a sample is read


class Encoder(ABC):
    """Its description and its weights rebuild it, with no hub."""

    batch: int  # samples that are worth encoding together
    side = 0  # in pixels, down to which a large JPEG may be decoded. 0 asks for the whole

    def __init__(self, description: Description, weights: Tensors, hardware: Hardware) -> None:
        self.description, self.device = description, hardware.device
        self.dtype = hardware.dtype if description.get("precision") == hardware.precision else torch.float32
        self.network = networks.build(description["config"], weights, self.dtype).to(self.device)

    @abstractmethod
    def prepare(self, sample: Any) -> Any:
        """The work on one sample that comes before the network. Several threads may do it at once."""

    @abstractmethod
    def __call__(self, prepared: Sequence[Any]) -> Tensor:
        """[samples, width] in float32. A sample's row does not depend on the other samples."""

    def encode(self, samples: Sequence[Any]) -> Tensor:
        return self([self.prepare(sample) for sample in samples])


@dataclass(frozen=True)
class Pretrained:
    """An encoder that is not loaded yet. What it gave may be in a cache, and then it never is."""

    name: str
    kind: type[Encoder]
    description: Description
    read_weights: Callable[[], Tensors]

    @property
    def hash(self) -> str:
        return digest(self.description, hub.fingerprint(self.name))

    def changed(self, **description: Any) -> Pretrained:
        return replace(self, description=self.description | description)

    def weights(self) -> Tensors:
        """In its precision, so that a stored model holds no digits that were never used."""
        dtype = getattr(torch, self.description["precision"])
        return {key: x.to(dtype) if x.is_floating_point() else x for key, x in self.read_weights().items()}

    def load(self, hardware: Hardware) -> Encoder:
        with hub.loading(self.name):
            return self.kind(self.description, self.read_weights(), hardware)
