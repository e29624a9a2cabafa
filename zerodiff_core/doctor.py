"""Checks this machine's GPU with nothing but PyTorch and this package: `python -m zerodiff_core.doctor`."""

import itertools
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.methods.plain_twin import make_plain
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.step_timing import bench_trainer, median_step_seconds
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.card import card_fault, cards
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.stages.model import Problem
from zerodiff_core.stages.model_trainer import ModelTrainer
from zerodiff_core.stages.training import STRETCH, Training, stepper

PAPER_SIZES = 2048, 85, 4096, 64  # features, semantics, hidden units and batch
REPORT = "Use --device cpu, and report this with the lines above"


class Finding(NamedTuple):
    subject: str
    found: str
    ok: bool = True  # if not, `found` says what to do

    def __str__(self) -> str:
        return f"{'ok  ' if self.ok else 'FAIL'}  {self.subject}: {self.found}"


def checked(subject: str, check: Callable[[], str], advice: str = "") -> Finding:
    """A check gives what it found, or raises."""
    try:
        return Finding(subject, check())
    except Exception as error:  # the other checks are still worth running
        cause = " ".join(str(error).split())[:500] or type(error).__name__
        return Finding(subject, f"{cause.rstrip('.')}. {advice}" if advice else cause, ok=False)


def card_finding() -> Finding:
    if fault := card_fault():
        return Finding("GPU", fault, ok=False)
    found = "; ".join(dict.fromkeys(f"{card.name} with driver {card.driver}" for card in cards()))
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "CPUs"
    return Finding("GPU", f"{found or 'none'}. torch {torch.__version__} is built for {build}")


def step_findings(hardware: Hardware, sizes: tuple[int, int, int, int] = PAPER_SIZES) -> Iterator[Finding]:
    exact = Hardware(hardware.device, "float32", 1)
    for method in (name for name in METHODS if find_method(name).model.graphed):
        yield checked(method, partial(_graph_equals_eager, method, exact), REPORT)
    yield checked("resuming", partial(_resumes, exact), REPORT)
    yield checked("a step at the paper's size", partial(_speed, hardware, sizes), REPORT)


def _trainer(method: str, hardware: Hardware) -> ModelTrainer:
    """Of the method's last network, on made-up rows."""
    kind, settings = find_method(method).model, Recipe.of(method, "fast", "", {}, {}).build({})
    with hardware.stream("doctor"):
        x, r, a = (torch.randn(size, device=hardware.device) for size in ((96, 24), (96, 8), (15, 10)))
        problem = Problem(x, torch.arange(96, device=hardware.device) % 12, a[:12], a[12:], False, r)
        return ModelTrainer(kind(problem, getattr(settings, kind.stage)), hardware)


def _graph_equals_eager(method: str, hardware: Hardware) -> str:
    eager, graphed = _trainer(method, hardware), _trainer(method, hardware)
    for step in (eager.step, stepper(graphed, hardware.device)):
        with hardware.stream("steps"):
            for _ in range(3):
                step()
    torch.testing.assert_close(eager.tensors(), graphed.tensors(), atol=1e-4, rtol=1e-4)
    return "three graphed steps equal three plain ones"


class _Stopped(Exception):
    pass


@contextmanager
def _ordered_sums() -> Iterator[None]:
    """A GPU adds in any order, and fifty steps would blow those last bits up."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def _resumes(hardware: Hardware) -> str:
    def train(key: str, most_steps: int) -> dict[str, torch.Tensor]:
        beats = itertools.count(1)

        def beat() -> None:
            if next(beats) > most_steps:
                raise _Stopped(f"a stopped training did not go on from step {STRETCH}")

        runtime = Runtime(hardware, Cache(Path(folder)), resume_seconds=0, heartbeat=beat)
        return Training("dfg", key, "doctor", partial(_trainer, "zerodiff", hardware), runtime).last(2 * STRETCH)

    with tempfile.TemporaryDirectory() as folder, _ordered_sums():
        with suppress(_Stopped):
            train("halves", STRETCH + 1)
        torch.testing.assert_close(train("halves", STRETCH + 1), train("whole", 3 * STRETCH), atol=1e-3, rtol=1e-3)
    return "a training that is stopped halfway ends as a whole one does"


def _speed(hardware: Hardware, sizes: tuple[int, int, int, int]) -> str:
    ours = median_step_seconds(bench_trainer(*sizes, hardware), 20, hardware)
    exact = Hardware(hardware.device, "float32", hardware.threads)
    trainer = bench_trainer(*sizes, exact)
    trainer.graphed = False
    make_plain(trainer.model)
    plain = median_step_seconds(trainer, 20, exact)
    return f"{ours:.4f} s in {hardware.precision}, and {plain:.4f} s in plain PyTorch: {plain / ours:.1f}x"


def card_steps() -> Iterator[Finding]:
    """None where there is no card to use."""
    if not card_fault() and torch.cuda.is_available():
        yield from step_findings(Hardware.choose("cuda"))


def show(findings: Iterable[Finding]) -> bool:
    """Print each as it comes, and say whether all are well."""
    results = []
    for finding in findings:
        print(finding, flush=True)
        results.append(finding.ok)
    return all(results)


if __name__ == "__main__":
    sys.exit(not show(itertools.chain([card_finding()], card_steps())))
