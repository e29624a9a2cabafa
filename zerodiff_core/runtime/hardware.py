"""Where a fit runs, and in which precision."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.card import card_fault
from zerodiff_core.runtime.keys import derive_seed


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    threads: int
    encoder_threads: int = 0  # if more. The other stages are too small to gain from them

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", threads: int = 1, spare: int = 0) -> Hardware:
        """`spare` threads serve the encoders alone."""
        if device != "cpu":
            fault = card_fault()
            usable = not fault and torch.cuda.is_available()
            if device == "cuda" and not usable:
                raise InputError(f"device is cuda, but {fault or 'this PyTorch finds no GPU'}")
            if fault:
                print(f"Computing on the CPU, since {fault}.", file=sys.stderr)
            device = "cuda" if usable else "cpu"
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(device) else "float32"
        return cls(device, precision, threads, spare)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the operands of matrix products. Weights, moments and losses stay in float32."""
        dtype: torch.dtype = getattr(torch, self.precision)
        return dtype

    def describe(self) -> str:
        """On the machine that computes."""
        on_card = self.device == "cuda"
        name = torch.cuda.get_device_name() if on_card else torch.cpu.get_capabilities().get("cpu_name") or "a CPU"
        return f"torch {torch.__version__} on {name}, in {self.precision}, with {self.threads} thread(s) a run"

    def claim(self) -> None:
        """Set up the calling thread. More threads than cores, and denormal numbers, each slow a step severalfold."""
        torch.set_num_threads(self.threads)
        torch.set_flush_denormal(True)

    @contextmanager
    def encoding(self) -> Iterator[None]:
        torch.set_num_threads(max(self.threads, self.encoder_threads))
        try:
            yield
        finally:
            torch.set_num_threads(self.threads)

    @contextmanager
    def sharing_card(self, sharers: int) -> Iterator[None]:
        """Keep to one share of a GPU's memory, so that the run that needs more fails, and not its neighbours."""
        if self.device == "cuda":
            torch.cuda.set_per_process_memory_fraction(1 / max(sharers, 1))
        try:
            yield
        finally:
            torch.cuda.empty_cache()

    @contextmanager
    def stream(self, *name: object) -> Iterator[None]:
        """Draw from the random stream called `name`, whatever was drawn before."""
        on_card = self.device == "cuda"
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_card else []):
            torch.default_generator.manual_seed(derive_seed(*name))
            if on_card:
                torch.cuda.manual_seed(derive_seed(*name))
            yield


def cores() -> int:
    import joblib  # slow to import, and a stored model needs none

    return joblib.cpu_count(only_physical_cores=True)


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
