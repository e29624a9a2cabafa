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
    by_fold: list[float] = field(default_factory=list)  # H with this choice
    trust: dict[str, float] = field(default_factory=USUAL_TRUST.copy)  # see adapted.py


def choose(folds: Sequence[Array], options: Sequence[dict[str, Any]]) -> Choice:
    """Each fold is H by [checkpoint, option, penalty]. Ties go to the shortest training and the middle penalty."""
    checkpoints = min(len(fold) for fold in folds)
    mean = np.mean([fold[:checkpoints] for fold in folds], axis=0)
    checkpoint, option, _ = np.unravel_index(mean.argmax(), mean.shape)
    tied = np.flatnonzero(mean[checkpoint, option] == mean.max())
    at = tied[len(tied) // 2]
    by_fold, curve = [float(fold[checkpoint, option, at]) for fold in folds], mean.max(axis=(1, 2)).tolist()
    return Choice(int(checkpoint) + 1, options[option], float(PENALTIES[at]), float(mean.max()), curve, by_fold=by_fold)
