"""The table of a study: means and intervals, the best methods, which differences are clear, and doubts."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from scipy.special import stdtrit

from zerodiff_core.data.splits import ROUGH_BELOW
from zerodiff_core.evaluation.compare import FEWEST_SEEDS, ByClass, Difference, difference, h_range
from zerodiff_sweep.report.status import fault_lines
from zerodiff_sweep.report.tables import NAME_COLUMNS, Table
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress

SHOWN = {
    "t1": "T1",
    "u": "U",
    "s": "S",
    "h": "H",
    "ausuc": "AUSUC",
    "h_no_penalty": "H, no penalty",
    "oracle_h": "oracle H",
}
RANKED = "t1", "h", "ausuc"  # U and S trade against each other, and the oracle's score is no result
EDGE = 0.05  # of a range


def results_table(manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    compared = any(len(group) > 1 for group in _groups(manifest, cells))
    estimated = any(data.get("held_out") for data in manifest.data.values())
    header = ["Data", "Kept", "Method", *SHOWN.values(), *["Range of H"] * estimated, "n", "Trials"]
    header += [f"H against {_against(manifest, cells) or 'the best'}"] * compared
    table = Table(manifest.title, header, [], _notes(manifest, cells, compared))
    for group in _groups(manifest, cells):
        means = {name: sorted({_mean(each, name) for each in group if each.results}, reverse=True) for name in RANKED}
        scored = [each for each in group if each.results]
        for progress, other in zip(group, _references(group, _against(manifest, cells)), strict=True):
            for name in RANKED if progress.results and len(scored) > 1 else ():
                if (rank := means[name].index(_mean(progress, name))) < 2:
                    table.ranks[len(table.rows), NAME_COLUMNS + list(SHOWN).index(name)] = rank + 1
            verdict = _verdict(_difference(progress, other)) if other else ""
            spread = h_range(_by_seed(progress)) if estimated else None
            ranges = [f"{spread.low:.1f} to {spread.high:.1f}" if spread else ""] * estimated
            counts = str(len(progress.results)), str(sum(run.finished for run in progress.trials))
            table.rows.append([*progress.cell.columns, *_figures(progress), *ranges, *counts, *[verdict] * compared])
            table.cells.append(progress.cell.id)
    return table


def findings(manifest: Manifest, cells: Sequence[CellProgress]) -> list[tuple[str, str]]:
    """For each data set and ratio: which method leads, and which differences are clear."""
    found, against = [], _against(manifest, cells)
    for group in _groups(manifest, cells):
        if not (scored := [each for each in group if each.results]):
            continue
        best = max(scored, key=lambda each: _mean(each, "h"))
        pairs = zip(scored, _references(scored, against), strict=True)
        gaps = {each.cell.method: gap for each, other in pairs if other and (gap := _difference(each, other))}
        text = f"{best.cell.method} {'leads with' if len(scored) > 1 else 'has'} an H of {_mean(best, 'h'):.1f}."
        for word, sign in (("above", 1), ("below", -1)):
            if clear := [
                f"{name} ({gap.mean:+.1f})" for name, gap in gaps.items() if gap.clear and gap.mean * sign > 0
            ]:
                text += f" Clearly {word} {against or 'it'}: {'; '.join(clear)}."
        if gaps and not any(gap.clear for gap in gaps.values()):
            few = all(gap.seeds < FEWEST_SEEDS for gap in gaps.values())
            text += " Too few seeds to judge differences." if few else f" None differs clearly from {against or 'it'}."
        found.append((" ".join(best.cell.columns[:2]) + ":", text))
    return found


def _against(manifest: Manifest, cells: Sequence[CellProgress]) -> str:
    """`--methods` may have left it out."""
    return manifest.against if any(each.cell.family == manifest.against for each in cells) else ""


def _references(group: Sequence[CellProgress], against: str) -> Iterator[CellProgress | None]:
    """What each cell is set against: the best, or the named method at the same varied settings."""
    scored = [each for each in group if each.results and (not against or each.cell.family == against)]
    for progress in group:
        alike = [each for each in scored if not against or each.cell.varied.items() <= progress.cell.varied.items()]
        best = max(alike, key=lambda each: _mean(each, "h"), default=None)
        yield None if best is progress else best


def comparisons(manifest: Manifest, cells: Sequence[CellProgress]) -> Iterator[dict[str, Any]]:
    for group in _groups(manifest, cells):
        for first, second in itertools.combinations(group, 2):
            if found := _difference(first, second):
                back = Difference(-found.mean, -found.high, -found.low, found.seeds)
                for one, other, gap in ((first, second, found), (second, first, back)):
                    yield vars(one.cell) | vars(gap) | {"against": other.cell.method, "clear": gap.clear}


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The margin is half the width of Student's 95% interval, and 0 for one value."""
    count = len(values)
    margin = stdtrit(count - 1, 0.975) * statistics.stdev(values) / count**0.5 if count > 1 else 0
    return statistics.fmean(values), margin


def interval(values: Sequence[float], decimals: int = 1) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:.{decimals}f}" + f" ±{margin:.{decimals}f}" * (len(values) > 1)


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
            found[cell.family or cell.method, sign].append(f"{cell.dataset} {cell.percent}")
    by_method = defaultdict(list)
    for (method, sign), places in found.items():
        by_method[method].append(
            f"{sign} ({', '.join(dict.fromkeys(places)) if len(places) < 3 else f'in {len(places)} cells'})"
        )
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
    if results := progress.results:  # runs of format 1 lack a score
        values = ([run.scores[name] for run in results if name in run.scores] for name in SHOWN)
        return [interval(each) if len(each) == len(results) else "" for each in values]
    failed = progress.faults and all(run.finished or run.ended for run in progress.runs.values())
    return ["failed" if failed else "pending", *[""] * (len(SHOWN) - 1)]


def _by_seed(progress: CellProgress) -> dict[int, ByClass]:
    return {run.seed or 0: run.by_class for run in progress.results}


def _difference(*pair: CellProgress) -> Difference | None:
    return difference(*map(_by_seed, pair))


def _verdict(found: Difference | None) -> str:
    if found and found.clear:
        return f"{found.mean:+.1f} ({found.low:+.1f} to {found.high:+.1f})"
    return "" if not found else "no clear difference" if found.seeds >= FEWEST_SEEDS else "too few seeds"


def _notes(manifest: Manifest, cells: Sequence[CellProgress], compared: bool) -> list[str]:
    outer = manifest.protocol["outer_split"]
    rows = "held-out rows" if all(data.get("held_out") for data in manifest.data.values()) else "the test rows"
    rows = f"outer split {outer} of trainval" if outer else rows
    notes = [
        f"Mean per-class accuracy (%) on {rows}, with a 95% interval over n seeds.",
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
        if held := data.get("held_out"):
            notes.append(_estimate_note(name, **held))
    return notes + fault_lines(cells) + doubts(cells)


def _estimate_note(name: str, seen: int, unseen: int) -> str:
    return (
        f"{name} has no test rows. Its scores are estimates, from {unseen} held-out classes and a fifth of the other "
        f"{seen} classes' rows, which chose nothing. The range of H is a 95% interval over classes and seeds. Chance "
        f"is {100 / unseen:.1f} for T1, and {100 / (seen + unseen):.1f} for H. Its models are fitted on all classes."
        + " These are too few classes for more than a rough estimate."
        * (unseen < ROUGH_BELOW)
    )
