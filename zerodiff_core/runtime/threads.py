"""Work on a stream of blocks with every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

THREADS = min(os.cpu_count() or 1, 8)  # each holds a block in memory


def in_order[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """An executor's own `map` would read all the items first."""
    coming: deque[Future[R]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)


class Ahead[R]:
    """Works on the items that will be asked for next."""

    def __init__(self, function: Callable[[int], R]) -> None:
        self.function, self.pool = function, ThreadPoolExecutor(THREADS)
        self.coming: dict[int, Future[R]] = {}

    def expect(self, items: Iterable[int]) -> None:
        self.coming = {item: self.pool.submit(self.function, item) for item in set(items)}

    def take(self, item: int) -> R:
        return self.coming[item].result() if item in self.coming else self.function(item)
