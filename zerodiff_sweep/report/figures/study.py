"""A study's main figure: accuracy against a varied number, against the ratio, or else by method."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zerodiff_sweep.report.figures import COLOURS, MARKERS, Picture, pages, panels, short
from zerodiff_sweep.report.intervals import mean_and_margin
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.study.variant import words

MEASURES = {"t1": "T1 (%)", "h": "H (%)", "h_adapted": "H, adapted (%)"}
CAPTION = "T1 is accuracy among the unseen classes only. Means over seeds, with 95% intervals."
RATIO = "Training rows kept (%)"
MOST_LINES = 6  # in a panel, before varied settings get panels of their own
Lines = dict[str, dict[float, CellProgress]]  # by name and x


def study_pictures(cells: Sequence[CellProgress]) -> Iterator[Picture]:
    scored = [progress for progress in cells if progress.results]
    measures = [name for name in MEASURES if all(name in run.scores for each in scored for run in each.results)]
    numbers = dict.fromkeys(name for each in scored for name, value in each.cell.varied.items() if _is_number(value))
    axes = list(numbers)
    if not axes and len({each.cell.ratio for each in scored}) > 1:
        axes = [RATIO]
    if axes:
        rows = [(axis, *panel) for axis in axes for panel in _lines(scored, axis).items()]
        for suffix, some in pages(rows):
            yield Picture(f"accuracy{suffix}", CAPTION, _line_figure(some, measures))
        return
    groups = defaultdict(list)
    for progress in scored:
        groups[" ".join(progress.cell.columns[:2])].append(progress)
    for suffix, listed in pages(list(groups.items())):
        yield Picture(f"accuracy{suffix}", CAPTION, _dot_figure(listed, measures))


def _is_number(value: Any) -> bool:
    return not isinstance(value, str | bool)


def _lines(cells: Sequence[CellProgress], axis: str) -> dict[str, Lines]:
    def others(progress: CellProgress) -> list[str]:
        return words({name: value for name, value in progress.cell.varied.items() if name != axis})

    cells = [each for each in cells if axis == RATIO or axis in each.cell.varied]
    crowded = len({(each.cell.family, *others(each)) for each in cells}) > MOST_LINES
    found: dict[str, Lines] = defaultdict(lambda: defaultdict(dict))
    for progress in cells:
        cell = progress.cell
        title = [cell.columns[0]] if axis == RATIO else cell.columns[:2]
        name = [] if cell.family == axis else [cell.family or cell.method]
        if crowded:
            title += others(progress)
        else:
            name += others(progress)
        x = cell.varied.get(axis, 100 * cell.ratio)
        found[", ".join(title)][", ".join(name) or cell.recipe.method][x] = progress
    return found


def _line_figure(rows: Sequence[tuple[str, str, Lines]], measures: Sequence[str]) -> Any:
    figure, grid = panels(len(rows), len(measures), 2.7)
    names = list(dict.fromkeys(name for _, _, lines in rows for name in lines))
    handles = {}
    for (axis, title, lines), row in zip(rows, grid, strict=True):
        xs = sorted({x for line in lines.values() for x in line})  # evenly spaced, which suits ratios and powers of ten
        for measure, axes in zip(measures, row, strict=True):
            for place, (name, line) in enumerate(lines.items()):
                at, style = sorted(line), names.index(name)
                nudge = 0.008 * (len(xs) - 1) * (place - (len(lines) - 1) / 2)  # so that intervals stand apart
                means, margins = _estimates([line[x] for x in at], measure)
                colour, marker = COLOURS[style % len(COLOURS)], MARKERS[style % len(MARKERS)]
                places = np.searchsorted(xs, at) + nudge
                handles[name] = axes.errorbar(
                    places, means, margins, marker=marker, color=colour, lw=1.3, elinewidth=0.7
                )
            axes.set_xticks(range(len(xs)), [f"{x:g}" for x in xs])
            axes.set(xlabel=short(axis), ylabel=MEASURES[measure], title=short(title))
            axes.grid(axis="y", alpha=0.25)
    figure.legend(handles.values(), map(short, handles), loc="outside upper center", ncols=min(len(handles), 6))
    return figure


def _dot_figure(groups: Sequence[tuple[str, list[CellProgress]]], measures: Sequence[str]) -> Any:
    figure, grid = panels(len(groups), len(measures), 0.9 + 0.22 * max(len(cells) for _, cells in groups), sharey="row")
    for (title, cells), row in zip(groups, grid, strict=True):
        families = list(dict.fromkeys(each.cell.family for each in cells))
        for measure, axes in zip(measures, row, strict=True):
            means, margins = _estimates(cells, measure)
            axes.errorbar(means, range(len(cells)), xerr=margins, fmt="none", color=COLOURS[7], elinewidth=0.9)
            colours = [COLOURS[families.index(each.cell.family) % len(COLOURS)] for each in cells]
            axes.scatter(means, range(len(cells)), 24, colours, zorder=3)
            axes.set(xlabel=MEASURES[measure], title=short(title), ylim=(len(cells) - 0.5, -0.5))
            axes.grid(alpha=0.25)
        row[0].set_yticks(range(len(cells)), [short(each.cell.method) for each in cells])
    return figure


def _estimates(cells: Sequence[CellProgress], measure: str) -> Any:
    return np.array([mean_and_margin([run.scores[measure] for run in each.results]) for each in cells]).T
