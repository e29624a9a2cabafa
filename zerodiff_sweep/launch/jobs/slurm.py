"""`--cluster slurm`: a batch job, whose program is `allocation.py`.

submitit would pass the job through a pickle, so this calls SLURM's own commands.
"""

import codecs
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from zerodiff_core.errors import InputError
from zerodiff_core.schema import setting
from zerodiff_sweep.launch.jobs.job import Job, State, ending

SLURM = "slurm"
JOBS = ".jobs"  # in the folder that the job was started for
LOG, EXIT_STATUS = "log.txt", "exit-status"
WARNING_SECONDS = 90  # before the time limit, in which the job stops its sweep and requeues itself
QUEUE_SECONDS = 10  # between questions to the scheduler, which all users share


@dataclass(frozen=True)
class SlurmOptions:
    """sbatch's own variables, such as SBATCH_ACCOUNT, give all else."""

    partition: str = setting("The partition, if not the cluster's default", default="")
    nodes: int = setting("Nodes to ask for", 1, 1024, default=1)
    gpus: int = setting("GPUs on each node", 0, 64, default=0)
    cpus: int = setting("CPUs on each node; 0 is four for each GPU, or four", 0, 4096, default=0)
    time: str = setting("The time limit as sbatch takes it, such as 4:00:00, if not the partition's", default="")

    def flags(self) -> list[str]:
        cpus = self.cpus or 4 * max(self.gpus, 1)
        optional = {"partition": self.partition, "time": self.time, "gres": self.gpus and f"gpu:{self.gpus}"}
        flags = [f"--nodes={self.nodes}", "--ntasks-per-node=1", f"--cpus-per-task={cpus}"]
        return flags + [f"--{name}={value}" for name, value in optional.items() if value]


@dataclass(frozen=True)
class SlurmJob(Job):
    """SLURM is asked by the job's name, which is unique."""

    folder: Path
    options: SlurmOptions = field(default_factory=SlurmOptions)
    shares_disk = True

    @property
    def home(self) -> Path:
        return self.folder / JOBS / self.name

    def start(self, program: Path, arguments: list[str]) -> None:
        shutil.copytree(program, self.home)
        command = [sys.executable, "-u", "-m", "zerodiff_sweep.launch.jobs.allocation", str(self.options.gpus)]
        flags = [f"--job-name={self.name}", f"--chdir={self.home}", f"--output={LOG}", "--open-mode=append"]
        flags += ["--export=ALL", "--requeue", f"--signal=B:USR1@{WARNING_SECONDS}", *self.options.flags()]
        try:
            print(slurm("sbatch", *flags, f"--wrap=exec {shlex.join([*command, *arguments])}"), flush=True)
        except OSError as error:
            shutil.rmtree(self.home)
            raise InputError(str(error)) from None

    def state(self) -> State:
        if slurm("squeue", "--noheader", "--all", f"--name={self.name}", "--format=%T"):
            return "under way"
        status = self.home / EXIT_STATUS
        return ending(int(status.read_text())) if status.exists() else "failed" if self.home.exists() else "unknown"

    def print_log(self) -> None:
        log, shown, asked, over = self.home / LOG, 0, 0.0, False
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while not over:
            time.sleep(0.5)
            if self._has_just_ended() or time.monotonic() > asked + QUEUE_SECONDS:
                asked, over = time.monotonic(), self.state() != "under way"
            if log.exists():
                with log.open("rb") as file:
                    file.seek(shown)
                    print(decoder.decode(file.read()), end="", flush=True)
                    shown = file.tell()

    def _has_just_ended(self) -> bool:
        """A job that is pre-empted leaves an exit status too, and may then be queued for hours."""
        with suppress(FileNotFoundError):
            return time.time() < (self.home / EXIT_STATUS).stat().st_mtime + QUEUE_SECONDS
        return False

    def cancel(self) -> None:
        slurm("scancel", f"--name={self.name}")
        (self.home / EXIT_STATUS).write_text("130")  # a job that is still queued writes none


def slurm(*command: str) -> str:
    if not shutil.which(command[0]):
        raise OSError(f"there is no {command[0]} here: run this on the cluster's login node")
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise OSError(done.stderr.strip())
    return done.stdout.strip()
