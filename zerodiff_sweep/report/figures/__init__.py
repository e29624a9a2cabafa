"""Figures, drawn with Matplotlib. Importing this is slow."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's, which colour-blind readers can tell apart, and then four more.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7f7f7f", "#6a3d9a", "#8c564b"]
MARKERS = "osD^vPX"
WIDTH = 10.5  # inches
MOST_ROWS = 8  # of panels in a figure
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "pdf.fonttype": 42,  # publishers refuse type 3
}


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Figure


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def canvas(rows: int, columns: int, height: float) -> Figure:
    return Figure(figsize=(min(WIDTH, 4.2 * columns), height * rows + 0.4), layout="constrained")


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = canvas(rows, columns, height)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def pages[T](rows: Sequence[T]) -> Iterator[tuple[str, Sequence[T]]]:
    """A figure's worth at a time, with what to add to its name."""
    for start in range(0, len(rows), MOST_ROWS):
        yield f"-{start // MOST_ROWS + 1}" if start else "", rows[start : start + MOST_ROWS]


def saved(figure: Figure, kind: str) -> bytes:
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(image := io.BytesIO(), format=kind, dpi=120, metadata=undated.get(kind))
    figure.set_layout_engine("none")  # the next format keeps this layout, which takes most of the time
    return image.getvalue()


def short(name: str, length: int = 48) -> str:
    """A legend leaves out a label that starts with an underscore."""
    if len(name) > length:
        name = f"{name[: length - 1]}…"
    return f" {name}" if name.startswith("_") else name
