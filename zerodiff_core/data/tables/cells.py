"""What the text of a cell can mean. Tables of samples and of classes share these rules."""

import re
import unicodedata
from collections.abc import Sequence

from zerodiff_core.data.tables.sheet import NUMBER, key

YES = "yes", "y", "true", "ja", "wahr", "oui", "vrai"
NO = "no", "n", "false", "nein", "falsch", "non", "faux"
ANSWERS = dict.fromkeys((*YES, "1"), 1.0) | dict.fromkeys((*NO, "0"), 0.0)
MISSING = "", "?", "-", "n/a", "na", "nan", "null", "#n/a"
UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"  # Thai, Lao, Japanese and Chinese put no space between words
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAY = rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[- ]{MONTH}[- ]\d\d(\d\d)?|{MONTH} \d\d?, \d\d\d\d"
DATE = re.compile(rf"(?:{DAY})([ t].*)?|\d\d?:\d\d(:\d\d)?")
FEW = 5


def known(cells: Sequence[str]) -> list[str]:
    """The keys of the cells that are not blank."""
    return [each for each in map(key, cells) if each not in MISSING]


def category(cell: str) -> str:
    """What is compared of a category: `Forest.` and full-width letters equal `forest`."""
    return key(unicodedata.normalize("NFKC", cell)).rstrip(".。,;: ") or key(cell)


def mean_words(cells: Sequence[str]) -> float:
    counts = (len(cell.split()) + len(re.findall(UNSPACED, cell)) / 2 for cell in cells)
    return sum(counts) / max(len(cells), 1)


def are_answers(keys: Sequence[str]) -> bool:
    return most([cell in ANSWERS for cell in keys]) and any(cell in YES or cell in NO for cell in keys)


def are_dates(keys: Sequence[str]) -> bool:
    return most([bool(DATE.fullmatch(cell)) for cell in keys])


def are_numbers(keys: Sequence[str]) -> bool:
    """A cell such as "5 kg" is a faulty number, but "4WD" among a few values is a category."""
    if not most([bool(re.match(r"[-+−$€£]?\s?[.,]?[0-9]", cell)) for cell in keys]):
        return False
    return len(set(keys)) > FEW or any(map(NUMBER.fullmatch, keys)) or keys[0].endswith("%")


def are_words(cells: Sequence[str]) -> bool:
    """Unlike codes, such as A-17."""
    return most([bool(re.search(rf"(?<![^\W_])[^\W\d_]{{3,}}(?![^\W_])|{UNSPACED}", cell)) for cell in cells])


def most(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
