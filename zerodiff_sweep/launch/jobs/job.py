"""A zerodiff command that runs on a cluster, and outlives the process that started it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from zerodiff_core.errors import InputError

State = Literal["under way", "succeeded", "failed", "refused", "stopped", "unknown"]


@dataclass(frozen=True)
class Job(ABC):
    cluster: str  # what --cluster was given
    name: str
    shares_disk: ClassVar[bool] = False  # its nodes see this machine's folders, so it needs no S3

    @abstractmethod
    def start(self, program: Path, arguments: list[str]) -> None:
        """Run `zerodiff ARGUMENTS` in a copy of the folder `program`, which holds the code."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def print_log(self) -> None:
        """From its start, until the job ends."""

    @abstractmethod
    def cancel(self) -> None: ...

    def follow(self) -> bool:
        """Print the log until the job ends, and say whether it succeeded."""
        self.print_log()
        state = self.state()
        if state in ("under way", "stopped"):  # where SSH has the terminal, Ctrl-C ends the log and not this process
            raise KeyboardInterrupt
        if state == "refused":
            raise InputError("the cluster refused the job: see its log above")
        if state == "unknown":
            raise InputError("the cluster no longer knows the job: see `zerodiff status`")
        return state == "succeeded"

    def stop(self) -> None:
        if self.state() != "under way":
            raise InputError("the sweep's job is not running")
        self.cancel()


def ending(exit_status: int | None) -> State:
    states: dict[int | None, State] = {0: "succeeded", 2: "refused", 130: "stopped"}
    return states.get(exit_status, "failed")
