"""The kernels that suit this processor, and the threads that run them."""

from __future__ import annotations

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from fastasc.backend.cpu.tile_check import tiles_give_known_answers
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
        self.threads = threads or usable_cores()
        self.kernels = _load(self.instruction_set)
        self.team = self.kernels.Team(self.threads)
        self._fp32 = fp32

    @property
    def bf16(self) -> bool:
        """Whether training uses AMX. It is opened when first asked for, so inference never does."""
        return not self._fp32 and _open_tiles(self.kernels)

    @property
    def description(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        precision = "bf16 training on AMX" if self.bf16 else "fp32"
        return f"CPU ({self.instruction_set}, {threads}, {precision})"


@cache
def instruction_sets() -> tuple[str, ...]:
    """The builds of the kernels that this CPU can run, the fastest first."""
    runnable = _load("baseline").instruction_sets()
    # A build for several architectures at once, as on macOS, has only the baseline.
    return tuple(name for name in runnable if find_spec(f"{_PACKAGE}.{name}"))


@cache
def _load(instruction_set: str) -> Kernels:
    try:
        return cast("Kernels", import_module(f"{_PACKAGE}.{instruction_set}"))
    except ModuleNotFoundError as error:
        raise DeviceError(
            f"The CPU kernels are not built ({error}). In a clone, run `pip install -e .`."
        ) from error


@cache
def _open_tiles(kernels: Kernels) -> bool:
    if not kernels.open_tiles():
        return False
    if tiles_give_known_answers(kernels):
        return True
    warnings.warn(
        "AMX gives wrong products in a known-answer check, so training is in fp32. "
        "Please report this with the names of the processor and the compiler.",
        stacklevel=1,
    )
    return False


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
