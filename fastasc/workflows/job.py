"""What the verbs share: a device, and how files are read on it."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array
from fastasc.data.files import holds_frames
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError
from fastasc.frontend.extractor import Extractor
from fastasc.frontend.logmel import LogMel
from fastasc.learning.model import READS_NO_AUDIO, Model
from fastasc.learning.scoring import Scorer, Tally
from fastasc.workflows.progress import Meter, Progress

if TYPE_CHECKING:
    from fastasc.data.dataset import Clip
    from fastasc.learning.examples import Examples

_BYTES_WORTH_A_GPU = 2**24
"""The CPU is done with fewer before CuPy has been imported and the GPU checked."""


@dataclass(frozen=True)
class Job:
    backend: Backend
    threads: int | None
    channel: int | None
    progress: Progress | None

    @classmethod
    def open(
        cls,
        device: Device,
        threads: int | None,
        precision: Precision,
        channel: int | None,
        progress: Progress | None,
    ) -> Job:
        backend = select_backend(device, threads=threads, precision=precision)
        return cls(backend, threads, channel, progress)

    def frames(self, front_end: LogMel, paths: Sequence[Path]) -> Iterator[Iterator[Array]]:
        """Each file's frames in blocks, which raise an InputError if the file is bad."""
        extractor = Extractor(self.backend, front_end, self.channel, self.threads)
        return Meter(self.progress, "Reading", len(paths)).over(extractor.frames_of(paths))

    def rows(self, front_end: LogMel, paths: Sequence[Path]) -> Iterator[Iterator[Array]]:
        return (front_end.rows(self.backend, frames) for frames in self.frames(front_end, paths))

    def tallies(self, model: Model, paths: Sequence[Path]) -> Iterator[Tally]:
        require_readable(model, paths)
        return Scorer(self.backend, model.judge).tallies(self.rows(model.front_end, paths))

    def examples(self, front_end: LogMel, clips: Sequence[Clip], *, skip_bad: bool) -> Examples:
        """The clips that can be read and are not silent."""
        from fastasc.learning.examples import example_writer  # prediction does not pay for it

        bad, silent = {}, []
        files = self.rows(front_end, [clip.path for clip in clips])
        with example_writer(front_end.width) as writer:
            for clip, blocks in zip(clips, files, strict=True):
                try:
                    if not writer.add(clip, map(self.backend.to_host, blocks)):
                        silent.append(clip)
                except InputError as error:
                    bad[clip] = str(error)
            report_left_out(clips, bad, silent, skip_bad=skip_bad)
            return writer.examples().held_by(self.backend)


def require_readable(model: Model, paths: Sequence[Path]) -> None:
    if not model.reads_audio and (
        audio := [p for p in paths if not (holds_frames(p) or p.is_dir())]
    ):
        raise InputError(f"{audio[0]} is audio. {READS_NO_AUDIO}")


def require_not_an_input(output: Path, inputs: Sequence[Path]) -> None:
    """Under any of its names: a link to an input is that input."""
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is one of the inputs. Choose another name for the output.")


def device_for(files: Sequence[Path], device: Device) -> Device:
    """``auto`` stays on the CPU for files that are too small to repay a GPU's start."""
    totals = accumulate(path.stat().st_size for path in files if path.is_file())
    is_small = device == "auto" and all(total < _BYTES_WORTH_A_GPU for total in totals)
    return "cpu" if is_small else device


def warn_of_known_clips(
    tested: Collection[Clip],
    trained_on: Set[int] = frozenset(),
    source_trained_on: Set[int] = frozenset(),
) -> None:
    for who, known, advice in (
        ("model", trained_on, "Use other clips, crossval, or the same --fold for train and eval."),
        ("source model", source_trained_on - trained_on, "Train the source on other clips."),
    ):
        if known and (seen := sum(clip.fingerprint in known for clip in tested)):
            warnings.warn(
                f"The {who} was trained on {seen:,} of these {len(tested):,} clips, so the score "
                f"flatters it. {advice}",
                stacklevel=3,
            )


def report_left_out(
    clips: Sequence[Clip], bad: dict[Clip, str], silent: list[Clip], *, skip_bad: bool
) -> None:
    """Stop at bad files unless told to skip them, and say which clips go unused."""
    if bad:
        causes = "".join(f"\n  {clip.path}: {cause}" for clip, cause in bad.items())
        message = f"{counted(len(bad), 'file')} of {len(clips):,} cannot be used:{causes}"
        if not skip_bad:
            raise InputError(f"{message}\nMend or remove them, or use --skip-bad.")
        warnings.warn(message, stacklevel=2)
    if silent:
        names = some_of(clip.path for clip in silent)
        warnings.warn(f"Left out, as they are silent: {names}.", stacklevel=2)
    if len(bad) + len(silent) == len(clips):
        raise InputError("No clip is left: each is silent or cannot be read.")
