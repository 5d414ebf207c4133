"""Times pieces of work side by side, so that a noisy machine disturbs them all alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from time import perf_counter

_WARM_UP_SECONDS = 0.05


@dataclass(frozen=True)
class Work:
    """``run`` processes ``items`` of some unit, and returns only when the device has finished."""

    run: Callable[[], object]
    items: float


@dataclass(frozen=True)
class Rate:
    """Items a second: the median of the rounds, and the slowest and the fastest."""

    median: float
    low: float
    high: float


def time_side_by_side(
    contenders: Mapping[str, Work], *, rounds: int = 7, seconds: float = 0.1
) -> dict[str, Rate]:
    """In each round the contenders take turns, each repeating its work for ``seconds`` or more."""
    for work in contenders.values():
        work.run()  # compiles
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            _rate(work, _WARM_UP_SECONDS)  # until the last one's threads have stopped spinning
            rates[name].append(_rate(work, seconds))
    return {name: Rate(median(each), min(each), max(each)) for name, each in rates.items()}


def _rate(work: Work, seconds: float) -> float:
    start, items = perf_counter(), 0.0
    while True:
        work.run()
        items += work.items
        if (elapsed := perf_counter() - start) >= seconds:
            return items / elapsed
