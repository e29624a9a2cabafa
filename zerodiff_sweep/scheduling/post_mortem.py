"""Why a worker's process died, from the log that it left."""

import re

from zerodiff_sweep.scheduling.update import Update

UNEXPLAINED = "the worker's process ended without a word: it was killed, called os._exit, or lost its node"
OUT_OF_MEMORY = "the machine ran out of memory, and Ray killed the run's worker. Fewer --workers leave more to each"


def last_update(log: str, rays_error: str = "") -> Update:
    """The update that the worker could not send. faulthandler writes both kinds of dump."""
    if stall := re.search(r"Timeout \(([\d:.]+)\)!\n(Thread 0x.*)", log, re.DOTALL):
        stacks = stall[2].split("\n\n")
        stack = next((each for each in stacks if " in attempt\n" in each), stall[2])
        cause = f"stalled{_place(stack)}: no progress for {stall[1]}. If it is only slow, raise --stall-minutes"
        return Update("failed", cause=cause, traceback=stack, trouble="stall")
    if crash := re.search(r"Fatal Python error: (.+?)\n(.*)", log, re.DOTALL):
        return Update("failed", cause=f"the worker's process crashed{_place(crash[2])}: {crash[1]}", traceback=crash[2])
    lacked_memory = re.search("OutOfMemoryError|running low on memory", rays_error)
    return Update("failed", cause=OUT_OF_MEMORY if lacked_memory else UNEXPLAINED, traceback=rays_error)


def _place(stack: str) -> str:
    """The innermost line of a plug-in, whose file's name is in angle brackets, or else of any code."""
    found = re.search(r'File "<(.+\.py)>", line (\d+)', stack) or re.search(r'File "(.+)", line (\d+)', stack)
    return f" at {found[1]}, line {found[2]}" if found else ""
