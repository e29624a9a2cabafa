"""Work on a stream of blocks with every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
THREADS = min(os.cpu_count() or 1, 8)  # each holds a block in memory


def in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """An executor's own `map` would read all the items first."""
    coming: deque[Future[R]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)
