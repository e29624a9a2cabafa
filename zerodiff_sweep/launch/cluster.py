"""The running Ray cluster that `RAY_ADDRESS` names."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
import yaml
from ray.exceptions import GetTimeoutError, NodeDiedError, TaskUnschedulableError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from zerodiff_core.doctor import Finding, card_steps
from zerodiff_core.errors import InputError, refuse
from zerodiff_core.runtime.card import card_fault
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_sweep.console import console
from zerodiff_sweep.launch.coordinator import Coordinator
from zerodiff_sweep.launch.health import node_findings, version_findings, versions
from zerodiff_sweep.launch.local_ray import WORKER_ENVIRONMENT, connect
from zerodiff_sweep.launch.site import Capacity, Link, Node, Site
from zerodiff_sweep.shipped import PACKAGES
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.study.options import Options

WORKER_MINUTES = 30  # for a first worker to start and install
DOCTOR_MINUTES = 10


class Cluster(Site):
    def __init__(self, options: Options, bucket: Bucket | None) -> None:
        _connect()
        self.capacity = Capacity.of(_all_nodes(), options)
        # A card that Ray was not told of is not ours to use.
        own = options if self.capacity.sharers else replace(options, device="cpu")
        self.hardware = self.call(partial(_look, own, bucket))
        refuse([f"{each.subject} differs: {each.found}" for each in _version_findings() if not each.ok])
        self.worker_seen = time.monotonic()
        if self.capacity.sharers and self.hardware.device != "cuda":
            console.print("The workers declare GPUs, but their PyTorch finds none, so runs compute on the CPU.")

    def call[T](self, function: Callable[[], T]) -> T:
        wanted = self.capacity.resources(self.capacity.sharers)
        # Its process ends with it, or it would stay bound to this card when it is given another.
        task = ray.remote(num_cpus=wanted["CPU"], num_gpus=wanted["GPU"], max_calls=1)(_answer).remote(function)
        try:
            if not ray.wait([task], timeout=20)[0]:
                console.print("Waiting for a worker. A new node takes some minutes to start.")
            answer: T | InputError = ray.get(task, timeout=60 * WORKER_MINUTES)
        except GetTimeoutError:
            raise _no_worker() from None
        if isinstance(answer, InputError):
            raise InputError(*(f"on a worker: {fault}" for fault in answer.args))
        return answer

    def watch(self) -> None:
        now = time.monotonic()
        if now > self.worker_seen + 10 and _joined():
            self.worker_seen = now
        if now > self.worker_seen + 60 * WORKER_MINUTES:
            raise OSError(f"{_no_worker()}. The same command resumes")

    @contextmanager
    def ray(self, data_bytes: int) -> Iterator[Link]:
        coordinator = Coordinator()
        yield Link(coordinator.write, coordinator.claim)


def cluster_findings(cache: Path, bucket: Bucket | None) -> Iterator[Finding]:
    """Of the workers that have joined. If there is none, it has one started."""
    _connect()
    if not _joined():
        print("Waiting for a worker. A new node takes some minutes to start.", flush=True)
        if not ray.wait([ray.remote(num_cpus=1)(versions).remote()], timeout=60 * DOCTOR_MINUTES)[0]:
            yield Finding("workers", str(_no_worker(DOCTOR_MINUTES)), ok=False)
    yield from _version_findings()
    for function, gpus in ((partial(node_findings, cache, bucket), 0), (lambda: list(card_steps()), 1)):
        for host, findings in _on_each_worker(function, gpus).items():
            yield from (each._replace(subject=f"{host}, {each.subject}") for each in findings)


def _connect() -> None:
    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError("RAY_ADDRESS must be `auto` or HOST:PORT, on one of the cluster's nodes: else use --cluster")
    try:
        code = {"py_modules": [str(package) for package in PACKAGES], "env_vars": WORKER_ENVIRONMENT}
        connect(address=address, runtime_env=code, ignore_reinit_error=True)
    except ConnectionError as error:
        raise InputError(f"RAY_ADDRESS is {address}, but no Ray answers there: {error}") from None


def _on_each_worker[T](function: Callable[[], T], gpus: int = 0) -> dict[str, T]:
    """By host. A node that is lost meanwhile, or whose cards are busy, is left out."""
    task = ray.remote(num_cpus=0, num_gpus=gpus, max_calls=1, max_retries=0)(_answer)
    asked = {
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            function
        ): node["NodeManagerHostname"]
        for node in _workers()
        if node["Resources"].get("GPU", 0) >= gpus
    }
    answers = {}
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=60 * DOCTOR_MINUTES)[0] if asked else ():
        with suppress(WorkerCrashedError, NodeDiedError, TaskUnschedulableError):
            answers[asked[answer]] = ray.get(answer)
    return answers


def _version_findings() -> Iterator[Finding]:
    return version_findings({"the head": versions()} | _on_each_worker(versions))


def possible_nodes(config: dict[str, Any], joined: list[Node]) -> list[Node] | None:
    """The workers that the autoscaler of this cluster file may start. None until that can be known.

    A lab's machines declare nothing before they join, so the missing ones count as the first that has.
    """
    nodes: list[Node] = []
    for kind in config["available_node_types"].values():
        count = min(kind.get("max_workers", 0), config["max_workers"])
        if not count:
            continue
        if kind["resources"]:
            nodes += [_node(kind["resources"])] * count
        elif joined:
            nodes += joined + joined[:1] * (count - len(joined))
        else:
            return None
    return sorted(nodes, key=lambda node: (node.gpus, node.cpus), reverse=True)[: config["max_workers"]]


def _all_nodes() -> list[Node]:
    launched = Path("~/ray_bootstrap_config.yaml").expanduser()  # `ray up` leaves the cluster's file on its head
    config = yaml.safe_load(launched.read_bytes()) if launched.exists() else None
    if not config:
        return _joined()
    deadline = time.monotonic() + 60 * WORKER_MINUTES
    while time.monotonic() < deadline:
        joined = _joined()
        nodes = possible_nodes(config, joined)
        if nodes is not None:
            return nodes or joined
        time.sleep(1)
    raise _no_worker()


def _joined() -> list[Node]:
    return [_node(node["Resources"]) for node in _workers()]


def _workers() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]


def _node(resources: dict[str, float]) -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))


def _no_worker(minutes: int = WORKER_MINUTES) -> InputError:
    found = versions()
    return InputError(
        f"no worker came in {minutes} minutes. `ray monitor CLUSTER_FILE` shows why, such as a quota. "
        f"A node can join only with the head's Python {found['Python']} and Ray {found['ray']}"
    )


def _look(options: Options, bucket: Bucket | None) -> Hardware:
    if bucket:
        bucket.check()
    if options.device != "cpu" and (fault := card_fault()):
        raise InputError(fault, "To compute on its CPUs instead, give --device cpu")
    return Hardware.choose(options.device, options.precision, options.threads)


def _answer(function: Any) -> Any:
    try:
        return function()
    except InputError as error:
        return error
