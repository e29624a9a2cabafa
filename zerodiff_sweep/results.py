"""The table of a study: means and intervals, the best methods, which differences are clear, and doubts."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from scipy.special import stdtrit

from zerodiff_core.compare import FEWEST_SEEDS, Difference, difference
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.progress import CellProgress
from zerodiff_sweep.status import fault_lines
from zerodiff_sweep.tables import NAME_COLUMNS, Table

SHOWN = {"t1": "T1", "u": "U", "s": "S", "h": "H", "ausuc": "AUSUC", "oracle_h": "oracle H"}
RANKED = "t1", "h", "ausuc"  # U and S trade against each other, and the oracle's score is no result
EDGE = 0.05  # of a range


def results_table(manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    compared = any(len(group) > 1 for group in _groups(manifest, cells))
    header = ["Data", "Kept", "Method", *SHOWN.values(), "n", "Trials", *["H against the best"] * compared]
    table = Table(manifest.title, header, [], _notes(manifest, cells, compared))
    for group in _groups(manifest, cells):
        means = {name: sorted({_mean(each, name) for each in group if each.results}, reverse=True) for name in RANKED}
        scored = [each for each in group if each.results]
        best = max(scored, key=lambda each: _mean(each, "h"), default=None)
        for progress in group:
            for name in RANKED if progress.results and len(scored) > 1 else ():
                if (rank := means[name].index(_mean(progress, name))) < 2:
                    table.ranks[len(table.rows), NAME_COLUMNS + list(SHOWN).index(name)] = rank + 1
            verdict = _verdict(_difference(progress, best)) if best and progress is not best else ""
            table.rows.append([*progress.cell.columns, *_figures(progress), *[verdict] * compared])
    return table


def comparisons(manifest: Manifest, cells: Sequence[CellProgress]) -> Iterator[dict[str, Any]]:
    for group in _groups(manifest, cells):
        for first, second in itertools.permutations(group, 2):
            if found := _difference(first, second):
                yield vars(first.cell) | vars(found) | {"against": second.cell.method, "clear": found.clear}


def interval(values: Sequence[float]) -> str:
    """The mean, and half the width of Student's 95% interval."""
    mean, count = statistics.fmean(values), len(values)
    if count == 1:
        return f"{mean:.1f}"
    return f"{mean:.1f} ±{stdtrit(count - 1, 0.975) * statistics.stdev(values) / count**0.5:.1f}"


def doubts(cells: Sequence[CellProgress]) -> list[str]:
    """Where a longer training or a wider search might have done better."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for progress in cells:
        if not (winner := progress.winner):
            continue
        cell, curve = progress.cell, winner.choice.get("curve", [])
        signs = ["its best checkpoint was the last"] if winner.choice["checkpoint"] == len(curve) > 1 else []
        for name, values in (cell.recipe.space | cell.recipe.cheap).items():
            if side := _edge(winner.settings(cell)[name], values, cell.recipe.limits[name]):
                signs.append(f"{name} is at the {side} of its range")
        for sign in signs:
            found[cell.method, sign].append(f"{cell.dataset} {cell.percent}")
    by_method = defaultdict(list)
    for (method, sign), places in found.items():
        by_method[method].append(f"{sign} ({', '.join(places) if len(places) < 3 else f'in {len(places)} cells'})")
    return [f"{method} might do better with other limits: {'; '.join(signs)}." for method, signs in by_method.items()]


def _edge(value: Any, values: Any, limits: list[float]) -> str:
    """Two listed values are a choice, and no range."""
    if isinstance(values, list):
        if len(values) < 3 or isinstance(value, str | bool):
            return ""
        low, high, place = min(values), max(values), {min(values): 0, max(values): 1}.get(value, 0.5)
    else:
        low, high, scale = values["low"], values["high"], math.log if values["log"] else float
        place = (scale(value) - scale(low)) / (scale(high) - scale(low))
    return (
        "bottom" if place <= EDGE and low not in limits else "top" if place >= 1 - EDGE and high not in limits else ""
    )


def _unlike(group: Sequence[CellProgress]) -> list[str]:
    """What should be the same for a fair comparison, and is not."""
    set_ups = [
        each.cell.recipe.settings | each.cell.recipe.space | {"precision": each.cell.precision} for each in group
    ]
    shared = [name for name in set_ups[0] if name.startswith(("space.", "precision"))]
    return [name for name in shared if any(set_up[name] != set_ups[0][name] for set_up in set_ups)]


def _groups(manifest: Manifest, cells: Sequence[CellProgress]) -> list[list[CellProgress]]:
    """The cells that share their kept rows."""
    datasets = list(manifest.data)

    def place(progress: CellProgress) -> tuple[int, float]:
        return datasets.index(progress.cell.dataset), -progress.cell.ratio

    return [list(group) for _, group in itertools.groupby(sorted(cells, key=place), place)]


def _mean(progress: CellProgress, name: str) -> float:
    """As it is shown, so that figures that look alike rank alike."""
    return round(statistics.fmean(run.scores[name] for run in progress.results), 1)


def _figures(progress: CellProgress) -> list[str]:
    if results := progress.results:
        figures = [interval([run.scores[name] for run in results]) for name in SHOWN]
    else:
        failed = progress.faults and all(run.finished or run.ended for run in progress.runs.values())
        figures = ["failed" if failed else "pending", *[""] * (len(SHOWN) - 1)]
    return [*figures, str(len(results)), str(sum(run.finished for run in progress.trials))]


def _difference(*pair: CellProgress) -> Difference | None:
    return difference(*({run.seed or 0: run.by_class for run in progress.results} for progress in pair))


def _verdict(found: Difference | None) -> str:
    if found and found.clear:
        return f"{found.mean:+.1f} ({found.low:+.1f} to {found.high:+.1f})"
    return "" if not found else "no clear difference" if found.seeds >= FEWEST_SEEDS else "too few seeds"


def _notes(manifest: Manifest, cells: Sequence[CellProgress], compared: bool) -> list[str]:
    outer = manifest.protocol["outer_split"]
    notes = [
        f"Mean per-class accuracy (%) on {f'outer split {outer} of trainval' if outer else 'the test rows'}, "
        "with a 95% interval over n seeds.",
        f"Settings, checkpoint and penalty were chosen on {manifest.protocol['folds']} class folds of training rows.",
        "Oracle H is the best test H over checkpoints with no penalty, as the published programs select. "
        "It chose nothing here.",
    ]
    if compared:
        notes.append(
            "The best is bold, and the second best in italics. Differences have a 95% interval from a paired "
            "bootstrap over classes and seeds, with no correction for their number."
        )
    if unlike := {name for group in _groups(manifest, cells) for name in _unlike(group)}:
        notes.append(f"The methods are not on equal terms: they differ in {', '.join(sorted(unlike))}.")
    for name, data in manifest.data.items():
        if data["fine_tuned"]:
            notes.append(f"{name} came fine-tuned: its features have seen the discarded rows and validation classes.")
    return notes + fault_lines(cells) + doubts(cells)
