"""A trained classifier, with all that is needed to use it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.arrays import device_of, of_kind
from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend, Classifier
from fastasc.backend.values import Array, Clips, Network, Scores
from fastasc.data.limits import require_number
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.waveforms import as_clip
from fastasc.learning.activations import Tap
from fastasc.learning.calibration import LEAST_SHARPNESS, MOST_SHARPNESS
from fastasc.learning.judge import Decision, Judge, require_decision
from fastasc.learning.recipe import Recipe, StageRecord
from fastasc.learning.stream import BAD_SAMPLE, Stream

READS_NO_AUDIO = (
    "The model was trained on .npy frames, and does not know how they were made from audio. "
    "Give it frames that were made the same way."
)


@dataclass(frozen=True, eq=False)
class Model:
    """It belongs to no device, never changes, and may be shared by threads."""

    recipe: Recipe
    taxonomy: Taxonomy
    network: Network | None = field(repr=False)
    """None if the model is only a GMM."""
    seed: int
    history: tuple[StageRecord, ...]
    reads_audio: bool
    """False if it was trained on ``.npy`` frames alone."""
    trained_on: frozenset[int] = field(repr=False)
    """The fingerprints of its training clips."""
    sharpness: float
    """The power that calibrates a clip's confidence."""
    mixtures: Mixtures | None = field(default=None, repr=False)
    """If there are any, they decide the label, from the network's outputs or else the rows."""
    source_trained_on: frozenset[int] = field(default=frozenset(), repr=False)
    """The fingerprints of the clips that the layers it took over had learnt from."""

    def __post_init__(self) -> None:
        require_number("The sharpness", self.sharpness, LEAST_SHARPNESS / 2, 2 * MOST_SHARPNESS)
        network, front_end, classes = self.network, self.front_end, len(self.labels)
        if network and (network.heads, network.bands, network.context) != (
            (classes,),
            front_end.width,
            front_end.context,
        ):
            raise InputError("The network does not fit the labels and the front end.")
        inputs = classes if network else front_end.width
        if self.mixtures and (self.mixtures.classes, self.mixtures.dims) != (classes, inputs):
            raise InputError("The mixtures do not fit the labels and their inputs.")

    @property
    def labels(self) -> tuple[str, ...]:
        return self.taxonomy.labels

    @property
    def front_end(self) -> LogMel:
        return self.recipe.front_end

    @property
    def judge(self) -> Judge:
        return Judge(self.network, self.mixtures)

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.judge.parameters)

    @property
    def known_clips(self) -> frozenset[int]:
        """The fingerprints of those that cannot test it fairly."""
        return self.trained_on | self.source_trained_on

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
        clip = as_clip(samples)
        backend = _backend(device_of(samples), str(clip.values.device), threads, precision)
        rows, score = self._rows(backend, clip, sample_rate), _scoring(backend, self.judge)
        means = getattr(score(Clips.single(rows)), decision)[0]
        return of_kind(samples, self.judge.decide(means, decision, self.sharpness))

    def stream(self, sample_rate: float, *, threads: int | None = None) -> Stream:
        """For a mono waveform that comes in chunks. It is classified on the CPU."""
        if not self.reads_audio:
            raise InputError(READS_NO_AUDIO)
        backend = select_backend("cpu", threads=threads)
        return Stream(backend, self.front_end, self.judge, self.sharpness, sample_rate)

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
        tap = Tap(self.network, layer)
        clip = as_clip(samples)
        backend = _backend(device_of(samples), str(clip.values.device), threads, precision)
        rows, classifier = self._rows(backend, clip, sample_rate), _classifier(backend, tap.network)
        blocks = [*tap.features(backend, classifier, [rows], by_clip=by_clip)]
        return of_kind(samples, blocks[0][0] if by_clip else backend.concatenate(blocks))

    def _rows(self, backend: Backend, clip: Clips, sample_rate: float) -> Array:
        if not self.reads_audio:
            raise InputError(READS_NO_AUDIO)
        frames = self.front_end.frames(backend, clip, sample_rate).values
        if not math.isfinite(float(frames.max())):
            raise InputError(BAD_SAMPLE)
        blocks = [*self.front_end.rows(backend, [frames])]
        if not blocks:
            raise InputError("The waveform is silent, so it has no label and no features.")
        return backend.concatenate(blocks) if blocks[1:] else blocks[0]


# Laying out the weights for a device costs more than scoring a short clip, so they are kept.


@lru_cache(maxsize=8)
def _backend(device: Device, _which_gpu: str, threads: int | None, precision: Precision) -> Backend:
    return select_backend(device, threads=threads, precision=precision)


@lru_cache(maxsize=8)
def _scoring(backend: Backend, judge: Judge) -> Callable[[Clips], Scores]:
    return judge.scoring(backend)


@lru_cache(maxsize=8)
def _classifier(backend: Backend, network: Network) -> Classifier:
    return backend.classifier(network)
