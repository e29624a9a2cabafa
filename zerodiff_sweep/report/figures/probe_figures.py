"""The figures of the probes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Ellipse

from zerodiff_sweep.report.figures import COLOURS, Picture, canvas, pages, panels, short
from zerodiff_sweep.report.intervals import mean_and_margin
from zerodiff_sweep.report.probe_tables import GAPS, Found

CHI_SQUARED_95 = 5.991  # with two degrees of freedom


def probe_pictures(found: dict[str, Found]) -> Iterator[Picture]:
    for probe, draw in {"tsne": _tsne, "critic_gaps": _critic_gaps, "sdi": _sdi, "adaptation": _adaptation}.items():
        if probe in found:
            yield from draw(found[probe])


def _by_place(found: Found) -> list[tuple[str, Found]]:
    return [(place, list(each)) for place, each in itertools.groupby(found, lambda f: " ".join(f[0].columns[:2]))]


def _tsne(found: Found) -> Iterator[Picture]:
    caption = (
        "t-SNE of unseen classes in {}, seed 0: ○ is a real row and ★ a synthetic one. Each panel has its own map."
    )
    for dataset, cells in itertools.groupby(found, lambda each: each[0].dataset):
        places = _by_place(list(cells))
        width = min(max(len(each) for _, each in places), 6)
        for suffix, rows in pages([each[i : i + width] for _, each in places for i in range(0, len(each), width)]):
            figure, grid = panels(len(rows), width, min(2.8, 11 / width))
            for axes in grid.flat:
                axes.axis("off")
            for row, axes_row in zip(rows, grid, strict=True):
                for (cell, [seed, *_]), axes in zip(row, axes_row, strict=False):
                    real, synthetic = seed["real"], seed["synthetic"]
                    for c, name in enumerate(seed["names"]):
                        colour, size = COLOURS[c], 4 if len(synthetic["points"]) > len(seed["names"]) else 10
                        axes.plot(
                            *_of_class(real, c), "o", ms=3, mfc="none", mew=0.5, color=colour, label=short(name, 22)
                        )
                        axes.plot(*_of_class(synthetic, c), "*", ms=size, mec="white", mew=0.15, color=colour, zorder=3)
                    axes.set(title=f"{short(cell.method, 20)}, {cell.percent}", xticks=[], yticks=[])
                    axes.axis("on")
                    axes.spines[:].set(visible=True, color="0.8")
            handles = grid[0, 0].get_legend_handles_labels()
            figure.legend(*handles, loc="outside lower center", ncols=min(5, 2 * width), markerscale=2)
            yield Picture(f"tsne-{dataset}{suffix}", caption.format(dataset), figure)


def _of_class(rows: dict[str, Any], c: int) -> Any:
    return np.array(rows["points"])[np.array(rows["classes"]) == c].T


def _band(axes: Any, xs: Sequence[float], seeds: Sequence[Sequence[float]], label: str, style: int) -> None:
    means, margins = np.array([mean_and_margin(values) for values in zip(*seeds, strict=True)]).T
    colour = COLOURS[style % len(COLOURS)]
    axes.plot(xs, means, "o-", color=colour, label=short(label))
    axes.fill_between(xs, means - margins, means + margins, color=colour, alpha=0.15, lw=0)


def _critic_gaps(found: Found) -> Iterator[Picture]:
    for suffix, places in pages(_by_place(found)):
        figure, grid = panels(len(places), len(GAPS), 2.4)
        for (place, cells), row in zip(places, grid, strict=True):
            for (gap, name), axes in zip(GAPS.items(), row, strict=True):
                for style, (cell, seeds) in enumerate(cells):
                    if gap in seeds[0]:  # seeds that train for epochs of different rows differ in their steps
                        _band(axes, seeds[0]["steps"], [seed[gap] for seed in seeds], cell.method, style)
                axes.set(title=short(place), xlabel="Step of the DFG", ylabel=name)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        yield Picture(
            f"critic-gaps{suffix}", "Eq. 18 and 19 over training: means over seeds, with 95% intervals.", figure
        )


def _adaptation(found: Found) -> Iterator[Picture]:
    caption = "H on half of the test rows, after learning from the other half: means over seeds, with 95% intervals."
    sources = {"pool": "Unlabelled rows", "examples": "Labelled examples of each unseen class"}
    for suffix, places in pages(_by_place(found)):
        figure, grid = panels(len(places), len(sources), 2.6, sharey="row")
        for (place, cells), row in zip(places, grid, strict=True):
            for (source, name), axes in zip(sources.items(), row, strict=True):
                for style, (cell, seeds) in enumerate(cells):
                    points = list(zip(*(seed[source] for seed in seeds), strict=False))  # [point, seed, size and H]
                    _band(axes, range(len(points)), np.array(points)[:, :, 1].T.tolist(), cell.method, style)
                    axes.set_xticks(range(len(points)), [f"{each[0][0]:,}" for each in points])
                axes.set(title=short(place), xlabel=name, ylabel="H (%)")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        yield Picture(f"adaptation{suffix}", caption, figure)


def _sdi(found: Found) -> Iterator[Picture]:
    for suffix, places in pages(_by_place(found)):
        figure, grid = panels(len(places), 2, 2.8)
        for (place, cells), (by_class, gap) in zip(places, grid, strict=True):
            for style, (cell, seeds) in enumerate(cells):
                scatters = np.mean([seed["scatters"] for seed in seeds], axis=0)
                by_class.plot(np.arange(len(scatters)) + 1, scatters, color=COLOURS[style % len(COLOURS)])
                _band(gap, steps := range(1, len(seeds[0]["gap"]) + 1), [s["gap"] for s in seeds], cell.method, style)
            by_class.set(title=short(place), xlabel="Classes, simplest first", ylabel="Scatter of generated rows")
            gap.set(
                title=short(place),
                xlabel="Reverse steps taken",
                ylabel="Δ_scatter",
                xticks=steps[:: len(steps) // 9 + 1],
            )
        figure.legend(*grid[0, 1].get_legend_handles_labels(), loc="outside upper center", ncols=2)
        yield Picture(f"scatter{suffix}", "Each class's scatter, and the gap between the two extremes.", figure)
    caption = "Seed 0's simplest and most complex class after each reverse step: PCA, t-SNE and 95% ellipses."
    for suffix, firsts in pages([(cell, seeds[0]) for cell, seeds in found if seeds[0]["points"]]):
        figure = canvas(len(firsts), 4, 2.5)
        for (cell, seed), row in zip(firsts, figure.subfigures(len(firsts), 1, squeeze=False).flat, strict=True):
            simple, hard = (short(name, 30) for name in seed["names"])
            row.suptitle(f"{short(str(cell), 60)}: {simple} (blue, simplest) and {hard} (red, most complex)", size=9.5)
            last = list(enumerate(seed["points"], start=1))[-6:]
            for (step, points), axes in zip(last, row.subplots(1, len(last), squeeze=False).flat, strict=True):
                for half, colour in zip(np.split(np.array(points), 2), (COLOURS[0], "#d62728"), strict=True):
                    axes.plot(*half.T, ".", ms=2.5, color=colour)
                    axes.add_patch(ellipse(half, colour))
                axes.set(xlabel=f"Step {step}", xticks=[], yticks=[])
        yield Picture(f"reverse-steps{suffix}", caption, figure)


def ellipse(points: Any, colour: str) -> Ellipse:
    """It holds 95% of a Gaussian with these points' mean and covariance."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    width, height = 2 * np.sqrt(CHI_SQUARED_95 * variances.clip(0))
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    return Ellipse(points.mean(0), width, height, angle=angle, fill=False, color=colour, lw=1.2)
