"""What a classifier learns from: real rows of the seen classes, and synthetic rows that are drawn when it asks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.task import Task

CHUNK = 1024  # rows at a time, which keeps activations in the processor's cache


@dataclass
class TrainingSet:
    """Classifiers that differ in their own settings share it."""

    task: Task
    hardware: Hardware
    real: Tensors  # each view as [rows, width]
    a: Tensor  # of all classes
    synthesize: Callable[[Tensor], Tensors]  # a row of each view, for each of these class numbers
    n_syn: int
    stored_moments: Tensor | None = None  # of the seen classes, where `real` only stands in for their rows
    adjusted: dict[object, Tensor] = field(default_factory=dict)  # ZLA's prototypes, by what they depend on

    def stream(self, *name: str) -> AbstractContextManager[None]:
        return self.hardware.stream(self.task.stream, *name)

    @cached_property
    def real_means(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Of all rows, and of each class's."""
        return {view: (x.mean(0), class_means(x, self.task.labels)) for view, x in self.real.items()}

    @cached_property
    def synthetic_means(self) -> Tensors:
        """Of every class. A mean upsets no balance between classes, so N_syn is not scaled."""
        sums = {view: x.new_zeros(len(self.a), x.shape[1]) for view, x in self.real.items()}
        for classes, views in self._draw(0, self.n_syn):
            for view, rows in views.items():
                sums[view].index_add_(0, classes, rows)
        return {view: total / self.n_syn for view, total in sums.items()}

    @property
    def scaled_n_syn(self) -> int:
        return max(1, round(self.n_syn * self.task.ratio))

    @cached_property
    def training_rows(self) -> tuple[Tensors, Tensor]:
        """The real rows and the unseen classes' synthetic ones, with their labels."""
        rows, labels = self.unseen_rows(self.scaled_n_syn)
        return {view: torch.cat([x, rows[view]]) for view, x in self.real.items()}, torch.cat(
            [self.task.labels, labels]
        )

    def unseen_rows(self, count: int) -> tuple[Tensors, Tensor]:
        """So many for each unseen class, with their labels."""
        chunks = list(self._draw(self.task.seen, count))
        rows = {view: torch.cat([views[view] for _, views in chunks]) for view in self.real}
        return rows, torch.cat([labels for labels, _ in chunks])

    def _draw(self, first: int, count: int) -> Iterator[tuple[Tensor, Tensors]]:
        classes = torch.arange(first, len(self.a), device=self.a.device).repeat_interleave(count)
        with self.stream("synthesis"), torch.no_grad():
            for chunk in classes.split(CHUNK):
                yield chunk, self.synthesize(chunk)
