"""Where a sweep's runs take place, and how many fit at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.files import write_whole
from zerodiff_core.runtime.hardware import Hardware, cores
from zerodiff_sweep.launch.local_ray import local_ray
from zerodiff_sweep.study.options import Options


class Node(NamedTuple):
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Capacity:
    workers: int
    sharers: int  # runs on one GPU; 0 if runs take none
    threads: int

    @classmethod
    def of(cls, nodes: Sequence[Node], options: Options) -> Capacity:
        """`nodes` are all that there can be."""
        on_gpus = options.device == "cuda" or (options.device == "auto" and any(node.gpus for node in nodes))
        usable = [node for node in nodes if node.cpus >= options.threads and (node.gpus or not on_gpus)]
        if not usable:
            kinds = "; ".join(f"{node.cpus} CPUs and {node.gpus} GPUs" for node in set(nodes)) or "no worker"
            needs = f"{options.threads} CPUs and a GPU" if on_gpus else f"{options.threads} CPUs"
            raise InputError(f"a run needs {needs}, but the nodes have {kinds}")
        slots = [node.cpus // options.threads for node in usable]
        if on_gpus:
            slots = [min(count, node.gpus * options.runs_per_gpu) for count, node in zip(slots, usable, strict=True)]
        workers = min(options.workers or sum(slots), sum(slots))
        if not on_gpus:
            return cls(workers, 0, options.threads)
        sharers = max(math.ceil(count / node.gpus) for count, node in zip(slots, usable, strict=True))
        return cls(workers, min(sharers, workers), options.threads)

    def resources(self, sharers: int) -> dict[str, float]:
        """Of one run. Ray counts in ten-thousandths, so a share is rounded down."""
        return {"CPU": self.threads, "GPU": 10_000 // sharers / 10_000 if sharers else 0}


@dataclass(frozen=True)
class Link:
    """How a worker writes a file in the sweep's folder, and locks a stage against other machines."""

    write: Callable[[Path, bytes], None] = write_whole
    claim: Callable[[str], AbstractContextManager[object]] = nullcontext
    home: str | None = None  # to restore, where Ray was started with another


class Site:
    """This machine. `cluster.Cluster` is the other kind."""

    def __init__(self, options: Options) -> None:
        self.hardware = Hardware.choose(options.device, options.precision, options.threads)
        cpus = options.workers * options.threads or max(cores(), options.threads)
        self.gpus = torch.cuda.device_count() if self.hardware.device == "cuda" else 0
        self.capacity = Capacity.of([Node(cpus, self.gpus)], options)

    def call[T](self, function: Callable[[], T]) -> T:
        """Run it where a trial would run."""
        return function()

    def watch(self) -> None:
        """Called often while a sweep runs. It raises if the sweep could wait for ever."""

    @contextmanager
    def ray(self, data_bytes: int) -> Iterator[Link]:
        with local_ray(self.capacity.workers * self.capacity.threads, self.gpus, data_bytes):
            yield Link(home=str(Path.home()))
