"""An ``.npz`` of a JSON header and arrays, with no pickle: the form of models and checkpoints."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Floats, Layer
from fastasc.data.frame_files import NPY_ERRORS
from fastasc.data.outputs import replacing

type Header = dict[str, Any]

DAMAGE = (
    *NPY_ERRORS,
    *(zipfile.BadZipFile, zlib.error, OSError, RuntimeError, MemoryError),
    *(LookupError, AttributeError),
)


def write_archive(path: Path, kind: str, header: Header, arrays: Mapping[str, Any]) -> None:
    """The header is the first member, and is named for the kind of file."""
    text = json.dumps(header, default=np.generic.item)
    members: dict[str, Any] = {kind: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path, durable=True) as file:
        np.savez(file, **members)


class Archive:
    """An open one. Reading it raises one of ``DAMAGE`` if it is not sound."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self._members = members

    @property
    def unpacked_bytes(self) -> int:
        return sum(member.file_size for member in self._members.infolist())

    def array(self, name: str) -> NDArray[Any]:
        with self._members.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1) or not np.isfinite(values).all():  # the end checks the CRC
                raise ValueError(f"{name} is not an array of finite numbers")
        return values

    def header(self, kind: str) -> Header:
        return dict(json.loads(self.array(kind).tobytes()))

    def layers(self, count: int, prefix: str = "") -> tuple[Layer, ...]:
        return tuple(
            Layer(self.array(f"{prefix}weights{index}"), self.array(f"{prefix}bias{index}"))
            for index in range(count)
        )


def arrays_of(layers: Iterable[Layer], prefix: str = "") -> dict[str, Floats]:
    """Under the names that ``Archive.layers`` reads."""
    arrays: dict[str, Floats] = {}
    for index, layer in enumerate(layers):
        arrays |= {f"{prefix}weights{index}": layer.weights, f"{prefix}bias{index}": layer.bias}
    return arrays
