"""What a model has learnt since its training: a weighted sum of rows for each class, and which rows those were."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.keys import derive_seed
from zerodiff_core.runtime.tensors import part

BLUR, NEAR = 0.7, 0.5  # in within-class deviations


@dataclass(frozen=True)
class Evidence:
    """Weights are in units of what a class's description is worth."""

    sums: Tensor  # [classes, width]
    weights: Tensor
    # For each row that counts, in the order of their hashes: the class that it went to, and what it weighs there.
    hashes: Tensor
    classes: Tensor
    row_weights: Tensor
    labelled: Tensor

    @classmethod
    def of(cls, model: Predictor) -> Evidence:
        """Classes that were added since have none."""
        none, count = torch.zeros(0, dtype=torch.long), len(model.class_names)
        stored = part(model.state, "evidence")
        if not stored:
            return cls(torch.zeros(count, 1), torch.zeros(count), none, none, none.float(), none.bool())
        more = count - len(stored["weights"])
        return cls(
            **stored | {"sums": pad(stored["sums"], (0, 0, 0, more)), "weights": pad(stored["weights"], (0, more))}
        )

    def is_new(self, hashes: Tensor, labels: Tensor) -> Tensor:
        """A row that the model has met is new again if it now has a label, or another one."""
        met, at = self._find(hashes)
        new = ~met
        new[met] = (labels[met] >= 0) & ~(self.labelled[at] & (self.classes[at] == labels[met]))
        return new

    def with_examples(self, x: Tensor, labels: Tensor, hashes: Tensor, weight: float, length: float) -> Evidence:
        """`length` is that of a class's mean row. What these rows counted for before is taken back."""
        met, at = self._find(hashes)
        count = len(self.weights)
        earlier = one_hot(self.classes[at], count) * self.row_weights[at, None]
        kept = torch.ones(len(self.hashes), dtype=torch.bool).index_fill_(0, at, False)
        rest = (each[kept] for each in (self.hashes, self.classes, self.row_weights, self.labelled))
        cleared = Evidence(self.sums - earlier.T @ x[met], (self.weights - earlier.sum(0)).clamp_min(0), *rest)
        members = one_hot(labels, count).float()
        x = _blurred(x, members, deviation=max(1 - length**2, 0.01) ** 0.5)
        return cleared._with(x, weight * members, hashes, labelled=True)

    def with_pool(self, x: Tensor, weights: Tensor, hashes: Tensor) -> Evidence:
        return self._with(x, weights, hashes, labelled=False)

    def _with(self, x: Tensor, weights: Tensor, hashes: Tensor, labelled: bool) -> Evidence:
        row_weights, classes = weights.max(1)
        new = hashes, classes, row_weights, torch.full((len(x),), labelled)
        old = self.hashes, self.classes, self.row_weights, self.labelled
        rows = [torch.cat(pair) for pair in zip(old, new, strict=True)]
        order = rows[0].argsort()
        return Evidence(self.sums + weights.T @ x, self.weights + weights.sum(0), *(each[order] for each in rows))

    def _find(self, hashes: Tensor) -> tuple[Tensor, Tensor]:
        """Which of these it has met, and where those stand."""
        met = torch.isin(hashes, self.hashes)
        return met, torch.searchsorted(self.hashes, hashes[met])


def _blurred(x: Tensor, members: Tensor, deviation: float) -> Tensor:
    """A class's sum would show its row if it has only one, or only near copies. Those move, by a step that takes
    the rows themselves to know."""
    counts = members.sum(0).clamp_min(1)
    distances = (x - members @ (members.T @ x / counts[:, None])).norm(dim=1)
    exposed = distances @ members / counts < NEAR * deviation
    secret = torch.Generator().manual_seed(derive_seed(x.numpy()))
    steps = normalize(torch.randn(len(counts), x.shape[1], generator=secret)) * BLUR * deviation
    return x + members @ (steps * exposed[:, None])
