"""Every fitted thing is a flat dict of tensors, so that safetensors can store it."""

import os
import re
import zlib
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from zerodiff_core.runtime.files import drafting

Tensors = dict[str, Tensor]


def nest(**parts: Tensors) -> Tensors:
    return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}


def part(tensors: Tensors, name: str) -> Tensors:
    """The inverse of `nest`. Empty if there is no such part."""
    return {key.removeprefix(f"{name}."): tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}


def as_bytes(tensors: Tensors) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})


def save(tensors: Tensors, path: Path) -> None:
    """With no second copy in memory."""
    with drafting(path) as draft:
        try:
            safetensors.torch.save_file({name: tensor.contiguous().cpu() for name, tensor in tensors.items()}, draft)
        except safetensors.SafetensorError as error:  # callers tell a full disk by its number
            if number := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from None
            raise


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
    return {name: stored.pop(name).clone() for name in sorted(stored)}
