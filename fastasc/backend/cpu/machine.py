"""The kernels that suit this processor, and the threads that run them."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from fastasc.errors import DeviceError

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Kernels

_PACKAGE = "fastasc.kernels.cpu"


class Machine:
    """By default, the fastest kernels on all the cores that the process may use."""

    def __init__(
        self, threads: int | None = None, instruction_set: str | None = None, *, fp32: bool = False
    ) -> None:
        usable = instruction_sets()
        self.instruction_set = instruction_set or usable[0]
        if self.instruction_set not in usable:
            raise DeviceError(f"This CPU cannot run {instruction_set}: use {' or '.join(usable)}.")
        self.threads = threads or _usable_cores()
        self.kernels = _load(self.instruction_set)
        self.team = self.kernels.Team(self.threads)

    @property
    def description(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"CPU ({self.instruction_set}, {threads}, fp32)"


def instruction_sets() -> tuple[str, ...]:
    """The builds of the kernels that this CPU can run, the fastest first."""
    runnable = _load("baseline").instruction_sets()
    # A build for several architectures at once, as on macOS, has only the baseline.
    return tuple(name for name in runnable if find_spec(f"{_PACKAGE}.{name}"))


def _load(instruction_set: str) -> Kernels:
    try:
        return cast("Kernels", import_module(f"{_PACKAGE}.{instruction_set}"))
    except ModuleNotFoundError as error:
        raise DeviceError(
            f"The CPU kernels are not built ({error}). In a clone, run `pip install -e .`."
        ) from error


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
