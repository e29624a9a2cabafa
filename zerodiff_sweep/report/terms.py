"""Whether cells were given the same chances, without which no method may be called better than another."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from zerodiff_sweep.report.pooling import Pooled
from zerodiff_sweep.store.progress import CellProgress

# Splits, selection and scoring. A method's own code is what a comparison is about.
PROTOCOL_CODE = "zerodiff_core.evaluation.", "zerodiff_core.data.splits"


def _trials(progress: CellProgress) -> str | None:
    """Those that ran, whatever was asked for. A method that has tried all it has would gain nothing from more."""
    return str(progress.finished_trials) if progress.finished_trials < progress.cell.recipe.points else None


def _seeds(progress: CellProgress) -> str:
    seeds = sorted(run.seed or 0 for run in progress.results)
    return str(len(seeds)) if seeds == list(range(len(seeds))) else f"only {seeds}"


# Folds are not here, since a sweep refuses cells with other folds than its own.
TERMS: dict[str, Callable[[CellProgress], str | None]] = {
    "trials": _trials,
    "seeds": _seeds,
    "seeds in each class split": lambda progress: str(progress.cell.seeds) if isinstance(progress, Pooled) else None,
    "precision": lambda progress: progress.cell.precision,
}


def unequal_terms(cells: Sequence[CellProgress]) -> str:
    """What differs among these cells, such as "trials (1 for a; 6 for b)". Empty if they are on equal terms."""
    found = []
    for name, term in TERMS.items():
        methods = defaultdict(list)
        for progress in cells:
            if (value := term(progress)) is not None:
                methods[value].append(progress.cell.method)
        if len(methods) > 1:
            shares = (f"{value} for {', '.join(names)}" for value, names in methods.items())
            found.append(f"{name} ({'; '.join(shares)})")
    if not _same_protocol_code([progress.cell.code for progress in cells]):
        found.append("the code that split the rows and scored them")
    return " and ".join(found)


def _same_protocol_code(codes: Sequence[dict[str, str]]) -> bool:
    if not all(codes):  # earlier releases recorded none
        return not any(codes)
    hashes = {(name, value) for code in codes for name, value in code.items() if name.startswith(PROTOCOL_CODE)}
    return len(hashes) == len({name for name, _ in hashes})
