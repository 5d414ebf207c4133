"""Times a contest, and words its result as Markdown."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from contests import OURS, Contenders
from threadpoolctl import threadpool_limits

from fastasc.backend import select_backend
from fastasc.benchmark.timing import Rate, time_side_by_side

_LIBRARIES = "numpy scipy torch jax onnxruntime audioflux librosa soxr scikit-learn"


def hardware(device: str) -> str:
    names, versions = [], []
    with suppress(OSError):
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    for library in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions.append(f"{library} {version(library)}")
    processor = names[0] if names else platform.machine()
    return f"{processor}: {select_backend(device).description}; {', '.join(versions)}."


def race(contenders: Contenders, rounds: int) -> dict[str, Rate]:
    """Of each peer's settings, only the fastest is kept."""
    with threadpool_limits(1, "blas"):  # NumPy's products are small, or split among threads
        rates = time_side_by_side(contenders, rounds=rounds)
    slowest_first = sorted(rates, key=lambda name: rates[name].median)
    best = {name.split(" (")[0]: name for name in slowest_first}
    return {name: rate for name, rate in rates.items() if name in best.values()}


def table(title: str, rates: dict[str, Rate]) -> str:
    ours = [name for name in rates if name.startswith(OURS)]
    rows = [[title, "Median", "Range", *(f"{name} ÷ this" for name in ours)]]
    rows.append(["---", *["--:"] * (2 + len(ours))])
    for name, rate in rates.items():
        ratios = (f"{rates[each].median / rate.median:.2f}" for each in ours)
        rows.append([name, f"{rate.median:,.0f}", f"{rate.low:,.0f}–{rate.high:,.0f}", *ratios])
    return "".join(f"\n| {' | '.join(row)} |" for row in rows)
