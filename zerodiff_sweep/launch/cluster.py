"""The running Ray cluster that `RAY_ADDRESS` names."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ray
import yaml
from ray.exceptions import GetTimeoutError

from zerodiff_core.errors import InputError
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_sweep.console import console
from zerodiff_sweep.launch.coordinator import Coordinator
from zerodiff_sweep.launch.local_ray import WORKER_ENVIRONMENT, connect
from zerodiff_sweep.launch.site import Capacity, Link, Node, Site
from zerodiff_sweep.shipped import PACKAGES
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.study.options import Options

T = TypeVar("T")
WORKER_MINUTES = 30  # for a first worker to start and install


class Cluster(Site):
    def __init__(self, options: Options, bucket: Bucket | None) -> None:
        address = os.environ["RAY_ADDRESS"]
        if "://" in address:
            raise InputError(
                "RAY_ADDRESS must be `auto` or HOST:PORT, on one of the cluster's nodes: else use --cluster"
            )
        try:
            code = {"py_modules": [str(package) for package in PACKAGES], "env_vars": WORKER_ENVIRONMENT}
            connect(address=address, runtime_env=code, ignore_reinit_error=True)
        except ConnectionError as error:
            raise InputError(f"RAY_ADDRESS is {address}, but no Ray answers there: {error}") from None
        self.capacity = Capacity.of(_all_nodes(), options)
        self.hardware = self.call(partial(_look, options, bucket))
        self.worker_seen = time.monotonic()
        if self.capacity.sharers and self.hardware.device != "cuda":
            console.print("The workers declare GPUs, but their PyTorch finds none, so runs compute on the CPU.")

    def call(self, function: Callable[[], T]) -> T:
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
    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]


def _node(resources: dict[str, float]) -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))


def _no_worker() -> InputError:
    return InputError(
        f"no worker came in {WORKER_MINUTES} minutes. `ray monitor CLUSTER_FILE` shows why, such as a quota"
    )


def _look(options: Options, bucket: Bucket | None) -> Hardware:
    if bucket:
        bucket.check()
    return Hardware.choose(options.device, options.precision, options.threads)


def _answer(function: Any) -> Any:
    try:
        return function()
    except InputError as error:
        return error
