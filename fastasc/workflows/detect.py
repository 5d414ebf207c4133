"""Finds events in recordings of any length, or in live sound."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import count, pairwise, tee
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.arrays import on_host
from fastasc.backend.values import Array
from fastasc.data.audio import STREAM, open_stream
from fastasc.data.events import Event
from fastasc.data.files import PathLike, Sound, as_path, holds_frames
from fastasc.data.limits import LARGEST_SAMPLE, require_number, require_type
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.source import grid_of
from fastasc.frontend.waveforms import as_waveform
from fastasc.learning.detection import EventFinder, require_detector
from fastasc.learning.model import BAD_SAMPLE, Model
from fastasc.learning.model_file import as_model
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job
from fastasc.workflows.predict import sounds_to_label
from fastasc.workflows.progress import Progress
from fastasc.workflows.reporting import require_free_report, write_detections

_LIVE_SECONDS = 0.5
"""Of live sound in a piece."""


def detect(
    model: PathLike | Model,
    recordings: PathLike | BinaryIO | Iterable[PathLike] | Iterable[Array],
    sample_rate: int | None = None,
    *,
    threshold: float | None = None,
    clips: PathLike | None = None,
    plot: PathLike | None = None,
    between: tuple[float, float] | None = None,
    report: PathLike | None = None,
    force: bool = False,
    channels: int = 1,
    sample_format: str = "s16",
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
    on_result: Callable[[Event], None] | None = None,
    keep: bool = True,
) -> list[Event]:
    """The events that a detector finds, by recording and then by their start. They may overlap.

    ``recordings`` are files and folders, mono waveforms at ``sample_rate`` hertz, or a binary
    stream. That holds WAV, or raw samples with this rate, ``channels`` and ``sample_format``.
    ``threshold`` is the least confidence of an event, in place of each class's own.

    ``clips`` is a new folder for the sound of each event. ``plot`` is a picture of one recording,
    or of its part ``between`` two times in seconds. ``report`` is an HTML file on which to listen
    to the events. None of them replaces a file without ``force``.

    ``on_result`` is given each event as soon as it is known, and with ``keep=False`` the returned
    list stays empty. A file that cannot be read raises an InputError, or with ``skip_bad`` warns.
    """
    require_type("on_result", on_result, Callable | None, "a function")
    stream: Any = recordings if hasattr(recordings, "read") else None
    if getattr(recordings, "ndim", None) == 1:
        recordings = [recordings]
    sounds = [STREAM] if stream else sounds_to_label(recordings, sample_rate, None, None)
    outputs = Outputs.checked(sounds, clips, plot, between, report, force=force, inputs=[model])
    model = with_threshold(as_model(model), threshold)
    device = device_to_score(device, threads, sounds, model.recipe.source, model.predictor)
    job = Job.open(device, threads, precision, channel, progress)
    live = stream and live_frames(job, model, stream, sample_rate, channels, sample_format)
    found = []
    for recording in search(job, model, sounds, outputs, live):
        try:
            for event in recording.events:
                found += [event] * keep
                if on_result:
                    on_result(event)
        except InputError as error:
            if not skip_bad:
                raise
            warnings.warn(str(error), stacklevel=2)
    return found


def with_threshold(model: Model, threshold: float | None) -> Model:
    """The detector, with any one threshold for all classes. No floor may lie above that."""
    head, _ = require_detector(model)
    if threshold is None:
        return model
    require_number("threshold", threshold, 0, 1)
    smoothing = tuple(replace(each, floor=min(each.floor, threshold)) for each in head.smoothing)
    thresholds = (float(threshold),) * len(smoothing)
    return replace(model, head=replace(head, thresholds=thresholds, smoothing=smoothing))


@dataclass(frozen=True)
class Outputs:
    """What is written of each recording, besides its events."""

    clips: Path | None = None
    names: dict[Path, str] = field(default_factory=dict)
    """How the clips of each recording begin, by its absolute path."""
    plot: PathLike | None = None
    between: tuple[float, float] = (0.0, math.inf)
    report: PathLike | None = None
    """It is written after the last recording."""
    detections: dict[Sound, list[Event]] = field(default_factory=dict)
    """For the report, of each recording that was read to its end."""

    @classmethod
    def checked(
        cls,
        sounds: Sequence[Sound],
        clips: PathLike | None,
        plot: PathLike | None,
        between: tuple[float, float] | None,
        report: PathLike | None,
        *,
        force: bool,
        inputs: Sequence[object],
    ) -> "Outputs":
        """Refuse, before any work, what cannot be written."""
        require_free_report(report, force=force, inputs=[*inputs, *sounds])
        if report is not None and STREAM in sounds:
            raise InputError("A report is of files or arrays, as a stream cannot be heard again.")
        if plot is not None:
            from fastasc.plots.canvas import require_free_plot

            require_free_plot(plot, force=force, inputs=[*inputs, *sounds])
            if len(sounds) != 1:
                raise InputError("A plot is of one recording. Name that one alone.")
        if between and not (plot and np.shape(between) == (2,) and 0 <= between[0] < between[1]):
            raise InputError("--between takes a start and a later end in seconds, for --plot.")
        if clips is None:
            return cls(plot=plot, between=between or cls.between, report=report)
        folder = as_path(clips, "the path of a folder for the clips")
        files = [
            sound.absolute() for sound in sounds if isinstance(sound, Path) and sound != STREAM
        ]
        if len(files) < len(sounds):
            raise InputError("Clips are cut from files, and not from a stream or an array.")
        if folder.exists() and not (folder.is_dir() and (force or not any(folder.iterdir()))):
            raise InputError(f"{folder} exists. Name a new folder, or add to it with --force.")
        return cls(folder, _clip_names(files), plot, between or cls.between, report)


def _clip_names(files: Sequence[Path]) -> dict[Path, str]:
    """Their paths from the folder that holds them all. ``a.wav`` after ``a.flac`` is ``a~2``."""
    root = os.path.commonpath([file.parent for file in files] or [Path.cwd()])
    names, taken = {}, set()
    for file in dict.fromkeys(files):
        name = stem = "_".join(file.relative_to(root).with_suffix("").parts)
        numbers = count(2)
        while name.casefold() in taken:
            name = f"{stem}~{next(numbers)}"
        names[file] = name
        taken.add(name.casefold())
    return names


@dataclass(frozen=True)
class Recording:
    """A recording under search. Its ``events`` must be taken before the next one's."""

    path: Path
    events: Iterator[Event]
    """If the recording cannot be read, they end in an InputError that names it."""
    _finder: EventFinder

    @property
    def seconds(self) -> float:
        """Its length to the nearest frame, once the events have been taken."""
        return self._finder.seconds


def search(
    job: Job,
    model: Model,
    sounds: Sequence[Sound],
    outputs: Outputs | None = None,
    live: Iterator[Batch] | None = None,
) -> Iterator[Recording]:
    """Each of the sounds in turn. If the one sound is a stream, ``live`` has its frames."""
    if frames := next(filter(holds_frames, sounds), None):
        raise InputError(f"{frames} holds frames, which have no times. A detector reads audio.")
    blocks = live or (
        each for batch in job.frames(model.recipe.source, sounds) for each in _apart(batch)
    )
    for sound in sounds:
        finder = EventFinder(model, job.backend, in_order=not live)
        path = sound if isinstance(sound, Path) else Path(str(sound))
        is_file = path is sound and not live
        events = _events(job, model, finder, path, blocks, outputs or Outputs(), is_file=is_file)
        if outputs and outputs.report:
            events = _noted(events, partial(outputs.detections.__setitem__, sound))
        yield Recording(path, events, finder)
    if outputs and outputs.report and outputs.detections:
        write_detections(outputs.report, job, model, outputs.detections)


def _noted(events: Iterator[Event], note: Callable[[list[Event]], None]) -> Iterator[Event]:
    """The events as they come, which are noted unless they end in an error."""
    events, kept = tee(events)
    yield from events
    note([*kept])


def live_frames(
    job: Job, model: Model, stream: BinaryIO, rate: int | None, channels: int, sample_format: str
) -> Iterator[Batch]:
    audio, source = (
        open_stream(stream, rate, channels, sample_format, job.channel),
        model.recipe.source,
    )
    for piece in source.pieces(audio, _LIVE_SECONDS):
        yield source.frames_of(job.backend, [piece])


def _apart(batch: Batch) -> Iterator[Batch]:
    """A batch for each clip."""
    edges = pairwise([0, *batch.lengths.cumsum().tolist()])
    for index, (start, stop) in enumerate(edges):
        problems = {0: batch.problems[index]} if index in batch.problems else {}
        yield replace(Batch.single(batch.values[start:stop], last=batch.last), problems=problems)


def _events(
    job: Job,
    model: Model,
    finder: EventFinder,
    path: Path,
    blocks: Iterable[Batch],
    outputs: Outputs,
    *,
    is_file: bool,
) -> Iterator[Event]:
    from fastasc.data.clock import start_time

    if outputs.plot:
        from fastasc.plots.timeline import EventPlot

        picture = EventPlot(model, *outputs.between)
        blocks = map(partial(picture.add, job.backend), blocks)
    kept, located = [], job.locate(path)
    began = (
        start_time(located)
        if is_file and os.access(located, os.R_OK) and located.is_file()
        else None
    )
    try:
        for event in finder.events(blocks):
            event = replace(
                event, path=path, time=began and began + timedelta(seconds=round(event.start, 3))
            )
            kept += [event] * bool(outputs.clips or outputs.plot)
            yield event
        if outputs.plot:
            picture.draw(outputs.plot, path.name, kept, finder.seconds)
    except InputError as error:
        raise InputError(f"{'The stream' if path == STREAM else path}: {error}") from error
    if outputs.clips and kept:
        from fastasc.data.excerpts import write_clips

        write_clips(outputs.clips, path, outputs.names[path.absolute()], kept, job.channel)


class EventStream:
    """Finds events in a mono waveform that comes in chunks, on the CPU and in bounded memory.

    The events are those that ``detect`` finds in the whole. Each is given once it is over and
    the sound that its rows depend on has come, which takes 6 s for events of a second.
    """

    def __init__(
        self,
        model: PathLike | Model,
        sample_rate: float,
        *,
        threshold: float | None = None,
        threads: int | None = None,
    ) -> None:
        model = with_threshold(as_model(model), threshold)
        self._source, self._backend = model.recipe.source, select_backend("cpu", threads=threads)
        self._finder = EventFinder(model, self._backend, in_order=False)
        self._grid = grid_of(self._source, sample_rate)
        self._halo, self._waiting = self._grid.halo(), list[Array]()
        self._lacking = self._least = self._grid.size(_LIVE_SECONDS)
        self._is_over = False

    def push(self, chunk: Array) -> list[Event]:
        """Add the next samples, however many, and return the events that they settle."""
        chunk = on_host(as_waveform(chunk))
        if self._is_over:
            raise InputError("The stream has finished. Make a new one for more sound.")
        if not np.abs(chunk).max(initial=0) < LARGEST_SAMPLE:
            raise InputError(BAD_SAMPLE)
        events, most = [], self._grid.size()
        for start in range(0, len(chunk), most):
            self._waiting.append(np.array(chunk[start : start + most], np.float32))
            self._lacking -= len(self._waiting[-1])
            events += self._advance() if self._lacking <= 0 else []
        return events

    def finish(self) -> list[Event]:
        """End the sound, and return the events that were still open."""
        was_over, self._is_over = self._is_over, True
        return [] if was_over else self._advance()

    def _advance(self) -> list[Event]:
        samples = np.concatenate([np.empty(0, np.float32), *self._waiting])
        self._waiting, self._lacking = [], self._least
        block = self._halo.around(Batch.single(samples, last=self._is_over), np.concatenate)
        return self._finder.add(self._source.frames_of(self._backend, [self._grid.piece(block)]))
