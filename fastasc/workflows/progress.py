"""Reports how far a job has come."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from threading import Lock

from fastasc.data.limits import require_type

type Progress = Callable[[str, int, int], None]
"""Called with a task's name, how much of it is done, and its total. Calls never overlap."""


class Meter:
    """Counts the work of any number of threads, and can stop them."""

    def __init__(self, progress: Progress | None, task: str, total: int, done: int = 0) -> None:
        if progress:
            require_type("progress", progress, Callable, "a function of task, done and total")
        self._progress, self._task, self._total = progress, task, total
        self._done, self._stopped, self._lock = done, False, Lock()
        self.advance(0)

    def advance(self, amount: int) -> None:
        if self._stopped:
            raise CancelledError
        with self._lock:
            self._done += amount
            if self._progress:
                self._progress(self._task, self._done, self._total)

    def stop(self) -> None:
        """Make each thread raise when it next reports."""
        self._stopped = True

    def over[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield item
            self.advance(1)
