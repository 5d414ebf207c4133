"""Says what happens when, in a recording of any length or in live sound."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from io import TextIOBase
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Floats
from fastasc.data.audio import STREAM, AudioFile, open_audio, open_stream
from fastasc.data.dataset import is_background
from fastasc.data.files import PathLike, as_path, holds_frames
from fastasc.data.limits import require_number
from fastasc.errors import InputError
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.source import Source
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.predictor import Decision, require_decision
from fastasc.learning.timeline import SMOOTH_SECONDS, Silence, Smoother, Span, step_scores
from fastasc.plots.canvas import require_free_plot
from fastasc.plots.timeline import Bar, Spectrogram, draw_timeline
from fastasc.workflows.answer import SILENT, Answer, Stretch, Thresholds
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job, require_readable

_LIVE_SECONDS = 1.0
"""Of live sound in a piece. Each is scored as soon as its samples have come."""
_MOST_FRAMES = 2**52


def timeline(
    model: PathLike | Model,
    recording: PathLike | BinaryIO,
    *,
    smooth: float = SMOOTH_SECONDS,
    every: float | None = None,
    decision: Decision = "confidence",
    unknown_below: float = 0.0,
    max_novelty: float | None = 1.0,
    plot: PathLike | None = None,
    force: bool = False,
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
    Stretches also end at each multiple of ``every`` seconds. ``plot`` is drawn after the last,
    and replaces a file only with ``force``. A stream holds WAV, or raw samples with this ``rate``,
    ``channels`` and ``sample_format``. ``unknown_below`` and ``max_novelty`` are as in ``predict``.
    """
    require_decision(decision)
    thresholds = Thresholds(unknown_below, max_novelty)
    require_number("smooth", smooth, 0, math.inf)
    if every is not None:
        require_number("every", every, 0.5, math.inf)
    if isinstance(recording, TextIOBase):
        raise InputError('The stream holds text. Open it with "rb", or give sys.stdin.buffer.')
    wanted = "a file or a binary stream (Model.stream takes arrays)"
    path = STREAM if hasattr(recording, "read") else as_path(recording, wanted)
    require_free_plot(plot, force=force, inputs=[path, model])
    model = as_model(model)
    model.require_clip_answers(decision)
    if model.task == "tags":
        raise InputError(
            "A timeline has one label at a time, and the model gives tags. To time sounds that "
            "may overlap or be absent, train a detector, and use `fastasc detect`."
        )
    if any(map(is_background, model.labels)) and smooth == SMOOTH_SECONDS:
        warnings.warn(
            f"A timeline passes over sounds of under {smooth:g} s. To find those, train on the "
            "same clips with --task events, and use `fastasc detect`.",
            stacklevel=2,
        )
    require_readable(model, [path])
    device = device_to_score(device, threads, [path], model.front_end, model.predictor)
    job = Job.open(device, threads, precision, channel, None)
    backend, source = job.backend, model.front_end

    opened: list[AudioFile] = []

    def duration() -> float:
        """In seconds, as far as it is known yet."""
        for audio in opened:
            return audio.position / audio.sample_rate
        if path.is_file() and not holds_frames(path):
            with open_audio(path, channel) as audio:
                return audio.layout.frames / audio.sample_rate
        return math.inf

    def blocks(source: Source) -> Iterator[Floats]:
        try:
            if isinstance(recording, str | os.PathLike):
                yield from chain.from_iterable(by_clip(backend, job.frames(source, [path])))
            else:
                audio = open_stream(recording, rate, channels, sample_format, channel)
                opened.append(audio)
                for piece in source.pieces(audio, _LIVE_SECONDS):
                    yield from source.frames_of(backend, [piece]).on_host(backend)
        except InputError as error:
            raise InputError(f"{'The stream' if path is STREAM else path}: {error}") from error

    labeller = _Labeller(model, backend, path, smooth, every, decision, thresholds, duration)
    if plot is None:
        return labeller.stretches(blocks(source))
    if isinstance(source, LogMel):
        spectrogram = Spectrogram(source)
        return labeller.plotted(map(spectrogram.add, blocks(source)), spectrogram, plot)
    if not path.is_file() or holds_frames(path):
        raise InputError(
            "A backbone's frames show no spectrogram, so the plot needs an audio file."
        )
    spectrogram = Spectrogram(source.log_mel)
    for block in blocks(source.log_mel):
        spectrogram.add(block)
    return labeller.plotted(blocks(source), spectrogram, plot)


@dataclass(frozen=True)
class _Labeller:
    model: Model
    backend: Backend
    path: Path
    smooth: float
    every: float | None
    decision: Decision
    thresholds: Thresholds
    duration: Callable[[], float]

    def stretches(self, blocks: Iterable[Floats]) -> Iterator[Stretch]:
        start = 0.0
        for span, label in self._labelled(self._spans(blocks)):
            stop = span.stop if isinstance(span, Span) else span
            if (end := self._seconds(stop)) > start:
                stretch, start = Stretch(self.path, start, end), end
                if isinstance(span, Span):
                    stretch = replace(self._scored(stretch, span), label=label)
                yield stretch

    def _scored[Kind: Answer](self, answer: Kind, span: Span) -> Kind:
        limit = self.thresholds.novelty
        probabilities = self.model.predictor.open_set(span.probabilities, span.novelty, limit)
        return answer.scored(probabilities, span.novelty, self.model.taxonomy, self.thresholds)

    def _labelled(self, spans: Iterable[Span | int]) -> Iterator[tuple[Span | int, str | None]]:
        """Each span with its label, joined to any neighbours that the thresholds give the same.

        Thresholds move no cut, so a stricter one can only turn labels into unknown.
        """
        any_may_repeat = self.model.has_novelty and self.thresholds.novelty != 1
        waiting: tuple[Span, str | None] | None = None
        for span in spans:
            if not isinstance(span, Span):
                yield span, None
                continue
            label = self._scored(Answer(), span).label
            if waiting and waiting[1] == label:
                span = waiting[0].followed_by(span)
            elif waiting:
                yield waiting
            may_repeat = any_may_repeat or label not in self.model.labels
            waiting = (span, label) if may_repeat and not span.is_last else None
            if not waiting:
                yield span, label

    def plotted(
        self, blocks: Iterable[Floats], spectrogram: Spectrogram, plot: PathLike
    ) -> Iterator[Stretch]:
        bars = []
        for stretch in self.stretches(blocks):
            yield stretch
            label, parent = stretch.label or SILENT, stretch.parent
            bars.append(Bar(stretch.start, stretch.end, label, parent, stretch.confidence))
        draw_timeline(plot, self.path.name, spectrogram, bars)

    def _seconds(self, frame: int) -> float:
        """When a frame starts. A backbone's last hop ends early, with the recording."""
        source = self.model.front_end
        before, seconds = (f * source.hop_length / source.sample_rate for f in (frame - 1, frame))
        return end if source.shift and before <= (end := self.duration()) < seconds else seconds

    def _spans(self, blocks: Iterable[Floats]) -> Iterator[Span | int]:
        """Spans of sound, and the positions where silences stop."""
        model = self.model
        shortest, every = (
            min(seconds * model.front_end.frame_rate, _MOST_FRAMES)
            for seconds in (self.smooth, self.every or math.inf)
        )
        smoother = Smoother(len(model.labels), shortest=shortest, has_novelty=model.has_novelty)
        longest = math.ceil(every)
        due = longest
        for part in step_scores(model, self.backend, blocks):
            if isinstance(part, Silence):
                yield from smoother.finish(part.start)
                while due < part.stop:
                    if due > part.start:
                        yield due
                    due += longest
                if part.is_over:
                    yield part.stop
                continue
            scores = getattr(part.scores, self.decision)
            novelties = np.ones(len(scores)) if part.scores.novelty is None else part.scores.novelty
            steps = zip(
                part.positions.tolist(), part.lengths.tolist(), scores, novelties, strict=True
            )
            for position, frames, probabilities, novelty in steps:
                if position >= due:
                    yield from smoother.finish(position)
                    due = (position // longest + 1) * longest
                yield from smoother.add(position, frames, probabilities, novelty)
