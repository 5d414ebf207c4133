"""Sends values that hold examples to workers, without sending the frames each time."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from fastasc.backend.values import Clips, Indices
from fastasc.data.dataset import Clip
from fastasc.learning.examples import Examples


class OutOfReach(Exception):
    """The folder cannot be written, a worker does not see it, or its run has ended."""


@dataclass(frozen=True, eq=False)
class Shelf:
    """Examples in a temporary folder, which the workers that see it map."""

    folder: Path
    clips: tuple[Clip, ...]
    starts: Indices
    lengths: Indices

    @classmethod
    @contextmanager
    def of(cls, examples: Examples) -> Iterator[Self]:
        frames = examples.frames
        with ExitStack() as stack:
            with _reaching():
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="fastasc-"))).absolute()
                np.save(folder / "frames.npy", frames.values)
                with (folder / "moments").open("wb") as file:
                    file.writelines(moments.data for moments in examples.moments)
            yield cls(folder, examples.clips, frames.starts, frames.lengths)

    def examples(self) -> Examples:
        with _reaching():
            values = np.asarray(np.load(self.folder / "frames.npy", mmap_mode="r"))
            moments = np.asarray(np.memmap(self.folder / "moments", np.float64, "r"))
        by_clip = tuple(moments.reshape(len(self.clips), 2, -1))
        return Examples(self.clips, Clips(values, self.starts, self.lengths), by_clip)

    def require_in_use(self) -> None:
        with _reaching():
            self.folder.stat()


def bare(examples: Examples) -> Examples:
    """With no more of each clip than a worker needs."""
    return replace(examples, clips=tuple(Clip(Path(), label) for label in examples.labels))


def pack(value: object, whole: Examples) -> bytes:
    """Any examples within ``value`` become their positions in ``whole``."""
    positions = {clip: position for position, clip in enumerate(whole.clips)}

    class Packer(pickle.Pickler):
        def persistent_id(self, part: object) -> list[int] | None:
            return [positions[clip] for clip in part.clips] if isinstance(part, Examples) else None

    Packer(parcel := BytesIO()).dump(value)
    return parcel.getvalue()


def unpack(parcel: bytes, whole: Examples) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, positions: list[int]) -> Examples:
            return whole.take([whole.clips[position] for position in positions])

    return Unpacker(BytesIO(parcel)).load()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutOfReach(error) from error
