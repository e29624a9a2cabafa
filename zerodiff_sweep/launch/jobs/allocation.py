"""A SLURM job's program: it starts Ray across the allocation, runs a zerodiff command on it, and requeues itself.

`ray symmetric-run` would need a fixed port, and ends with `ray stop`, which kills the user's other jobs on that node.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from zerodiff_core.runtime.files import write_whole
from zerodiff_sweep.launch.jobs.slurm import EXIT_STATUS, slurm
from zerodiff_sweep.launch.local_ray import local_ray

JOIN_SECONDS, STOP_SECONDS = 300, 30
MOST_RESTARTS = 100  # lest a time limit that is too short for any progress keep it in the queue for ever
# A port of 0 is one that the system finds free.
FREE_PORTS = "--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"
# Each node's sockets and logs get a short path of their own, which goes with the job.
IN_SCRATCH = "sh", "-c", 'own=$(mktemp -d /tmp/zerodiff-XXXXXX); trap : TERM; "$@" --temp-dir=$own; rm -r $own', "sh"


class _TimeLimit(BaseException):
    pass


def main(gpus: str, *arguments: str) -> None:
    signal.signal(signal.SIGUSR1, _at_time_limit)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Path(EXIT_STATUS).unlink(missing_ok=True)
    try:
        status = _run(gpus, arguments)
    except KeyboardInterrupt:  # cancelled, or pre-empted, after which SLURM requeues it
        status = 130
    except _TimeLimit:
        status = 130
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) < MOST_RESTARTS:
            print("The time limit is near. The job goes back into the queue, and then goes on.", flush=True)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            slurm("scontrol", "requeue", os.environ["SLURM_JOB_ID"])
            return
    write_whole(Path(EXIT_STATUS), str(status))
    sys.exit(status)


def _at_time_limit(*_: object) -> None:
    raise _TimeLimit


def _run(gpus: str, arguments: tuple[str, ...]) -> int:
    """The head has no CPUs to offer. Each node, the first included, joins it as a worker."""
    nodes, cpus = int(os.environ["SLURM_JOB_NUM_NODES"]), os.environ["SLURM_CPUS_PER_TASK"]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
    with local_ray(0, 0, 0, networked=True):
        import ray

        address = os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
        join = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--address={address}", *FREE_PORTS]
        join += [f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        srun = ["srun", f"--ntasks={nodes}", f"--cpus-per-task={cpus}", "--output=ray-%N.txt", "--quiet"]
        started = [subprocess.Popen([*srun, *IN_SCRATCH, *join], stdin=subprocess.DEVNULL)]
        try:
            deadline = time.monotonic() + JOIN_SECONDS
            while sum(node["Alive"] for node in ray.nodes()) <= nodes:
                if started[0].poll() is not None or time.monotonic() > deadline:
                    print(f"Ray did not start on every node: see ray-*.txt in {Path.cwd()}", flush=True)
                    return 1
                time.sleep(0.2)
            started.append(subprocess.Popen([sys.executable, "-u", "-m", "zerodiff_sweep", *arguments]))
            return started[1].wait()
        finally:
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
            for driver in started[1:]:
                driver.terminate()
                _wait(driver)
            with suppress(OSError):  # srun itself would answer a SIGTERM by killing the nodes' Ray outright
                slurm("scancel", "--signal=TERM", os.environ["SLURM_JOB_ID"])
            _wait(started[0])


def _wait(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
