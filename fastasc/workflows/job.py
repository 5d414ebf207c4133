"""What the verbs share: a device or an executor, and how files are read there."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Floats
from fastasc.data.files import InMemory, Sound, bytes_in, holds_frames
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError
from fastasc.frontend.extractor import Extractor, or_raise
from fastasc.frontend.logmel import LogMel
from fastasc.learning.judge import Judge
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
    device: Device
    threads: int | None
    precision: Precision
    channel: int | None
    progress: Progress | None
    executor: Executor | None = None
    folder: Path | None = None
    """On a worker, where the caller's relative paths start."""

    @classmethod
    def open(
        cls,
        device: Device,
        threads: int | None,
        precision: Precision,
        channel: int | None,
        progress: Progress | None,
        executor: Executor | None = None,
    ) -> Job:
        job = cls(device, threads, precision, channel, progress, executor)
        if executor is None:
            _ = job.backend  # a missing device is reported before any work is done
        elif not isinstance(executor, Executor):
            raise InputError(
                f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
                "For Dask, pass client.get_executor()."
            )
        return job

    @cached_property
    def backend(self) -> Backend:
        return select_backend(self.device, threads=self.threads, precision=self.precision)

    def for_worker(self) -> Job:
        """An executor runs a task on each core, so by default a task keeps to one."""
        threads = 1 if self.threads is None else self.threads
        return replace(self, threads=threads, progress=None, executor=None, folder=Path.cwd())

    def locate(self, path: Path) -> Path:
        return self.folder / path if self.folder else path

    def each[Item, Result](
        self, work: Callable[[Job, Sequence[Item]], Iterable[Result]], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """What ``work`` makes of each item, in order. An executor's workers take a share each.

        Closing the generator cancels the shares that have not begun.
        """
        if self.executor is None:
            yield from work(self, items)
            return
        from fastasc.workflows.parallel import batches_of, ordered_map

        task = partial(_listed, work, self.for_worker())
        meter = Meter(self.progress, "Reading", len(items))
        with closing(ordered_map(self.executor, task, batches_of(items))) as shares:
            yield from meter.over(chain.from_iterable(shares))

    def frames(self, front_end: LogMel, sounds: Sequence[Sound]) -> Iterator[Iterator[Array]]:
        """Each file's frames in blocks, which raise an InputError if the file is bad."""
        extractor = Extractor(self.backend, front_end, self.channel, self.threads)
        files = extractor.frames_of([self.locate(s) if isinstance(s, Path) else s for s in sounds])
        if self.folder:
            files = map(self._as_named, files, sounds)
        return Meter(self.progress, "Reading", len(sounds)).over(files)

    def rows(self, front_end: LogMel, sounds: Sequence[Sound]) -> Iterator[Iterator[Array]]:
        return (front_end.rows(self.backend, frames) for frames in self.frames(front_end, sounds))

    def tallies(self, model: Model, sounds: Sequence[Sound]) -> Generator[Tally, None, None]:
        require_readable(model, sounds)
        judge = model.judge
        with closing(self.each(partial(_sums, model.front_end, judge), sounds)) as sums:
            yield from (Tally(judge, *each) for each in sums)

    def examples(self, front_end: LogMel, clips: Sequence[Clip], *, skip_bad: bool) -> Examples:
        """The clips that can be read and are not silent."""
        from fastasc.learning.examples import example_writer  # prediction does not pay for it

        bad, silent = {}, []
        files = self.each(partial(_host_rows, front_end), [clip.sound for clip in clips])
        in_memory = any(clip.in_memory for clip in clips)
        with closing(files), example_writer(front_end.width, in_memory=in_memory) as writer:
            for clip, blocks in zip(clips, files, strict=True):
                try:
                    if not writer.add(clip, map(or_raise, blocks)):
                        silent.append(clip)
                except InputError as error:
                    bad[clip] = str(error)
            report_left_out(clips, bad, silent, skip_bad=skip_bad)
            examples = writer.examples()
        return examples if self.executor else examples.held_by(self.backend)

    def _as_named(self, blocks: Iterator[Array], sound: Sound) -> Iterator[Array]:
        """A remedy that names the file does so as the caller did."""
        try:
            yield from blocks
        except InputError as error:
            if isinstance(sound, InMemory) or sound.is_absolute():
                raise
            raise InputError(str(error).replace(f"{self.folder}/", "")) from error


def _listed[Item, Result](
    work: Callable[[Job, Sequence[Item]], Iterable[Result]], job: Job, share: Sequence[Item]
) -> list[Result]:
    return [*work(job, share)]


def _sums(
    front_end: LogMel, judge: Judge, job: Job, sounds: Sequence[Sound]
) -> Iterator[tuple[Array, int, str | None]]:
    """Each file's tally without the judge, which a worker need not send back."""
    for tally in Scorer(job.backend, judge).tallies(job.rows(front_end, sounds)):
        yield tally.sums, tally.frames, tally.problem


def _host_rows(
    front_end: LogMel, job: Job, sounds: Sequence[Sound]
) -> Iterator[Iterable[Floats | InputError]]:
    """A bad file's blocks end with the reason. A worker reads them all, to send them."""

    def on_host(blocks: Iterator[Array]) -> Iterator[Floats | InputError]:
        try:
            yield from map(job.backend.to_host, blocks)
        except InputError as error:
            yield error

    files = map(on_host, job.rows(front_end, sounds))
    return map(list, files) if job.folder else files


def require_readable(model: Model, sounds: Sequence[Sound]) -> None:
    for sound in () if model.reads_audio else sounds:
        if not (holds_frames(sound) or (isinstance(sound, Path) and sound.is_dir())):
            raise InputError(f"{sound} is audio. {READS_NO_AUDIO}")


def device_for(sounds: Sequence[Sound], device: Device) -> Device:
    """``auto`` stays on the CPU for files that are too small to repay a GPU's start."""
    totals = accumulate(bytes_in(s) for s in sounds if isinstance(s, InMemory) or s.is_file())
    is_small = device == "auto" and all(total < _BYTES_WORTH_A_GPU for total in totals)
    return "cpu" if is_small else device


def report_left_out(
    clips: Sequence[Clip], bad: dict[Clip, str], silent: list[Clip], *, skip_bad: bool
) -> None:
    """Stop at bad files unless told to skip them, and say which clips go unused."""
    if bad:
        causes = "".join(f"\n  {clip.path}: {cause}" for clip, cause in bad.items())
        noun = "clip" if clips[0].in_memory else "file"
        message = f"{counted(len(bad), noun)} of {len(clips):,} cannot be used:{causes}"
        if not skip_bad:
            raise InputError(f"{message}\nMend or remove them, or use --skip-bad.")
        warnings.warn(message, stacklevel=2)
    if silent:
        names = some_of(clip.path for clip in silent)
        warnings.warn(f"Left out, as they are silent: {names}.", stacklevel=2)
    if len(bad) + len(silent) == len(clips):
        raise InputError("No clip is left: each is silent or cannot be read.")
