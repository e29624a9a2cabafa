"""Where a longer training or a wider search might have done better."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from zerodiff_sweep.store.progress import CellProgress

EDGE = 0.05  # of a range
MOST_PLACES = 2  # that are named, and not only counted


def limit_notes(cells: Sequence[CellProgress]) -> list[str]:
    """A line for each method whose winners lie at a limit of what was tried."""
    places = defaultdict(list)
    for progress in cells:
        cell = progress.cell
        for sign in _signs(progress):
            places[cell.family or cell.method, sign].append(f"{cell.dataset} {cell.percent}")
    by_method = defaultdict(list)
    for (method, sign), found in places.items():
        where = ", ".join(dict.fromkeys(found)) if len(found) <= MOST_PLACES else f"in {len(found)} cells"
        by_method[method].append(f"{sign} ({where})")
    return [f"{method} might do better with other limits: {'; '.join(signs)}." for method, signs in by_method.items()]


def _signs(progress: CellProgress) -> Iterator[str]:
    winner, recipe = progress.winner, progress.cell.recipe
    if not winner:
        return
    if winner.choice["checkpoint"] == recipe.settings.get("checkpoints", 1) > 1:
        yield "its best checkpoint was the last"
    for name, values in (recipe.space | recipe.cheap).items():
        if side := _edge(winner.settings(progress.cell)[name], values, recipe.limits[name]):
            yield f"{name} is at the {side} of its range"


def _edge(value: Any, values: Any, limits: list[float]) -> str:
    """The end of the searched `values` that `value` lies at, unless the setting has no meaning past that end."""
    if isinstance(values, list):
        if len(values) < 3 or isinstance(value, str | bool):  # a choice, and no range
            return ""
        low, high = min(values), max(values)
        at_bottom, at_top = value == low, value == high
    else:
        low, high = values["low"], values["high"]
        scale = math.log if values["log"] else float
        place = (scale(value) - scale(low)) / (scale(high) - scale(low))
        at_bottom, at_top = place <= EDGE, place >= 1 - EDGE
    if at_bottom and low not in limits:
        return "bottom"
    return "top" if at_top and high not in limits else ""
