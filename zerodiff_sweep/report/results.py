"""The table of a study, and the notes under it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from zerodiff_core.evaluation.compare import h_range
from zerodiff_sweep.report.intervals import interval
from zerodiff_sweep.report.notes import counted, fault_lines
from zerodiff_sweep.report.search_limits import limit_notes
from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.report.verdicts import MARK, Group, by_seed, estimate_sentence, groups_of
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress

MAIN = {"t1": "T1", "u": "U", "s": "S", "h": "H"}
SHOWN = MAIN | {"ausuc": "AUSUC", "h_no_penalty": "H, no penalty", "oracle_h": "oracle H"}
ADAPTED = {"t1_adapted": "T1, adapted", "h_adapted": "H, adapted"}
RANKED = "t1", "h", "ausuc", *ADAPTED  # U and S trade against each other, and the oracle's score is no result
COLLAPSED, LEAST_SCATTER = "‡", 0.5
TERMS = {
    "Kept": "The share of each seen class's training rows that the method was given.",
    "T1": "Accuracy on rows of unseen classes, choosing among the unseen classes only.",
    "U": "Accuracy on rows of unseen classes, choosing among all classes.",
    "S": "Accuracy on rows of seen classes, choosing among all classes.",
    "H": "The harmonic mean of U and S. It is high only if both are.",
    "T1, adapted": "T1 after the model has learnt from the other half of the rows, without their labels.",
    "H, adapted": "H after the same.",
    "AUSUC": "The area under the curve of S against U, over all penalties.",
    "H, no penalty": "A penalty, chosen in validation, lowers the scores of seen classes. This is H without it.",
    "oracle H": "The best test H over a run's checkpoints, with no penalty, which is why it is often below H.",
    "Scatter": "How widely generated rows spread within a class, over how widely real ones do.",
    "Range of H": "A 95% interval over classes and seeds.",
    "n": "The number of seeds, or of class splits where the sweep has those.",
    "Trials": "The number of settings that the search tried.",
}


def results_table(manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    groups = groups_of(manifest, cells)
    compared = any(len(group.cells) > 1 for group in groups)
    estimated = any(data.get("held_out") for data in manifest.data.values())
    scores = SHOWN | (ADAPTED if any(progress.cell.adapt for progress in cells) else {})
    header = ["Data", "Kept", "Method", *scores.values(), "Scatter"]
    header += ["Range of H", "n", "Trials"] if estimated else ["n", "Trials"]
    extra = set(header[3:]) - {
        SHOWN[manifest.protocol.get("objective", "h")],
        *MAIN.values(),
        *ADAPTED.values(),
        "Range of H",
    }
    notes = [*_protocol_notes(manifest, cells), _setup_note(cells)]
    if compared:
        header.append(f"{groups[0].score} against {groups[0].against or 'the best'}")
        notes += _comparison_notes(groups)
    notes += [
        *_collapse_notes(cells),
        *_revision_notes(cells),
        *_data_notes(manifest),
        *fault_lines(cells),
        *limit_notes(cells),
    ]
    table = Table(manifest.title, header, [], notes, extra=extra)
    for group in groups:
        for progress in group.cells:
            for score in (each for each in RANKED if each in scores):
                rank = group.rank(progress, score)
                if rank and rank <= 2:
                    table.ranks[len(table.rows), header.index(scores[score])] = rank
            data, kept, method = progress.cell.columns
            marks = [MARK] * group.reads_names + [COLLAPSED] * _has_collapsed(progress)
            row = [data, kept, " ".join([method, *marks])]
            row += [_score(progress, name) for name in scores] + [_score(progress, "scatter", decimals=2)]
            if not progress.results:
                row[3] = "failed" if progress.has_failed else "pending"
            if estimated:
                spread = h_range(by_seed(progress))
                row.append(f"{spread.low:.1f} to {spread.high:.1f}" if spread else "")
            row += [str(len(progress.results)), str(progress.finished_trials)]
            if compared:
                row.append(group.verdict(progress))
            table.rows.append(row)
            table.cells.append(progress.cell.id)
    return table


def _score(progress: CellProgress, name: str, decimals: int = 1) -> str:
    """Empty unless every seed has it: runs of earlier releases lack some."""
    values = [run.scores[name] for run in progress.results if name in run.scores]
    return interval(values, decimals) if values and len(values) == len(progress.results) else ""


def _protocol_notes(manifest: Manifest, cells: Sequence[CellProgress]) -> Iterator[str]:
    if outer := manifest.protocol["outer_split"]:
        rows = f"outer split {outer} of trainval"
    elif all(data.get("held_out") for data in manifest.data.values()):
        rows = "held-out rows"
    else:
        rows = "the test rows"
    over = "seeds"
    if manifest.protocol.get("redrawn"):
        rows, over = "the test rows of n draws of the unseen classes", "draws, each a mean over its seeds"
    yield (
        f"Mean per-class accuracy (%) on {rows}, with a 95% interval over {over}. T1 is of unseen classes among "
        "themselves. U is of unseen and S of seen classes among all, and H is their harmonic mean."
    )
    folds = counted(manifest.protocol["folds"], "class fold")
    if manifest.protocol.get("validation") == "standard":
        folds = "the standard validation classes"
    objective = manifest.protocol.get("objective", "h")
    aim = "" if objective == "h" else f", for {SHOWN[objective]}"
    yield f"Settings, checkpoint and penalty were chosen on {folds} of training rows{aim}."
    if any(progress.cell.adapt for progress in cells):
        yield "An adapted score is of each half of the rows, after the other half was given with no labels."
    if any(progress.cell.recipe.reads_names for progress in cells):
        yield f"{MARK} The encoder of these rows has probably met the unseen classes' names. They are ranked apart."


def _setup_note(all_cells: Sequence[CellProgress]) -> str:
    cells = [progress.cell for progress in all_cells]

    def listed(values: Iterable[object], otherwise: str = "") -> str:
        return " or ".join(dict.fromkeys(str(value) for value in values if value)) or otherwise

    def setting(name: str) -> Iterator[object]:
        """As validation chose it, where it has."""
        return (
            (each.winner.settings(each.cell) if each.winner else each.cell.recipe.settings).get(name)
            for each in all_cells
        )

    encoders = (" and ".join(cell.recipe.backbones) for cell in cells)
    most_trials, most_seeds = (max(getattr(cell, name) for cell in cells) for name in ("trials", "seeds"))
    return (
        f"Preset: {listed((cell.preset for cell in cells), 'not recorded')}. "
        f"Encoder: {listed(encoders, 'none, since the data came as features')}. "
        f"Feature space: {listed(setting('space.kind'))}. "
        f"Classifier: {listed(setting('classifier.kind'), 'the scores of each method')}. "
        f"Budget: {counted(most_trials, 'trial')} and {counted(most_seeds, 'seed')}, "
        f"in {listed(cell.precision for cell in cells)}."
    )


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


def _has_collapsed(progress: CellProgress) -> bool:
    """A method that gives one row a class, such as the closed form, has no spread to lose."""
    scatters = [run.scores["scatter"] for run in progress.results if "scatter" in run.scores]
    return any(scatters) and fmean(scatters) < LEAST_SCATTER


def _collapse_notes(cells: Sequence[CellProgress]) -> Iterator[str]:
    if any(map(_has_collapsed, cells)):
        yield (
            f"{COLLAPSED} This generator has collapsed: its rows spread less than {LEAST_SCATTER:g} times as widely "
            "as real ones."
        )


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
            seen, unseen = held_out["seen"], held_out["unseen"]
            yield (
                f"{name} has no test rows. {estimate_sentence(unseen)} Those classes and a fifth of the other {seen} "
                f"classes' rows chose nothing. Chance is {100 / unseen:.1f} for T1, and {100 / (seen + unseen):.1f} "
                "for H. Its models are fitted on all classes."
            )
