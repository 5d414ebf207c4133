"""A CUDA kernel as a value: its source, and a launch whose arguments are checked against it."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import numpy as np

COMPILER_OPTIONS = ("-std=c++17",)

_DTYPES: dict[str, np.dtype[Any]] = {
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "float2": np.dtype(np.complex64),
    "unsigned short": np.dtype(np.uint16),
}


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    dtype: np.dtype[Any] | None
    """None for a struct."""
    is_pointer: bool

    def check(self, value: Any) -> Any:
        """The value as the kernel takes it. CuPy itself checks neither types nor strides."""
        if self.dtype is None:
            return value
        if not self.is_pointer:
            # Only from a Python number does NumPy refuse a value that is out of range.
            return self.dtype.type(value.item() if isinstance(value, np.generic) else value)
        if value.dtype != self.dtype or not value.flags.c_contiguous:
            raise TypeError(f"{self.name} must be a contiguous array of {self.dtype}.")
        return value


@dataclass(frozen=True, eq=False)
class Kernel:
    """The function ``name`` of ``name.cu``, with the constants and types that it leaves open."""

    name: str
    threads: int
    shared_bytes: int
    settings: tuple[tuple[str, int | str], ...]

    @classmethod
    @cache
    def of(cls, name: str, threads: int, shared_bytes: int = 0, **settings: int | str) -> Self:
        return cls(name, threads, shared_bytes, tuple(settings.items()))

    @cached_property
    def source(self) -> str:
        """One text with no includes, so that CuPy's cache notices a change in any header."""
        preamble = "".join(
            f"using {name} = {value};\n"
            if isinstance(value, str)
            else f"constexpr int {name} = {value:d};\n"
            for name, value in (("THREADS", self.threads), *self.settings)
        )
        folder = Path(str(files("fastasc.kernels.cuda")))
        return preamble + _with_includes(folder / f"{self.name}.cu", set())

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        (signature,) = re.findall(rf"__global__[^;{{]*?\b{self.name}\((.*?)\)", self.source, re.S)
        aliases = {name: value for name, value in self.settings if isinstance(value, str)}
        parameters = []
        for declaration in signature.split(","):
            *words, name = declaration.replace("*", " ").split()
            kind = " ".join(word for word in words if word != "const")
            parameters.append(
                Parameter(name, _DTYPES.get(aliases.get(kind, kind)), "*" in declaration)
            )
        return tuple(parameters)

    def bind(self, blocks: int, /, **arguments: Any) -> "Launch":
        """A launch with the arguments named as in the source."""
        if arguments.keys() != self._names:
            wrong = sorted(arguments.keys() ^ self._names)
            raise TypeError(f"Missing or unknown arguments of {self.name}: {wrong}.")
        if blocks < 1:
            raise ValueError(f"A launch of {self.name} needs a block.")
        checked = [parameter.check(arguments[parameter.name]) for parameter in self.parameters]
        return Launch(self, int(blocks), tuple(checked))

    @cached_property
    def _names(self) -> set[str]:
        return {parameter.name for parameter in self.parameters}


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    blocks: int
    arguments: tuple[Any, ...]
    """Device arrays for pointers; NumPy scalars, or one-element arrays for structs."""


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


def _with_includes(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)
    return re.sub(
        r'#include "(.*)"\n',
        lambda match: _with_includes((path.parent / match[1]).resolve(), seen),
        path.read_text(encoding="utf-8").replace("#pragma once\n", ""),
    )
