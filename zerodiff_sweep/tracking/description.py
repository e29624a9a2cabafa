"""A description in MLflow, which holds both the sweep's table and whatever users write there."""

LONGEST = 5000  # characters that MLflow takes
CUT = "\n\nThe artifacts of the run called Report have the whole table."


def with_table(description: str, old_table: str, table: str) -> tuple[str, str]:
    """The description with its users' text first and then `table`, and as much of the table as fitted."""
    if old_table and old_table in description:
        notes = description.replace(old_table, "\n").strip()
    else:  # edited within, so each line that is not ours counts as a note
        ours = set(filter(None, old_table.splitlines() + table.splitlines()))
        notes = "\n".join(line for line in description.splitlines() if line not in ours).strip()
    start = f"{notes}\n\n" if notes else ""
    room = LONGEST - len(start)
    if room < len(CUT):
        return notes, ""
    if len(table) > room:
        table = table[: room - len(CUT)].rpartition("\n")[0] + CUT
    return start + table, table


def shared_table(first: str, second: str) -> str:
    """Earlier releases did not note which table they wrote, but wrote the same one into two descriptions."""
    others = set(second.splitlines())
    return "\n".join(line for line in first.splitlines() if line in others)
