"""A trained classifier, with all that is needed to use it."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

from fastasc.backend import Device, Precision, device_of, select_backend
from fastasc.backend.protocol import Backend, Classifier
from fastasc.backend.values import Array, Clips, Network
from fastasc.data.limits import require_number
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.waveforms import as_clip
from fastasc.learning.calibration import LEAST_SHARPNESS, MOST_SHARPNESS
from fastasc.learning.recipe import Recipe
from fastasc.learning.scoring import Decision, decide, require_decision
from fastasc.learning.stages import StageRecord

READS_NO_AUDIO = (
    "The model was trained on .npy frames, and does not know how they were made from audio. "
    "Give it frames that were made the same way."
)


@dataclass(frozen=True, eq=False)
class Model:
    """It belongs to no device, never changes, and may be shared by threads."""

    recipe: Recipe
    taxonomy: Taxonomy
    network: Network = field(repr=False)
    seed: int
    history: tuple[StageRecord, ...]
    reads_audio: bool
    """False if it was trained on ``.npy`` frames alone."""
    trained_on: frozenset[int] = field(repr=False)
    """The fingerprints of its training clips."""
    sharpness: float
    """The power that calibrates a clip's confidence."""

    def __post_init__(self) -> None:
        require_number("The sharpness", self.sharpness, LEAST_SHARPNESS / 2, 2 * MOST_SHARPNESS)
        network, front_end = self.network, self.front_end
        if (network.heads, network.bands, network.context) != (
            (len(self.labels),),
            front_end.width,
            front_end.context,
        ):
            raise InputError("The network does not fit the labels and the front end.")

    @property
    def labels(self) -> tuple[str, ...]:
        return self.taxonomy.labels

    @property
    def front_end(self) -> LogMel:
        return self.recipe.front_end

    @property
    def parameters(self) -> int:
        return sum(layer.weights.size + layer.bias.size for layer in self.network.layers)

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

        NumPy in gives NumPy out, and CuPy gives CuPy. Digital silence raises an InputError.
        """
        require_decision(decision)
        if not self.reads_audio:
            raise InputError(READS_NO_AUDIO)
        clip = as_clip(samples)
        backend, classifier = _prepared(
            self.network, device_of(samples), str(clip.values.device), threads, precision
        )
        frames = self.front_end.frames(backend, clip, sample_rate).values
        if not math.isfinite(float(frames.max())):
            raise InputError("A sample is NaN, infinite or far too large.")
        blocks = [*self.front_end.rows(backend, [frames])]
        if not blocks:
            raise InputError("The waveform is silent, so it has no label.")
        rows = backend.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        scores = classifier.score(Clips.packed(rows, [len(rows)]))
        return decide(getattr(scores, decision)[0], decision, self.sharpness)


@lru_cache(maxsize=8)
def _prepared(
    network: Network, device: Device, _which_gpu: str, threads: int | None, precision: Precision
) -> tuple[Backend, Classifier]:
    """Laying out the weights for a device costs more than scoring a short clip."""
    backend = select_backend(device, threads=threads, precision=precision)
    return backend, backend.classifier(network)
