"""Hands tasks to an executor and takes their results in order. The executor does the scheduling."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from itertools import islice

MOST_AHEAD = 128
"""Tasks whose results are yet to be taken. So many workers are kept busy, and no more are held."""
_LARGEST_SHARE = 128


def shares_of[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """As many as each has items, up to a size that repays its sending."""
    size = min(math.isqrt(len(items)) or 1, _LARGEST_SHARE)
    return (items[start : start + size] for start in range(0, len(items), size))


def results_of[Result](
    executor: Executor, tasks: Iterable[Callable[[], Result]], ahead: int = MOST_AHEAD
) -> Generator[Result, None, None]:
    """A failure, Ctrl-C or closing the generator cancels the tasks that have not begun."""
    futures: deque[Future[Result]] = deque()
    upcoming = iter(tasks)
    try:
        while True:
            for task in islice(upcoming, ahead - len(futures)):
                futures.append(executor.submit(_Sealed(task)))
            if not futures:
                return
            while not futures[0].done():
                wait([futures[0]], timeout=0.1)  # with none, it could sleep through a Ctrl-C
                for future in filter(Future.done, futures):
                    future.result()  # a later task's failure need not wait for its turn
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


class _Sealed[Result]:
    """Dask would search a task's arguments, and answer one that it had met with the old result."""

    __name__ = "fastasc"

    def __init__(self, task: Callable[[], Result]) -> None:
        self._task, self._name = task, os.urandom(16).hex()

    def __call__(self) -> Result:
        return self._task()

    def __dask_tokenize__(self) -> str:
        return self._name
