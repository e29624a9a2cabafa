"""The words for each class, as an encoder that reads both samples and text should see them."""

from zerodiff_core.data.tables.classes import ClassTable
from zerodiff_core.data.tables.sheet import key

PROMPTS = {"images": "a photo of a {}.", "texts": "{}"}


def phrases(table: ClassTable, prompt: str) -> tuple[tuple[str, ...], ...]:
    """In the table's order: the prompt filled with the class's name, and then its descriptions."""
    columns = {key(name): cells for name, cells in table.columns.items()}
    named = [(prompt.replace("{}", name.replace("_", " ")),) for name in columns.get("name", table.names)]
    if "description" not in columns:
        return tuple(named)
    return tuple((*first, text) for first, text in zip(named, columns["description"], strict=True))
