"""The sizes past which input is refused. docs/limits.md lists them."""

from zerodiff_core.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "columns": 65_536,
    "values": 2_000_000_000,
    "classes": 20_000,
    "bytes in an image": 200_000_000,
    "bytes in a table of classes": 500_000_000,
    "cells in a workbook": 50_000_000,
    "bytes in an archive": 20_000_000_000,
    "bytes in a spec": 200_000,
    "levels of nesting": 20,
    "methods": 200,
    "cells": 2_000,
    "runs": 1_000_000,
    "combinations of cheap settings": 1_000,
}


def within(where: object, what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise InputError(f"{where}: {count:,} {what}, and the limit is {LIMITS[what]:,}")


def matrix_within(where: object, rows: int, columns: int) -> None:
    for what, count in (("rows", rows), ("columns", columns), ("values", rows * columns)):
        within(where, what, count)
