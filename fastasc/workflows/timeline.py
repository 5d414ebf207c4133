"""Says what happens when, in a recording of any length or in live sound."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from io import TextIOBase
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Floats
from fastasc.data.audio import STREAM, open_stream
from fastasc.data.files import PathLike, as_path
from fastasc.data.limits import require_number
from fastasc.data.outputs import require_not_an_input
from fastasc.errors import InputError
from fastasc.frontend.extractor import Extractor
from fastasc.frontend.passages import Silence
from fastasc.frontend.steps import Stepper, unrolled
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.smoothing import SMOOTH_SECONDS, Smoother, Span
from fastasc.plots.canvas import require_plotting
from fastasc.plots.timeline import Bar, Spectrogram, draw_timeline
from fastasc.workflows.answer import SILENT, Stretch
from fastasc.workflows.job import Job, device_for, require_readable


def timeline(
    model: PathLike | Model,
    recording: PathLike | BinaryIO,
    *,
    smooth: float = SMOOTH_SECONDS,
    every: float | None = None,
    decision: Decision = "confidence",
    unknown_below: float = 0.0,
    plot: PathLike | None = None,
    rate: int | None = None,
    channels: int = 1,
    sample_format: str = "s16",
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
) -> Iterator[Stretch]:
    """The stretches of a file or a binary stream, end to end, each as soon as it is known.

    A label needs about ``smooth`` seconds of certainty, or longer with less, to interrupt another.
    Stretches also end at each multiple of ``every`` seconds. ``plot`` is drawn after the last.
    A stream holds WAV, or raw samples with this ``rate``, ``channels`` and ``sample_format``.
    """
    require_decision(decision)
    require_number("unknown_below", unknown_below, 0, 1)
    require_number("smooth", smooth, 0, math.inf)
    if every is not None:
        require_number("every", every, 0.5, math.inf)
    if isinstance(recording, TextIOBase):
        raise InputError('The stream holds text. Open it with "rb", or give sys.stdin.buffer.')
    wanted = "a file or a binary stream (Model.stream takes arrays)"
    path = STREAM if hasattr(recording, "read") else as_path(recording, wanted)
    if plot is not None:
        require_plotting(plot)
        require_not_an_input(Path(plot), [path])
    model = as_model(model)
    require_readable(model, [path])
    job = Job.open(device_for([path], device), threads, precision, channel, None)
    extractor = Extractor(job.backend, model.front_end, channel, threads)

    def blocks() -> Iterator[Floats]:
        try:
            if isinstance(recording, str | os.PathLike):
                for frames in extractor.frames_of([path]):
                    yield from map(job.backend.to_host, frames)
            else:
                audio = open_stream(recording, rate, channels, sample_format, channel)
                yield from map(job.backend.to_host, extractor.frames_as_heard(audio))
        except InputError as error:
            raise InputError(f"{'The stream' if path is STREAM else path}: {error}") from error

    labeller = _Labeller(model, job.backend, path, smooth, every, decision, unknown_below)
    return labeller.stretches(blocks()) if plot is None else labeller.plotted(blocks(), plot)


@dataclass(frozen=True)
class _Labeller:
    model: Model
    backend: Backend
    path: Path
    smooth: float
    every: float | None
    decision: Decision
    unknown_below: float

    def stretches(self, blocks: Iterable[Floats]) -> Iterator[Stretch]:
        front_end, start = self.model.front_end, 0.0
        for span in self._spans(blocks):
            stop = span.stop if isinstance(span, Span) else span
            if (end := stop * front_end.hop_length / front_end.sample_rate) > start:
                stretch, start = Stretch(self.path, start, end), end
                if isinstance(span, Span):
                    taxonomy = self.model.taxonomy
                    stretch = stretch.scored(span.probabilities, taxonomy, self.unknown_below)
                yield stretch

    def plotted(self, blocks: Iterable[Floats], plot: PathLike) -> Iterator[Stretch]:
        spectrogram, bars = Spectrogram(self.model.front_end), []
        for stretch in self.stretches(map(spectrogram.add, blocks)):
            yield stretch
            label, parent = stretch.label or SILENT, stretch.parent
            bars.append(Bar(stretch.start, stretch.end, label, parent, stretch.confidence))
        draw_timeline(plot, self.path.name, spectrogram, bars)

    def _spans(self, blocks: Iterable[Floats]) -> Iterator[Span | int]:
        """Spans of sound, and the positions where silences stop."""
        model, backend = self.model, self.backend
        per_second = model.front_end.sample_rate / model.front_end.hop_length
        longest = math.ceil(self.every * per_second) if self.every else sys.maxsize
        judge = replace(model.judge, network=model.network and unrolled(model.network))
        score = judge.scoring(backend)
        smoother = Smoother(
            len(model.labels), shortest=self.smooth * per_second, unknown_below=self.unknown_below
        )
        due = longest
        for part in Stepper(backend, model.front_end).walk(blocks):
            if isinstance(part, Silence):
                yield from smoother.finish(part.start)
                while due < part.stop:
                    if due > part.start:
                        yield due
                    due += longest
                if part.is_over:
                    yield part.stop
                continue
            means = backend.to_host(getattr(score(part.rows), self.decision))
            scores = judge.decide(means.astype(np.float64), self.decision, model.sharpness)
            steps = zip(part.positions.tolist(), part.lengths.tolist(), scores, strict=True)
            for position, frames, probabilities in steps:
                if position >= due:
                    yield from smoother.finish(position)
                    due = (position // longest + 1) * longest
                yield from smoother.add(position, frames, probabilities)
