"""Why this PyTorch cannot use this machine's GPU, and what to do about it."""

import subprocess
from functools import cache
from typing import NamedTuple

import torch

OLDEST_DRIVERS = {11: 450, 12: 525, 13: 580}  # by CUDA's major version, on Linux
OTHER_BUILD = "install a build of torch for an earlier CUDA, by the steps at pytorch.org/get-started"


class Card(NamedTuple):
    name: str
    driver: str
    capability: str  # such as 8.9


@cache
def cards() -> list[Card]:
    """As the driver sees them, whatever PyTorch does."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except OSError, subprocess.SubprocessError:
        return []
    return [Card(*line.rsplit(", ", 2)) for line in listed.splitlines() if line.count(", ") >= 2]


def card_fault() -> str:
    """Empty if all is well, or if there is no card."""
    return next(filter(None, (fault_of(card, torch.version.cuda, built_for()) for card in cards())), "")


def built_for() -> list[str]:
    """`torch.cuda.get_arch_list` gives nothing where the driver is too old."""
    return (getattr(torch._C, "_cuda_getArchFlags", str)() or "").split()


def fault_of(card: Card, cuda: str | None, architectures: list[str]) -> str:
    """`cuda` and `architectures`, such as sm_75, are what PyTorch was built for."""
    if not cuda:
        return f"there is an {card.name}, but this PyTorch is built for CPUs alone: install its CUDA build"
    oldest = min((int("".join(filter(str.isdigit, name))) for name in architectures), default=0) / 10
    if card.capability[0].isdigit() and float(card.capability) < oldest:
        return (
            f"the {card.name} has compute capability {card.capability}, and this PyTorch needs {oldest}: "
            f"use a newer card, or {OTHER_BUILD}"
        )
    needed = OLDEST_DRIVERS.get(int(cuda.split(".")[0]), 0)
    if int(card.driver.split(".")[0]) < needed and not torch.cuda.is_available():  # a compatibility package can help
        return (
            f"the driver of the {card.name} is {card.driver}, and this PyTorch is built for CUDA {cuda}, "
            f"which needs {needed}: upgrade the driver, or {OTHER_BUILD}"
        )
    return ""
