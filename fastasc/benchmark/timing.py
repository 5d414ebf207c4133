"""Times pieces of work side by side, so that a noisy machine disturbs them all alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from time import perf_counter, process_time, sleep
from typing import Any

_NAP_SECONDS, _MOST_NAPS = 0.01, 50


@dataclass(frozen=True)
class Work:
    """``run`` processes ``items`` of some unit, and returns only when the device has finished."""

    run: Callable[[], Any]
    items: float


@dataclass(frozen=True)
class Rate:
    """Items a second: the median of the rounds, and the slowest and the fastest."""

    median: float
    low: float
    high: float


def time_side_by_side[Name](
    contenders: Mapping[Name, Work], *, rounds: int, seconds: float = 0.1
) -> dict[Name, Rate]:
    """In each round the contenders take turns, each repeating its work for ``seconds`` or more.

    Each should have run once before, if it has anything to compile.
    """
    rates: dict[Name, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            _wait_until_idle()
            rates[name].append(_rate(work, seconds))
    return {name: Rate(median(each), min(each), max(each)) for name, each in rates.items()}


def _wait_until_idle() -> None:
    """A thread pool may spin for a fifth of a second after its work, on the next one's cores."""
    for _ in range(_MOST_NAPS):
        start = process_time()
        sleep(_NAP_SECONDS)
        if process_time() - start < _NAP_SECONDS / 10:
            return


def _rate(work: Work, seconds: float) -> float:
    """The first run wakes the threads and fills the caches, so it counts only if it is long."""
    start = perf_counter()
    work.run()
    if (elapsed := perf_counter() - start) >= 2 * seconds:
        return work.items / elapsed
    start, items = perf_counter(), 0.0
    while True:
        work.run()
        items += work.items
        if (elapsed := perf_counter() - start) >= seconds:
            return items / elapsed
