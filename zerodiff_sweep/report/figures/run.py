"""The seen-unseen curve of one confirmation."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from zerodiff_sweep.report.figures import drawing, saved


def seen_unseen(axes: Any, curve: Sequence[Sequence[float]], scores: Mapping[str, float]) -> None:
    axes.plot(*curve, label=f"Any penalty: AUSUC {scores['ausuc']:.1f}")
    axes.plot(scores["u"], scores["s"], "o", ms=6, label=f"The chosen one: H {scores['h']:.1f}")
    axes.set(xlabel="Unseen accuracy U (%)", ylabel="Seen accuracy S (%)", xlim=(0, 101), ylim=(0, 101))
    axes.legend(loc="best", frameon=True, framealpha=0.9, edgecolor="none", fontsize=8)


def seen_unseen_png(curve: Sequence[Sequence[float]], scores: Mapping[str, float]) -> bytes:
    with drawing():
        figure = Figure(figsize=(4.5, 4))
        figure.subplots_adjust(0.14, 0.12, 0.97, 0.97)
        seen_unseen(figure.subplots(), curve, scores)
        return saved(figure, "png")
