"""Every fitted thing is a flat dict of tensors, so that safetensors can store it."""

import zlib
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def nest(**parts: Tensors) -> Tensors:
    return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}


def part(tensors: Tensors, name: str) -> Tensors:
    """The inverse of `nest`. Empty if there is no such part."""
    return {key.removeprefix(f"{name}."): tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}


def as_bytes(tensors: Tensors) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})


def checksum(tensors: Tensors) -> int:
    """safetensors notices a file that is cut short, but not a changed value."""
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), total)
        total = zlib.crc32(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data, total)
    return total


def load(path: Path) -> Tensors:
    # The copy restores torch's alignment, on which the last bits of a product depend.
    stored = safetensors.torch.load(path.read_bytes())
    return {name: stored[name].clone() for name in sorted(stored)}
