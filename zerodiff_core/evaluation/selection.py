"""Model selection: one maximum of validation H, averaged over folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zerodiff_core.evaluation.metrics import PENALTIES, Array
from zerodiff_core.predictor import USUAL_TRUST

USUAL_PENALTY = 0.2  # where there are too few classes to choose one


@dataclass(frozen=True)
class Choice:
    checkpoint: int  # counted from 1
    cheap: dict[str, Any]
    penalty: float
    val_h: float
    curve: list[float]  # the best mean H at each checkpoint
    temperatures: dict[str, float] = field(default_factory=dict)  # see calibration.py
    by_fold: list[float] = field(default_factory=list)  # H of each, with what the other folds choose
    t1_by_fold: list[float] = field(default_factory=list)
    trust: dict[str, float] = field(default_factory=USUAL_TRUST.copy)  # see adapted.py


def choose(folds: Sequence[Array], options: Sequence[dict[str, Any]]) -> Choice:
    """Each fold is H by [checkpoint, option, penalty]. Ties go to the shortest training and the middle penalty."""
    checkpoints = min(len(fold) for fold in folds)
    grids = np.array([fold[:checkpoints] for fold in folds])
    mean = grids.mean(0)
    checkpoint, option, at = _best(mean)
    others = [np.delete(grids, i, axis=0).mean(0) if len(grids) > 1 else mean for i in range(len(grids))]
    by_fold = [float(grid[_best(rest)]) for grid, rest in zip(grids, others, strict=True)]
    curve = mean.max(axis=(1, 2)).tolist()
    return Choice(checkpoint + 1, options[option], float(PENALTIES[at]), float(mean.max()), curve, by_fold=by_fold)


def _best(h: Array) -> tuple[int, int, int]:
    checkpoint, option, _ = np.unravel_index(h.argmax(), h.shape)
    tied = np.flatnonzero(h[checkpoint, option] == h.max())
    return int(checkpoint), int(option), int(tied[len(tied) // 2])
