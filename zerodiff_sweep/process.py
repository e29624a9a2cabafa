"""What the command's process and a worker's have in common."""

import atexit
import gc
import sys
import traceback


def spare_the_collector() -> None:
    """Call it before the slow imports, and only in a process of our own.

    The libraries make a million objects that never die, and walking over them takes a quarter of a start.
    No tensor of ours waits for the collector.
    """
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # which transformers imports, and which would print a page about leaks
        gc.freeze()


def describe_exit(error: SystemExit) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    caller = next(frame for frame in reversed(frames) if not frame.filename.startswith("<frozen"))
    code = "" if error.code is None else repr(error.code)
    return f"{caller.filename.strip('<>')}, line {caller.lineno}, called sys.exit({code}) before the work was done"
