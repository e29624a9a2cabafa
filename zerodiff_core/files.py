"""Writes that a crash or a full disk cannot leave half done."""

import json
import os
from pathlib import Path


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace `path` with all of `content`, or leave it as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def as_json(value: object, indent: int | None = 2) -> bytes:
    return f"{json.dumps(value, indent=indent, ensure_ascii=False)}\n".encode()


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_whole(path, as_json(value, indent))
