"""One cell at a glance: its search, its training, and its classes."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zerodiff_sweep.report.figures import COLOURS, WIDTH, short
from zerodiff_sweep.report.figures.run import seen_unseen
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.study.search import importances

MOST_POINTS = 300  # of a search, as shapes. More become one bitmap


def cell_figure(progress: CellProgress, first: Run) -> Figure:
    """`first` is its first confirmation, with all its details."""
    figure = Figure(figsize=(WIDTH, 5.8))
    figure.subplots_adjust(0.06, 0.08, 0.99, 0.95, wspace=0.26, hspace=0.42)
    history, importance, checkpoints, losses, classes, curve = figure.subplots(2, 3).flat
    _history(history, progress)
    _importance(importance, progress)
    checkpoints.plot(np.arange(len(first.choice["curve"])) + 1, first.choice["curve"], "o-")
    checkpoints.plot(first.choice["checkpoint"], first.val_h, "o", ms=7)
    checkpoints.set(title="The winner over its training", xlabel="Checkpoint", ylabel="Validation H")
    for axes in (history, checkpoints):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _losses(losses, first)
    for side in ("seen", "unseen"):
        shares = np.sort(np.mean([run.by_class[side] for run in progress.results], axis=0))
        classes.stairs(
            shares, np.linspace(0, 100, len(shares) + 1), baseline=None, lw=1.5, label=f"{len(shares)} {side}"
        )
    classes.set(title="Accuracy by class", xlabel="Classes, weakest first (%)", ylabel="Accuracy (%)", ylim=(-2, 102))
    classes.legend(loc="lower right")
    if "curve" in first.details:
        seen_unseen(curve, first.details["curve"], first.scores)
    else:
        _nothing(curve, "See seen_unseen.png in artifacts/")
    curve.set_title(f"Seen against unseen, seed {first.seed}")
    return figure


def _history(axes: Any, progress: CellProgress) -> None:
    """A pruned trial ran fewer folds, so only its first fold can stand beside the others."""
    trials = sorted((run for run in progress.trials if run.fold_means), key=lambda run: run.trial)
    complete, dense = [run for run in trials if run.state == "complete"], len(trials) > MOST_POINTS
    firsts = [run.trial for run in trials], [run.fold_means[0] for run in trials]
    axes.plot(*firsts, "x", color=COLOURS[7], label="First fold", rasterized=dense)
    numbers, values = [run.trial for run in complete], [run.value for run in complete]
    axes.plot(numbers, values, "o", label="All folds", rasterized=dense)
    axes.step(numbers, np.maximum.accumulate(values), where="post", lw=1, label="Best so far")
    axes.set(title="Search history", xlabel="Trial", ylabel="Objective in validation")
    axes.legend(fontsize=8, frameon=True, framealpha=0.7)


def _importance(axes: Any, progress: CellProgress) -> None:
    axes.set_title("Importance of searched settings")
    shares = importances(progress)
    if not shares:
        return _nothing(axes, "Too few trials or settings to tell")
    axes.barh(range(len(shares)), list(shares.values()), 0.35)
    for place, name in enumerate(shares):
        axes.text(0.01, place - 0.22, short(name), va="bottom", fontsize=8)
    axes.set(yticks=[], xlim=(0, 1), ylim=(len(shares) - 0.5, -0.8), xlabel="Share, by fANOVA on the first fold")


def _losses(axes: Any, run: Run) -> None:
    """Of the last network that was trained. Terms differ in size a thousandfold, so each is drawn to its own scale."""
    curves = defaultdict(list)
    for name, step, value in run.points:
        if name.count("/") == 1:
            curves[name].append((step, value))
    if not curves:
        axes.set_title("Losses")
        return _nothing(axes, "This method trains no network")
    stage = list(curves)[-1].partition("/")[0]
    for name, points in curves.items():
        if name.startswith(f"{stage}/"):
            steps, values = np.array(points).T
            largest = np.abs(values).max() or 1
            axes.plot(steps, values / largest, lw=1.2, label=f"{short(name.partition('/')[2], 16)} ({largest:.2g})")
    axes.set(title=f"Losses of {stage}, seed {run.seed}", xlabel="Step", ylabel="Share of its largest size")
    axes.set_ylim(top=1.15 + 0.14 * (1 - axes.get_ylim()[0]) * -(-len(axes.lines) // 2))
    axes.set_yticks([tick for tick in (-1, -0.5, 0, 0.5, 1) if tick >= axes.get_ylim()[0]])
    axes.legend(fontsize=7, ncols=2, loc="upper center", columnspacing=1, handlelength=1.2, borderaxespad=0)


def _nothing(axes: Any, text: str) -> None:
    axes.axis("off")
    axes.text(0.5, 0.5, text, ha="center", color=COLOURS[7])
