"""What the user says of a table's columns, and reading a table as a model was trained to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from zerodiff_core.data.tables import reading
from zerodiff_core.data.tables.samples import Block, Samples
from zerodiff_core.data.tables.sheet import key
from zerodiff_core.errors import InputError, refuse, some, unknown


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are no features, where they are not called label and id."""

    label: str = ""
    id: str = ""
    ignored: Sequence[str] = ()

    @property
    def entries(self) -> list[reading.Column]:
        named = [(self.label, "label"), (self.id, "id"), *((name, "ignored") for name in self.ignored)]
        return [{"name": name, "kind": kind} for name, kind in named if name]

    def check(self, *tables: Samples) -> None:
        header = [name for table in tables for name in table.header]
        absent = [each["name"] for each in self.entries if key(each["name"]) not in map(key, header)]
        refuse([f"{tables[0].path}: {unknown('column', name, header)}" for name in absent])


def read_as_trained(
    samples: Samples, numbers: Sequence[str], entries: Sequence[reading.Column], width: int, notes: list[str]
) -> Iterator[Block]:
    """`width` is that of all features from the table. The samples' text is under the role "text"."""
    samples.assign(entries)
    wanted = [each for each in entries if each["kind"] in (*reading.FEATURES, "text")]
    if not wanted:
        columns = samples.matching(numbers, width)
    elif samples.named:
        columns = samples.find([*numbers, *_names(samples, wanted)])
    else:
        raise InputError(f"{samples.path} has only numbers, and the model needs {some([e['name'] for e in wanted])}")
    if unused := [samples.header[i] for i in sorted(set(samples.features) - set(columns))]:
        hint = "" if "id" in samples.roles else " --id-column keeps one as each row's id."
        notes.append(f"The model does not use these columns: {some(unused)}.{hint}")
    columns, others = columns[: len(columns) - len(wanted)], columns[len(columns) - len(wanted) :]
    roles = ["text" if each["kind"] == "text" else f"column {i}" for each, i in zip(wanted, others, strict=True)]
    samples.roles |= dict(zip(roles, others, strict=True))
    done, row_numbers = 0, cache(samples.row_numbers)
    for block in samples.blocks(columns):
        parts = [block.x]
        for each, role in zip(wanted, roles, strict=True):
            if role != "text":
                found, bad = reading.features(each, block.text[role])
                parts.append(found)
                for row, text in bad:
                    samples.fault(row_numbers()[done + row], each["name"], text)
        done += len(block.x)
        yield Block(np.hstack(parts), block.text) if wanted else block
    refuse(samples.faults)


def _names(samples: Samples, wanted: Sequence[reading.Column]) -> list[str]:
    """Where the text is all that a model reads, a table's only column is that text under any name."""
    if len(samples.features) == 1 and [each["kind"] for each in wanted] == ["text"]:
        return [samples.header[samples.features[0]]]
    return [each["name"] for each in wanted]
