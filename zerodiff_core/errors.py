"""The failures that are the user's or the method's, and not a bug."""

import difflib
from collections.abc import Iterable, Sequence

SHOWN_FAULTS = 200


class InputError(ValueError):
    """Bad input. Each argument is one fault, so that all can be shown at once."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class BrokenMethod(InputError):
    """A method does not keep to the interface of `stages.model`."""


class Diverged(Exception):
    """A loss or a score stopped being finite."""

    def __init__(self, stage: str, step: int, quantity: str) -> None:
        super().__init__(stage, step, quantity)

    def __str__(self) -> str:
        return "{} diverged at step {}: {} is not finite".format(*self.args)


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the closest one as a suggestion."""
    names = sorted(known)
    typed = str(name).lower()
    close = [n for n in names if n.endswith(f".{typed}")] or difflib.get_close_matches(typed, names, n=1)
    hint = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(names)}"
    return InputError(f"unknown {what} '{name}': {hint}")


def some(names: Sequence[str], count: int = 4) -> str:
    shown = ", ".join(names[:count])
    return f"{shown} and {len(names) - count:,} more" if len(names) > count else shown


def refuse(faults: Sequence[str]) -> None:
    """Raise these faults, if there are any."""
    if len(faults) > SHOWN_FAULTS:
        raise InputError(*faults[:SHOWN_FAULTS], f"and {len(faults) - SHOWN_FAULTS:,} more")
    if faults:
        raise InputError(*faults)
