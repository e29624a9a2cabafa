"""Model selection: one maximum of the objective in validation, averaged over folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from zerodiff_core.evaluation.metrics import PENALTIES, Accuracy, Array
from zerodiff_core.predictor import USUAL_TRUST

USUAL_PENALTY = 0.2  # where there are too few classes to choose one
LEAST_GAIN = 0.2  # points, for which a training twice as long is worth it
UNLEARNT_H = 10  # below this, a training may yet take off
Objective = Literal["h", "t1", "ausuc"]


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
    value: float = 0  # of the objective


def graded(result: Accuracy, objective: Objective) -> Array:
    """H at each penalty, and then the objective, unless that is H. No penalty changes T1 or AUSUC."""
    return result.h if objective == "h" else np.append(result.h, getattr(result, objective))


def choose(folds: Sequence[Array], options: Sequence[dict[str, Any]]) -> Choice:
    """Each fold is `graded` by [checkpoint, option]. Ties go to the shortest training and the middle penalty."""
    grids = _aligned(folds, max(map(len, folds)))
    mean = grids.mean(0)
    checkpoint, option, at = _best(mean)
    others = [np.delete(grids, i, axis=0).mean(0) if len(grids) > 1 else mean for i in range(len(grids))]
    by_fold = [float(grid[_best(rest)]) for grid, rest in zip(grids, others, strict=True)]
    curve = mean[..., : len(PENALTIES)].max(axis=(1, 2)).tolist()
    h, value = float(mean[checkpoint, option, at]), float(_values(mean).max())
    return Choice(checkpoint + 1, options[option], float(PENALTIES[at]), h, curve, by_fold=by_fold, value=value)


def has_stalled(fold: Array, earlier: Sequence[Array]) -> bool:
    """Whether a fold under way can stop, going by the mean of all folds.

    It can if its latest checkpoint has gained nothing, or if several earlier folds have found no gain ahead.
    """
    done = len(fold)
    mean = _aligned([*earlier, fold], max(map(len, [*earlier, fold]))).mean(0)
    values = _values(mean).max(1)
    flat = done > 1 and values[done - 1] < values[: done - 1].max() + LEAST_GAIN
    flat_ahead = len(earlier) > 1 and len(values) > done and values[done:].max() < values[:done].max() + LEAST_GAIN
    return bool((flat or flat_ahead) and mean[:done, :, : len(PENALTIES)].max() > UNLEARNT_H)


def _aligned(folds: Sequence[Array], checkpoints: int) -> Array:
    """A fold that stopped sooner stays at its last checkpoint."""
    return np.array([fold[np.minimum(np.arange(checkpoints), len(fold) - 1)] for fold in folds])


def _values(grid: Array) -> Array:
    """The objective, by [checkpoint, option]."""
    return grid[..., -1] if grid.shape[-1] > len(PENALTIES) else grid.max(-1)


def _best(grid: Array) -> tuple[int, int, int]:
    checkpoint, option = np.unravel_index(_values(grid).argmax(), grid.shape[:2])
    h = grid[checkpoint, option, : len(PENALTIES)]
    tied = np.flatnonzero(h == h.max())
    return int(checkpoint), int(option), int(tied[len(tied) // 2])
