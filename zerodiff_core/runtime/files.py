"""Writes that a crash or a full disk cannot leave half done, and reads that name what is damaged."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zerodiff_core.errors import InputError

# A spreadsheet would run text that starts like this. A negative number is no formula.
FORMULA = r"(?s)^([=+@\t\r]|-$|-.*[^0-9.])"


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which then replaces `path`. After an error `path` is as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")  # hosts that share a disk share pids too
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with drafting(path) as draft, draft.open("wb") as file:
        yield file


def write_whole(path: Path, content: bytes | str) -> None:
    with writing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` once it is whole."""
    if path.is_file() or (path.exists() and any(path.iterdir())):
        raise InputError(f"{path} already exists: give --out a new or empty folder")
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".zerodiff-", dir=path.absolute().parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        draft.replace(path.resolve())


@contextmanager
def undamaged(path: Path, advice: str = "") -> Iterator[None]:
    """For reading what we stored. Damage can show as any type of error, in a parser or where its result is used."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(f"{path} is damaged or incomplete ({cause}){advice}") from None


def check_format(path: object, found: object, latest: int) -> None:
    if found not in range(1, latest + 1):
        raise InputError(f"{path} has format {found}, and this zerodiff reads up to {latest}: upgrade zerodiff")


def as_json(value: object, indent: int | None = 2) -> bytes:
    return f"{json.dumps(value, indent=indent, ensure_ascii=False)}\n".encode()


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_whole(path, as_json(value, indent))
