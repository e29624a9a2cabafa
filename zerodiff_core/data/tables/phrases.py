"""The words for each class, and the sentence model that suits them."""

import re
from collections.abc import Iterable, Sequence

from zerodiff_core.data.tables.attributes import Attribute
from zerodiff_core.data.tables.cells import are_words, known
from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.errors import InputError

PROMPTS = {"images": "a photo of a {}.", "texts": "{}", "features": ""}
TEXT_MODELS = {
    "features": "sentence-transformers/all-mpnet-base-v2",
    "texts": "sentence-transformers/all-MiniLM-L6-v2",  # five times as fast, and every sample has to be read
    "images": "google/siglip-base-patch16-224",  # which knows what things look like
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FOREIGN = 0.01  # the share of letters outside ASCII from which on text is taken not to be English
Phrases = tuple[tuple[str, ...], ...]  # for each class


def default_text_model(table: ClassTable, takes: str, samples: Sequence[str]) -> str:
    def is_foreign(texts: Iterable[str]) -> bool:
        letters = [letter for text in texts for letter in text[:200] if letter.isalpha()]
        return sum(not letter.isascii() for letter in letters) > FOREIGN * len(letters)

    columns = [table.names, *table.columns.values(), samples[:: len(samples) // 1000 + 1]]
    if any(map(is_foreign, columns)):
        return MULTILINGUAL
    return TEXT_MODELS[takes]


def checked_prompt(prompt: str, takes: str) -> str:
    if prompt and takes == "features":
        raise InputError("a prompt is for images and texts, and these samples are neither")
    if prompt and "{}" not in prompt:
        raise InputError(f"the prompt needs {{}} where a class's name goes, as in '{PROMPTS['images']}'")
    return prompt or PROMPTS[takes]


def texts_of(table: ClassTable, attribute: Attribute, prompt: str) -> list[list[str]]:
    """Each class's cells in a column of text, with names put into the prompt. A class with none has its name."""
    found = [[cell for cell in cells if known([cell])] for cells in table.all_cells(attribute["name"])]
    found = [cells or [spoken(name)] for name, cells in zip(table.names, found, strict=True)]
    if not attribute.get("short"):
        return found
    return [[(prompt or "{}").replace("{}", spoken(cell)) for cell in cells] for cells in found]


def phrases(table: ClassTable, attributes: Sequence[Attribute], prompt: str) -> Phrases:
    """What an encoder of both samples and text is shown: names in the prompt, and descriptions as they are."""
    texts = [each for each in attributes if each["kind"] == "text"]
    if not any(each.get("short") for each in texts) and (are_words(table.names) or not texts):
        texts.insert(0, {"name": "", "short": True})
    by_class = zip(*(texts_of(table, each, prompt) for each in texts), strict=True)
    return tuple(tuple(text for cells in columns for text in cells) for columns in by_class)


def has_words(table: ClassTable, attributes: Sequence[Attribute]) -> bool:
    return are_words(table.names) or any(each["kind"] == "text" for each in attributes)


def spoken(name: str) -> str:
    """`001.Black_footed_Albatross` as one would say it."""
    return re.sub(r"_|(?<=\w)\+(?=\w)", " ", re.sub(r"^\d+\.(?=[^\W\d])", "", name))
