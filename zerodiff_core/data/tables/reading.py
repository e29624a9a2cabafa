"""How the columns of samples that hold no numbers become features. Each has an entry of JSON, which models keep.

Their features follow the numbers. What is blank or was never met becomes NaN, and later its feature's mean.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodiff_core.data.dataset import Floats
from zerodiff_core.data.tables import cells
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError, some

Column = dict[str, Any]
FEATURES = "yes/no", "category", "date", "words"  # the kinds that give some. The others are text, id, label and ignored
FEWEST_ROWS = 3  # of a value of a category. A rarer one teaches nothing, and the model would give its row away
MOST_VALUES = 100
REPEATS = 20  # that a value counts at most in telling the kind, so that blanks crowd out no others
WORD_PLACES = 64
MOST_FAULTS = 1000
LOOK = 100_000  # rows that a column's kind is judged by
DAY = 86_400
PERIODS = np.array([1, 7, 365.2425]) * DAY  # a date itself would only tell when each class was recorded
EXPECTED = {"yes/no": "yes or no", "date": "a date such as 2026-03-31"}
MEANINGS = {
    "yes/no": "yes or no",
    "date": "dates, as the time of day, of the week and of the year",
    "words": "free text, as its words",
    "text": "the samples' text",
    "id": "each row's id",
    "label": "each row's class",
    "ignored": "left out",
}


def infer_column(name: str, column: pa.Array, alone: bool) -> Column:
    """From the training rows. `alone` says that the table has no other feature."""
    counted = column[:: len(column) // LOOK + 1].value_counts().to_pylist()
    counted = sorted((each["values"], each["counts"]) for each in counted)
    filled = [value for value, count in counted for _ in range(min(count, REPEATS))]
    keys = cells.known(filled[:: len(filled) // 1000 + 1])  # these tell the kind, and all tell the categories
    counts = Counter[str]()
    for value, count in counted:
        if (count > 1 or len(counted) < 10_000) and key(value) not in cells.MISSING:
            counts[cells.category(value)] += count
    values = sorted(value for value, count in counts.most_common(MOST_VALUES) if count >= FEWEST_ROWS)
    total = sum(count for value, count in counted if count == 1 or key(value) not in cells.MISSING)
    if key(name) == "text" or (alone and cells.are_words(keys)):
        return {"name": name, "kind": "text"}
    if keys and cells.are_answers(keys) and set(keys) <= cells.ANSWERS.keys():
        return {"name": name, "kind": "yes/no", "blank": 0 if set(keys) <= set(cells.YES) else None}
    if cells.are_dates(keys):
        return {"name": name, "kind": "date", "format": _date_format(name, keys)}
    if 2 * sum(counts[value] for value in values) > total:
        return {"name": name, "kind": "category", "values": values}
    if cells.mean_words(keys) >= 3:
        return {"name": name, "kind": "words"}
    return {"name": name, "kind": "ignored", "reason": "hardly any of its values recurs"}


def features(entry: Column, column: pa.Array) -> tuple[Floats, list[tuple[int, str]]]:
    """[rows, width], and the rows with a fault. Each distinct cell is read once."""
    coded = column.dictionary_encode()
    distinct, index = coded.dictionary, coded.indices.to_numpy()
    found = READERS[entry["kind"]](entry, distinct).astype(np.float32)
    if entry["kind"] not in EXPECTED:
        return found[index], []
    blank = pc.is_in(pc.utf8_lower(distinct), pa.array(cells.MISSING)).to_numpy(zero_copy_only=False)
    bad = np.flatnonzero((np.isnan(found[:, 0]) & ~blank)[index])[:MOST_FAULTS].tolist()
    fault = f"is not {EXPECTED[entry['kind']]}, which this column is read as"
    return found[index], [(row, f"'{column[row].as_py()[:40]}' {fault}") for row in bad]


def describe(numbers: Sequence[str], reading: Sequence[Column]) -> list[str]:
    lines = [f"{some(numbers, 8)}: numbers"] if numbers else []
    for each in reading:
        meaning = MEANINGS.get(each["kind"]) or f"categories: {some([repr(value) for value in each['values']], 6)}"
        lines.append(f"{each['name']}: {meaning}" + (f", since {each['reason']}" if "reason" in each else ""))
    return lines


def _answers(entry: Column, distinct: pa.Array) -> Any:
    """Where a column says only yes, a blank means no."""
    meanings = cells.ANSWERS | {"": entry["blank"]}
    return np.array([[meanings.get(key(cell))] for cell in distinct.to_pylist()], float)


def _categories(entry: Column, distinct: pa.Array) -> Any:
    index = {value: i for i, value in enumerate(entry["values"])}
    places = np.vstack([np.eye(len(index)), np.full(len(index), np.nan)])
    found = places[[index.get(cells.category(cell), -1) for cell in distinct.to_pylist()]]
    return np.nan_to_num(found) if len(index) == 1 else found  # one value, such as x, is a tick


def _dates(entry: Column, distinct: pa.Array) -> Any:
    seconds = _seconds(distinct, entry["format"])
    if entry["format"] != "ISO8601":  # as workbooks and Parquet give them
        seconds = np.where(np.isnan(seconds), _seconds(distinct, "ISO8601"), seconds)
    turns = seconds[:, None] / PERIODS
    angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
    return np.hstack([np.sin(angles), np.cos(angles)])


def _words(_: Column, distinct: pa.Array) -> Any:
    """Hashed, so that the model keeps no word of a row."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    pattern = rf"{cells.UNSPACED}|\w\w+"
    texts = ["" if cell.lower() in cells.MISSING else cell for cell in distinct.to_pylist()]
    return HashingVectorizer(n_features=WORD_PLACES, token_pattern=pattern).transform(texts).toarray()


READERS = {"yes/no": _answers, "category": _categories, "date": _dates, "words": _words}


def _seconds(texts: pa.Array, pattern: str) -> Any:
    """NaN where a text is no date. Arrow is quicker than pandas, but gives up at the first that is not ISO's."""
    if pattern == "ISO8601":
        with suppress(pa.ArrowInvalid):
            dates = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.timestamp("us"))
            return dates.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
    import pandas as pd

    parsed = pd.to_datetime(texts.to_pandas(), format=pattern, errors="coerce", utc=True)
    return (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _date_format(name: str, keys: list[str]) -> str:
    """The one that reads the most cells."""
    texts = pa.array([cell.upper() for cell in keys])
    if cells.most((~np.isnan(_seconds(texts, "ISO8601"))).tolist()):
        return "ISO8601"
    days = [mark.join(order) for order in ("dmY", "mdY", "dmy", "mdy", "Ymd") for mark in ("/%", ".%", "-%")]
    days += "d %b %Y", "d %B %Y", "d %b %y", "d-%b-%Y", "d-%b-%y", "b %d, %Y", "B %d, %Y"
    times = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
    patterns = ["%H:%M", "%H:%M:%S", *(f"%{day}{time}" for day, time in itertools.product(days, times))]
    counts = {pattern: int((~np.isnan(_seconds(texts, pattern))).sum()) for pattern in patterns}
    best = [pattern for pattern, count in counts.items() if count == max(counts.values())]
    if len(best) > 1 and not best[0].startswith("%d.") and "%b" not in best[0]:  # dots have the day first
        raise InputError(
            f"column '{name}': it is not clear which of {keys[0]} is the day. Save its dates as 2026-03-31, "
            "or name it in --ignore"
        )
    return best[0]
