"""An actor beside the driver, which does for workers what a shared disk would: it takes files, and keeps locks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from zerodiff_core.runtime.files import write_whole


class Coordinator:
    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._actor: Any = ray.remote(_Actor).options(num_cpus=0, scheduling_strategy=here, max_restarts=-1).remote()

    def write(self, path: Path, content: bytes) -> None:
        if error := ray.get(self._actor.write.remote(path, content)):
            raise error

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """A lock across nodes. It dies with its holder."""
        me = ray.get_runtime_context().current_actor
        while holder := ray.get(self._actor.claim.remote(key, me)):
            try:
                ray.get(holder.__ray_ready__.remote(), timeout=0.5)
                time.sleep(0.1)
            except GetTimeoutError:
                pass  # alive, and busy
            except RayActorError:
                self._actor.release.remote(key, holder)
        try:
            yield
        finally:
            ray.get(self._actor.release.remote(key, me))


class _Actor:
    def __init__(self) -> None:
        self.holders: dict[str, Any] = {}

    def write(self, path: Path, content: bytes) -> OSError | None:
        try:
            write_whole(path, content)
        except OSError as error:  # Ray's wrapper would lose its errno
            return error
        return None

    def claim(self, key: str, worker: Any) -> Any:
        """The other worker that has it, if any."""
        holder = self.holders.setdefault(key, worker)
        return None if holder == worker else holder

    def release(self, key: str, worker: Any) -> None:
        if key in self.holders and self.holders[key] == worker:
            del self.holders[key]
