"""The `zerodiff` command, and its exit status.

Each module adds its own subcommands. A command imports what it needs when it runs, so that help is quick, and returns
False when some of its work failed.
"""

import argparse
import errno
import io
import signal
import sys
import textwrap
from collections.abc import Sequence

from zerodiff_core.errors import Diverged, InputError
from zerodiff_sweep.cli import bench, data, doctor, predict, records, sweep, train
from zerodiff_sweep.process import describe_exit, spare_the_collector

RESUMABLE = sweep.sweep, train.train
PREFIX = "zerodiff: "  # of each line that says why the command failed
INCOMPLETE = "some runs or cells failed: see the notes above"


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all the work is done, 2 for bad input, 130 if interrupted, and 1 otherwise."""
    args = _parser().parse_args(argv)
    spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot show is no reason to fail
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is how Ray and SLURM stop a job
    try:
        succeeded = args.command(args) is not False
    except InputError as error:
        return _fail(2, *error.args)
    except MemoryError:
        return _fail(1, "this machine has too little memory for that")
    except Diverged as error:
        return _fail(1, str(error))
    except SystemExit as error:  # from a plug-in, whose status says nothing of the work
        return _fail(1, describe_exit(error))
    except KeyboardInterrupt:
        resumable = args.command in RESUMABLE and not getattr(args, "cluster", None)
        return _fail(130, "interrupted. The same command resumes" if resumable else "interrupted")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _fail(1, f"{error}. Make room for the output and the cache, and the same command resumes")
        return _fail(1, str(error))
    return 0 if succeeded else _fail(1, INCOMPLETE)


def _fail(status: int, *lines: str) -> int:
    print(textwrap.indent("\n".join(lines), PREFIX), file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("zerodiff", description="Fast, fair zero-shot learning experiments.")
    group = root.add_subparsers(required=True, metavar="COMMAND")
    for module in (sweep, records, train, predict, data, doctor, bench):
        module.add_commands(group)
    return root
