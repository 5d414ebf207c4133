"""What the verbs share: a device or an executor, and how files are read there."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.protocol import Backend
from fastasc.data.files import Sound, holds_frames
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.extractor import Extractor
from fastasc.frontend.source import Source
from fastasc.learning.head import Head
from fastasc.learning.model import READS_NO_AUDIO, Model
from fastasc.learning.predictor import Predictor
from fastasc.learning.recipe import Recipe
from fastasc.learning.scoring import ClipScores, Scorer, scores_by_clip
from fastasc.workflows.progress import Meter, Progress

if TYPE_CHECKING:
    from fastasc.augment.copies import Augmentation
    from fastasc.data.dataset import Clip
    from fastasc.learning.examples import Examples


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
            if not job._opens_late:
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

    @property
    def _opens_late(self) -> bool:
        """CuPy takes a second to start, which is better spent once files are being decoded."""
        return self.device != "cpu" and "cupy" not in sys.modules and bool(find_spec("cupy"))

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

    def frames(self, source: Source, sounds: Sequence[Sound]) -> Iterator[Batch]:
        """The files' frames, in batches on this job's own device."""
        backend = cast(Backend, _UnopenedGpu(self)) if self._opens_late else self.backend
        extractor = Extractor(backend, source, self.channel, self.threads, self.folder)
        meter = Meter(self.progress, "Reading", len(sounds))
        for batch in extractor.batches(sounds):
            yield batch
            for _ in batch.lengths if batch.last else ():
                meter.advance(1)

    def rows(
        self, source: Source, sounds: Sequence[Sound], augmentation: Augmentation | None = None
    ) -> Generator[Batch, None, None]:
        halo, make = source.rows.halo(), augmentation.rows_of if augmentation else None
        frames = self.frames(source, sounds)
        return (source.rows_of(self.backend, batch, halo, make) for batch in frames)

    def scores(self, model: Model, sounds: Sequence[Sound]) -> Generator[ClipScores, None, None]:
        """Each file's scores in order, from this process or the executor's workers."""
        require_readable(model, sounds)
        return self.each(partial(_scores, model.front_end, model.predictor, model.head), sounds)

    def recordings(self, source: Source, clips: Sequence[Clip], *, skip_bad: bool) -> Examples:
        """All the frames of the clips that can be read, silence too, mapped on the host."""
        from fastasc.learning.examples import collect_examples

        frames = self.frames(source, [clip.sound for clip in clips])
        on_host = (
            replace(b, values=self.backend.to_host(b.values)) if len(b.values) else b
            for b in frames
        )
        with closing(on_host):
            examples, bad, _ = collect_examples(
                CpuBackend(threads=1), clips, on_host, in_memory=all(c.in_memory for c in clips)
            )
        report_left_out(clips, bad, [], skip_bad=skip_bad)
        assert examples
        return examples

    def training_examples(
        self, recipe: Recipe, clips: Sequence[Clip], trained: int, *, skip_bad: bool
    ) -> Examples:
        """With the degraded copies that the recipe wants, if a fit is to so many of the clips."""
        from fastasc.augment.waveforms import with_copies  # prediction does not pay for it

        if not recipe.augment:
            return self.examples(recipe.front_end, clips, skip_bad=skip_bad)
        source, augmentation = with_copies(recipe.front_end, trained)
        if source is not recipe.front_end and any(holds_frames(clip.sound) for clip in clips):
            raise InputError("A backbone's copies are made of audio, not frames. Turn augment off.")
        return self.examples(source, clips, skip_bad=skip_bad, augmentation=augmentation)

    def examples(
        self,
        source: Source,
        clips: Sequence[Clip],
        *,
        skip_bad: bool,
        augmentation: Augmentation | None = None,
    ) -> Examples:
        """The clips that can be read and are not silent, with any degraded copies of their rows."""
        from fastasc.data.dataset import Sounds  # prediction does not pay for these
        from fastasc.learning.examples import collect_examples

        sounds, in_memory = Sounds(clips), any(clip.in_memory for clip in clips)
        if self.executor:
            sent = self.each(partial(_rows_to_send, source, augmentation), sounds)
            rows = (batch for own in sent for batch in own)
        else:
            rows = self.rows(source, sounds, augmentation)
        with closing(rows):
            started = chain([next(rows)], rows)  # so that a GPU opens while files are read
            backend = CpuBackend(threads=1) if self.executor else self.backend
            examples, bad, silent = collect_examples(backend, clips, started, in_memory=in_memory)
        report_left_out(clips, bad, silent, skip_bad=skip_bad)
        assert examples
        return examples


class _UnopenedGpu:
    """It answers what readers ask before they start. Any other call opens the job's backend."""

    processor = "cuda"

    def __init__(self, job: Job) -> None:
        self._job = job

    def for_readers(self, count: int) -> None:
        return None

    def __getattr__(self, name: str) -> object:
        return getattr(self._job.backend, name)


def _listed[Item, Result](
    work: Callable[[Job, Sequence[Item]], Iterable[Result]], job: Job, share: Sequence[Item]
) -> list[Result]:
    return [*work(job, share)]


def _scores(
    source: Source, predictor: Predictor, head: Head, job: Job, sounds: Sequence[Sound]
) -> Iterator[ClipScores]:
    scorer = None
    for rows in job.rows(source, sounds):
        scorer = scorer or Scorer(job.backend, predictor)
        yield from scores_by_clip(scorer, head, rows)


def _rows_to_send(
    source: Source, augmentation: Augmentation | None, job: Job, sounds: Sequence[Sound]
) -> Iterator[list[Batch]]:
    """Each file's rows on the host, as batches of its own."""
    blocks = []
    for batch in job.rows(source, sounds, augmentation):
        copies = batch.copies.on_host(job.backend) if batch.copies else None
        for index, rows in enumerate(batch.on_host(job.backend)):
            problems = {0: batch.problems[index]} if index in batch.problems else {}
            own = Batch.single(copies[index]) if copies and len(rows) else None
            blocks.append(
                replace(Batch.single(rows, last=batch.last), problems=problems, copies=own)
            )
            if batch.last:
                yield blocks
                blocks = []


def require_readable(model: Model, sounds: Sequence[Sound]) -> None:
    for sound in () if model.reads_audio else sounds:
        if not (holds_frames(sound) or (isinstance(sound, Path) and sound.is_dir())):
            raise InputError(f"{sound} is audio. {READS_NO_AUDIO}")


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
