"""The table of a study, and the notes under it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from zerodiff_core.data.splits import ROUGH_BELOW
from zerodiff_core.evaluation.compare import h_range
from zerodiff_sweep.report.intervals import interval
from zerodiff_sweep.report.search_limits import limit_notes
from zerodiff_sweep.report.status import fault_lines
from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.report.verdicts import Group, by_seed, groups_of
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


def results_table(manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    groups = groups_of(manifest, cells)
    compared = any(len(group.cells) > 1 for group in groups)
    estimated = any(data.get("held_out") for data in manifest.data.values())
    header = ["Data", "Kept", "Method", *SHOWN.values()]
    header += ["Range of H", "n", "Trials"] if estimated else ["n", "Trials"]
    notes = _protocol_notes(manifest)
    if compared:
        header.append(f"H against {groups[0].against or 'the best'}")
        notes += _comparison_notes(groups)
    notes += [*_revision_notes(cells), *_data_notes(manifest), *fault_lines(cells), *limit_notes(cells)]
    table = Table(manifest.title, header, [], notes)
    for group in groups:
        for progress in group.cells:
            for score in RANKED:
                rank = group.rank(progress, score)
                if rank and rank <= 2:
                    table.ranks[len(table.rows), header.index(SHOWN[score])] = rank
            row = [*progress.cell.columns, *_scores(progress)]
            if estimated:
                spread = h_range(by_seed(progress))
                row.append(f"{spread.low:.1f} to {spread.high:.1f}" if spread else "")
            row += [str(len(progress.results)), str(progress.finished_trials)]
            if compared:
                row.append(group.verdict(progress))
            table.rows.append(row)
            table.cells.append(progress.cell.id)
    return table


def _scores(progress: CellProgress) -> list[str]:
    if results := progress.results:  # runs of format 1 lack a score
        values = ([run.scores[name] for run in results if name in run.scores] for name in SHOWN)
        return [interval(each) if len(each) == len(results) else "" for each in values]
    failed = progress.faults and all(run.finished or run.ended for run in progress.runs.values())
    return ["failed" if failed else "pending", *[""] * (len(SHOWN) - 1)]


def _protocol_notes(manifest: Manifest) -> list[str]:
    if outer := manifest.protocol["outer_split"]:
        rows = f"outer split {outer} of trainval"
    elif all(data.get("held_out") for data in manifest.data.values()):
        rows = "held-out rows"
    else:
        rows = "the test rows"
    return [
        f"Mean per-class accuracy (%) on {rows}, with a 95% interval over n seeds.",
        f"Settings, checkpoint and penalty were chosen on {manifest.protocol['folds']} class folds of training rows.",
        "Oracle H is the best test H over a run's checkpoints, with no penalty. It chose nothing here.",
    ]


def _comparison_notes(groups: Sequence[Group]) -> Iterator[str]:
    yield (
        "The best is bold, and the second best in italics. Differences have a 95% interval from a paired "
        "bootstrap over classes and seeds, with no correction for their number."
    )
    places = defaultdict(list)
    for group in groups:
        if group.unequal:
            places[group.unequal].append(group.name)
    for terms, names in places.items():
        yield f"Not ranked on {', '.join(names)}, where the methods are not on equal terms: they differ in {terms}."
    if settings := sorted({name for group in groups for name in _space_differences(group)}):
        yield f"The methods work in different feature spaces: they differ in {', '.join(settings)}."


def _space_differences(group: Group) -> list[str]:
    first, *others = (each.cell.recipe.settings | each.cell.recipe.space for each in group.cells)
    return [name for name in first if name.startswith("space.") and any(o.get(name) != first[name] for o in others)]


def _revision_notes(cells: Sequence[CellProgress]) -> Iterator[str]:
    """A command revises only the ratios that it names, so a method's rows need not be of one revision."""
    ratios: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for cell in (progress.cell for progress in cells):
        ratios[cell.method, cell.dataset][cell.revision].append(cell.percent)
    for (method, dataset), by_revision in ratios.items():
        if len(by_revision) > 1:
            parts = " than at ".join(", ".join(percents) for percents in by_revision.values())
            yield f"On {dataset}, {method} ran with other settings, code or hardware at {parts}."


def _data_notes(manifest: Manifest) -> Iterator[str]:
    for name, data in manifest.data.items():
        if data["fine_tuned"]:
            yield f"{name} came fine-tuned: its features have seen the discarded rows and validation classes."
        if held_out := data.get("held_out"):
            yield _estimate_note(name, **held_out)


def _estimate_note(name: str, seen: int, unseen: int) -> str:
    note = (
        f"{name} has no test rows. Its scores are estimates, from {unseen} held-out classes and a fifth of the other "
        f"{seen} classes' rows, which chose nothing. The range of H is a 95% interval over classes and seeds. Chance "
        f"is {100 / unseen:.1f} for T1, and {100 / (seen + unseen):.1f} for H. Its models are fitted on all classes."
    )
    return f"{note} These are too few classes for more than a rough estimate." if unseen < ROUGH_BELOW else note
