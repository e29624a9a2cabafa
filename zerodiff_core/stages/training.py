"""The one training loop: seeded, resumable, cached, and stopped by a loss that is not finite."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol

import torch
from torch import Tensor

from zerodiff_core.errors import Diverged
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.resume_state import ResumeState
from zerodiff_core.stages.settings import ModelSettings

# Steps between looks at the losses. Each stretch has its own random stream, so resuming needs no random state.
STRETCH = 25
CURVE_POINTS = 5  # for each checkpoint


class Trainer(Protocol):
    graphed: bool  # its step reads no value on the host, so a CUDA graph can replay it

    def step(self) -> Tensors:
        """One iteration and its losses."""

    def tensors(self) -> list[Tensor]:
        """All that a step changes in place."""

    def snapshot(self) -> Tensors:
        """A copy of what later stages need."""


@dataclass
class Training:
    stage: str
    key: str
    stream: object
    build: Callable[[], Trainer]
    runtime: Runtime

    def __post_init__(self) -> None:
        self.running: tuple[Trainer, Callable[[int], Tensors]] | None = None  # with its step
        self.done = 0
        self.resume = ResumeState(self.key, self.runtime)
        self.losses: Tensors = {}  # of each step since the last checkpoint

    def checkpoints(self, stops: list[int]) -> Iterator[tuple[int, Tensors]]:
        """Snapshots after these numbers of steps.

        Stored ones are read with no lock. From the first that is missing, others wait for this training.
        """
        self.stops = stops
        with ExitStack() as held:
            for stop in self.stops:
                found = None if self.running else self.runtime.stored(self.key, str(stop))
                if found is None:
                    if not self.running:
                        held.close()
                        held.enter_context(self.runtime.exclusively(self.key))
                        held.callback(self._leave)
                    found = self.runtime.fetch(self.key, str(stop), partial(self._train_until, stop))
                curves = {f"{self.stage}/{name}": curve.tolist() for name, curve in part(found, "curve").items()}
                for point, step in enumerate(found["steps"].tolist()):
                    self.runtime.log(step, {name: curve[point] for name, curve in curves.items()})
                yield stop, part(found, "snapshot")
            self.finish()

    def finish(self) -> None:
        """It will never go on, so the state that it would resume from can go. A mere reader leaves it to its owner."""
        if self.running:
            self.resume.drop()

    def _leave(self) -> None:
        """Its CUDA graph goes before the next is made. Two that are alive at once are unsafe: PyTorch issue 193402."""
        self.running = None
        self.resume.wait()

    def last(self, length: int) -> Tensors:
        return dict(self.checkpoints([length]))[length]

    def _train_until(self, stop: int) -> Tensors:
        trainer, step = self.running = self.running or self._start(stop)
        while self.done < stop:
            if self.done in self.stops:
                self.losses = {}
            next_stop = next(each for each in self.stops if each > self.done)
            self._stretch(step, min(STRETCH - self.done % STRETCH, next_stop - self.done))
            self.resume.offer(partial(self._state, trainer))
        pieces = {name: losses.chunk(CURVE_POINTS) for name, losses in self.losses.items()}
        curve = {name: torch.stack([piece.mean() for piece in each]) for name, each in pieces.items()}
        steps = torch.tensor([len(piece) for piece in next(iter(pieces.values()))]).cumsum(0)
        return nest(snapshot=trainer.snapshot(), curve=curve) | {"steps": steps + stop - steps[-1]}

    def _state(self, trainer: Trainer) -> Tensors:
        state = {str(index): tensor for index, tensor in enumerate(trainer.tensors())}
        return nest(state=state, losses=self.losses) | {"done": torch.tensor(self.done)}

    def _start(self, stop: int) -> tuple[Trainer, Callable[[int], Tensors]]:
        hardware = self.runtime.hardware
        with hardware.stream(self.stream, self.stage, "start"):
            trainer = self.build()
            step = stepper(trainer, hardware.device)
        saved = self.resume.load()
        if saved is not None and saved["done"] <= stop:
            self.done = int(saved["done"])
            self.losses = {name: losses.to(hardware.device) for name, losses in part(saved, "losses").items()}
            for index, tensor in enumerate(trainer.tensors()):
                tensor.data.copy_(saved[f"state.{index}"])
        return trainer, lambda _: step()

    def _stretch(self, step: Callable[[int], Tensors], steps: int) -> None:
        with self.runtime.hardware.stream(self.stream, self.stage, self.done):
            results = self.runtime.map(step, range(steps))
        names = list(results[0])
        losses = torch.stack([value for result in results for value in result.values()]).view(steps, -1)
        if not losses.isfinite().all():
            offset, column = (~losses.isfinite()).nonzero()[0].tolist()
            self.finish()
            raise Diverged(self.stage, self.done + offset + 1, f"the loss '{names[column]}'")
        for name, new in zip(names, losses.T, strict=True):
            self.losses[name] = torch.cat([self.losses.get(name, new[:0]), new])
        self.done += steps


def iterations(settings: ModelSettings, rows: int) -> int:
    return settings.length * (math.ceil(rows / settings.batch) if settings.unit == "epochs" else 1)


def spaced(length: int, count: int, doubling: bool) -> list[int]:
    """The steps of `count` checkpoints, the last of them at `length`."""
    return sorted({math.ceil(length / 2**k if doubling else length * (k + 1) / count) for k in range(count)})


def stepper(trainer: Trainer, device: str) -> Callable[[], Tensors]:
    """The trainer's step. On a GPU it is a replayed graph, since launching its kernels takes longer than they run."""
    if device != "cuda" or not trainer.graphed:
        return trainer.step
    before = [tensor.detach().clone() for tensor in trainer.tensors()]
    warm_up = _side_stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            trainer.step()
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        losses = trainer.step()
        values = torch.stack(list(losses.values()))
    for tensor, value in zip(trainer.tensors(), before, strict=True):
        tensor.data.copy_(value)

    def replay() -> Tensors:
        graph.replay()
        return dict(zip(losses, values.clone(), strict=True))

    return replay


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()
