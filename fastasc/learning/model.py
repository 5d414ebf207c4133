"""A trained classifier, and its answers for a waveform that is whole or comes in chunks."""

import math
from dataclasses import dataclass, field
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.arrays import device_of, of_kind, on_host
from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Floats, Network
from fastasc.data.limits import LARGEST_SAMPLE
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch, Halo
from fastasc.frontend.rows import Multiscale
from fastasc.frontend.source import grid_of
from fastasc.frontend.waveforms import as_clip, as_waveform
from fastasc.learning.head import Head
from fastasc.learning.predictor import Decision, Predictor, require_decision
from fastasc.learning.recipe import FrontEnd, Recipe, StageRecord
from fastasc.learning.scoring import (
    ClipScores,
    Embedding,
    Scorer,
    by_clip,
    calibrated,
    scores_by_clip,
)

BAD_SAMPLE = "A sample is NaN, infinite or far too large."
_WAITING_SECONDS = 1.0
"""A stream only copies a small chunk, until so much sound has come."""
_joined = partial(np.concatenate, dtype=np.float32)
READS_NO_AUDIO = (
    "The model was trained on .npy frames, and does not know how they were made from audio. "
    "Give it frames that were made the same way."
)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained classifier. It belongs to no device, never changes, and threads may share it."""

    recipe: Recipe
    head: Head
    """What its outputs mean: their labels and their calibration."""
    predictor: Predictor = field(repr=False)
    seed: int
    history: tuple[StageRecord, ...]
    reads_audio: bool
    """False if it was trained on ``.npy`` frames alone."""
    trained_on: frozenset[int] = field(repr=False)
    """The fingerprints of its training clips."""
    source_trained_on: frozenset[int] = field(default=frozenset(), repr=False)
    """The fingerprints of the clips that the layers it took over had learnt from."""

    def __post_init__(self) -> None:
        front_end = self.front_end
        if (self.task == "events") != isinstance(front_end.rows, Multiscale):
            raise InputError("Its front end does not fit its task.")
        if self.predictor.shape != (front_end.context, front_end.rows.width, len(self.labels)):
            raise InputError("Its predictor does not fit the labels and the front end.")

    @property
    def taxonomy(self) -> Taxonomy:
        return self.head.taxonomy

    @property
    def task(self) -> str:
        """What it answers with: one ``"label"``, ``"tags"`` or ``"events"``."""
        return self.head.task

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, in the order of the probabilities."""
        return self.taxonomy.labels

    @property
    def front_end(self) -> FrontEnd:
        return self.recipe.front_end

    @property
    def network(self) -> Network | None:
        """The predictor's network, if it has one."""
        return getattr(self.predictor, "network", None)

    @property
    def mixtures(self) -> Mixtures | None:
        """The predictor's Gaussian mixtures, if it has any."""
        return getattr(self.predictor, "mixtures", None)

    @property
    def has_novelty(self) -> bool:
        """Whether it can tell how unlike its training clips a sound is."""
        return self.predictor.has_novelty

    @property
    def parameters(self) -> int:
        """The number of values in its layers, its mixtures and its Gaussians for novelty."""
        arrays = self.predictor.arrays
        return sum(arrays[name].size for name in arrays.keys() - {"mean", "scale"})

    @property
    def known_clips(self) -> frozenset[int]:
        """The fingerprints of those that cannot test it fairly."""
        return self.trained_on | self.source_trained_on

    def require_clip_answers(self, decision: Decision = "confidence") -> None:
        """Refuse to ask a detector about whole clips, or a tagger for votes."""
        if self.task == "events":
            raise InputError(
                "The model is a detector, which finds events and labels no whole clip. "
                "Use `fastasc detect`, or in Python `fastasc.detect` or `fastasc.EventStream`."
            )
        if self.task == "tags" and decision == "votes":
            raise InputError("Rows vote for one label, and tags are several. Use confidence.")

    def probabilities(
        self,
        samples: Array,
        sample_rate: float,
        *,
        decision: Decision = "confidence",
        threads: int | None = None,
        precision: Precision = "auto",
    ) -> Array:
        """For a mono waveform, a probability for each of ``labels``, computed where it lives.

        The result is an array of the same library. Digital silence raises an InputError.
        """
        require_decision(decision)
        self.require_clip_answers(decision)
        backend, rows = self._rows(samples, sample_rate, threads, precision)
        means = self.predictor.clip_scores(backend, rows.clips)
        (scores,) = by_clip(calibrated(self.predictor, self.head, means))
        answer = np.asarray(scores.answer(self.predictor, decision), np.float32)
        return of_kind(samples, backend.concatenate([answer]))

    def novelty(
        self,
        samples: Array,
        sample_rate: float,
        *,
        threads: int | None = None,
        precision: Precision = "auto",
    ) -> float | None:
        """For a mono waveform, how unlike the training clips it is. Above 1 is ``unknown``.

        It is None if the model cannot tell. Arrays and silence are treated as by ``probabilities``.
        """
        backend, rows = self._rows(samples, sample_rate, threads, precision)
        return next(scores_by_clip(Scorer(backend, self.predictor), self.head, rows)).novelty

    def stream(self, sample_rate: float, *, threads: int | None = None) -> "Stream":
        """A stream for a mono waveform that comes in chunks. It is classified on the CPU."""
        self.require_clip_answers()
        if not self.reads_audio:
            raise InputError(READS_NO_AUDIO)
        return Stream(self, select_backend("cpu", threads=threads), sample_rate)

    def features(
        self,
        samples: Array,
        sample_rate: float,
        *,
        layer: int | None = None,
        by_clip: bool = False,
        threads: int | None = None,
        precision: Precision = "auto",
    ) -> Array:
        """For a mono waveform, a layer's outputs as rows × width, or ``by_clip`` their mean.

        Layers count from 1, and the default is the last hidden one. Arrays and silence are treated
        as by ``probabilities``.
        """
        embedding = Embedding.of(self.predictor, layer, by_clip=by_clip)
        backend, rows = self._rows(samples, sample_rate, threads, precision)
        blocks = (batch.values for batch in embedding.batches(backend, [rows]))
        outputs = backend.concatenate([*filter(len, blocks)])
        return of_kind(samples, outputs[0] if by_clip else outputs)

    def _rows(
        self, samples: Array, sample_rate: float, threads: int | None, precision: Precision
    ) -> tuple[Backend, Batch]:
        clip, front_end = as_clip(samples), self.front_end
        backend = _backend(device_of(samples), str(clip.values.device), threads, precision)
        if not self.reads_audio:
            raise InputError(READS_NO_AUDIO)
        frames = front_end.frames(backend, clip, sample_rate)
        if not math.isfinite(float(frames.values.max())):
            raise InputError(BAD_SAMPLE)
        rows = front_end.rows_of(backend, Batch(frames.values, frames.lengths), Halo())
        if not len(rows.values):
            raise InputError("The waveform is silent, so it has no label and no features.")
        return backend, rows


@lru_cache(maxsize=8)
def _backend(device: Device, _which_gpu: str, threads: int | None, precision: Precision) -> Backend:
    """The same one for each call, so that a predictor finds its weights laid out for it."""
    return select_backend(device, threads=threads, precision=precision)


class _State(NamedTuple):
    """What a stream keeps of the sound so far."""

    samples: Halo
    frames: Halo
    scorer: Scorer

    def copy(self) -> "_State":
        return _State(self.samples.copy(), self.frames.copy(), self.scorer.copy())


class Stream:
    """Classifies sound that comes in chunks as one clip, in bounded memory.

    ``Model.stream`` makes one. One thread may push while others ask.
    """

    def __init__(self, model: Model, backend: Backend, sample_rate: float) -> None:
        self._source, self._head, self._backend = model.front_end, model.head, backend
        self._grid = grid = grid_of(self._source, sample_rate)
        self._state = _State(
            grid.halo(), self._source.rows.halo(), Scorer(backend, model.predictor)
        )
        self._waiting = np.empty(grid.size(_WAITING_SECONDS), np.float32)
        self._filled, self._longest_part = 0, grid.size()
        self._lock = Lock()

    def push(self, chunk: Array) -> None:
        """Add the next mono samples, however many. A chunk that is refused leaves no trace."""
        chunk = on_host(as_waveform(chunk))
        # On a small chunk argmin is far quicker than min, and it too lets a NaN win.
        if (
            len(chunk)
            and not max(-float(chunk[chunk.argmin()]), float(chunk[chunk.argmax()]))
            < LARGEST_SAMPLE
        ):
            raise InputError(BAD_SAMPLE)
        with self._lock:
            for start in range(0, len(chunk), self._longest_part):
                part = chunk[start : start + self._longest_part]
                if (filled := self._filled + len(part)) < len(self._waiting):
                    self._waiting[self._filled : filled] = part
                    self._filled = filled
                    continue
                if self._filled:
                    part = _joined([self._waiting[: self._filled], part])
                state = self._state.copy()  # so that an interruption leaves no half step
                state.scorer.add(self._rows(state, part, last=False))
                self._state, self._filled = state, 0

    def probabilities(self, *, decision: Decision = "confidence") -> Floats | None:
        """``Model.probabilities`` of all the samples so far, or None if they are only silence."""
        require_decision(decision)
        answer = self._scores().answer(self._state.scorer.predictor, decision)
        return None if answer is None else np.asarray(answer, np.float32)

    def novelty(self) -> float | None:
        """``Model.novelty`` of all the samples so far, or None if they are only silence."""
        return self._scores().novelty

    def _scores(self) -> ClipScores:
        with self._lock:
            state = self._state.copy()
            rows = self._rows(state, self._waiting[: self._filled], last=True)
            (scores,) = scores_by_clip(state.scorer, self._head, rows)
        return scores

    def _rows(self, state: _State, samples: Floats, *, last: bool) -> Batch:
        """The rows that these next samples settle."""
        block = state.samples.around(Batch.single(samples, last=last), _joined)
        frames = self._source.frames_of(self._backend, [self._grid.piece(block)])
        return self._source.rows_of(self._backend, frames, state.frames)
