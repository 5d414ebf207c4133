"""For scikit-learn: a transformer from sound to textures, and the network as a classifier."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax

from fastasc.backend import MOST_THREADS, Device, Precision, select_backend
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Clips, Floats
from fastasc.data.dataset import Clip, sounds_of
from fastasc.data.files import PathLike, Sound, as_paths
from fastasc.data.labels import as_label
from fastasc.data.limits import require_count, require_number
from fastasc.data.taxonomy import Taxonomy, open_taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.logmel import DEFAULT_FRONT_END, LogMel
from fastasc.frontend.waveforms import require_texture
from fastasc.learning.built_in import dnn, hierarchical
from fastasc.learning.callbacks import Divergence
from fastasc.learning.examples import Examples
from fastasc.learning.fit import fit
from fastasc.learning.head import Softmax
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.recipe import Decay, Stage
from fastasc.learning.splits import Split
from fastasc.learning.weights import Weights
from fastasc.workflows.job import Job

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "fastasc.sklearn needs scikit-learn 1.10 or later, the sklearn extra: "
        "pip install --upgrade scikit-learn"
    ) from error

type Table = NDArray[np.floating]
"""Samples × features."""

_BLOCK_VALUES = 2**15
"""So few stay in the cache from one operation to the next."""
_MOST_DEVIATIONS = 1e6
"""Further values are clipped, or they might overflow on their way through the layers."""
_LEAST_SPREAD = 4
"""In units of a column's last bit. One that varies less is a constant, rounded in several ways."""
_BATCH_SIZE = 200
_EPOCHS, _FEWEST_STEPS = 30, 400
_RATE, _WIDTH = 0.1, 100
"""Stable up to this width. Wider layers pull harder, and smaller batches are noisier."""


class TextureVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns each clip into one row of a table: the mean of the textures of its sound.

    Clips are audio files, or mono waveforms of any lengths at ``sample_rate`` hertz. ``front_end``
    is a ``LogMel`` with a texture, by default the default recipe's. Nothing is learnt in ``fit``.

    >>> noise = np.random.default_rng(0).normal(0, 0.1, (3, 16000))
    >>> TextureVectorizer(16000).fit_transform(noise).shape
    (3, 529)
    """

    def __init__(
        self,
        sample_rate: float | None = None,
        *,
        front_end: LogMel | None = None,
        channel: int | None = None,
        device: Device = "cpu",
        threads: int | None = None,
    ) -> None:
        self.sample_rate = sample_rate
        self.front_end = front_end
        self.channel = channel
        self.device = device
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the front end. ``X`` and ``y`` are not read."""
        self._front_end()
        return self

    def transform(self, X: Any) -> Floats:
        """Clips × features, as float32. A clip that is silent or cannot be read is an error.

        ``X`` is a list or a column of paths, a list of waveforms, or an array of clips × samples.
        """
        front_end, sounds = self._front_end(), self._sounds(X)
        job = Job.open(self.device, _threads(self.threads), "fp32", self.channel, None)
        table = np.empty((len(sounds), front_end.rows.width), np.float32)
        clips = by_clip(job.backend, job.rows(front_end, sounds))
        for sound, row, blocks in zip(sounds, table, clips, strict=True):
            try:
                sums = [(rows.sum(axis=0, dtype=float), len(rows)) for rows in blocks]
            except InputError as error:
                raise InputError(f"{sound}: {error}") from error
            if not sums:
                raise InputError(f"{sound} is silent, so it has no texture. Leave it out.")
            total, count = map(sum, zip(*sums, strict=True))
            row[:] = total / count
        return table

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The statistic in each column, with the number of its band or group of bands."""
        front_end = self._front_end()
        return np.array(TextureLayout(front_end.bands, dynamics=front_end.dynamics).names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.transformer_tags.preserves_dtype = False, ["float32"]
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _front_end(self) -> LogMel:
        front_end = DEFAULT_FRONT_END if self.front_end is None else self.front_end
        require_texture(front_end)
        return front_end

    def _sounds(self, X: Any) -> Sequence[Sound]:
        if isinstance(X, str | os.PathLike) or not isinstance(X, Iterable):
            raise InputError(f"X must be a list of files or of waveforms, not {X!r}.")
        if hasattr(X, "columns"):  # a data frame would be iterated by heading
            X = np.asarray(X)
        if getattr(X, "shape", ())[1:] == (1,) and np.asarray(X).dtype.kind in "OU":
            X = np.asarray(X)[:, 0]
        clips = X if getattr(X, "ndim", 1) > 1 else [*X]
        if all(isinstance(clip, str | os.PathLike) for clip in clips):
            return as_paths(clips)
        if self.sample_rate is None:
            raise InputError("Waveforms need their rate. Give TextureVectorizer a sample_rate.")
        return sounds_of(clips, self.sample_rate)


class HierarchicalMLP(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A network of ReLU layers, trained by SGD with momentum on standardised features.

    With a taxonomy, it learns each level from the coarsest to the finest, and then all at once.
    ``docs/sklearn.md`` lists the parameters. Those that ``MLPClassifier`` has mean the same.
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        *,
        taxonomy: Mapping[Any, Any] | PathLike | Taxonomy | None = None,
        max_iter: int | None = None,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: Decay = "cosine",
        learning_rate_init: float | Literal["auto"] = "auto",
        momentum: float = 0.9,
        alpha: float = 1e-4,
        input_dropout: float = 0.0,
        hidden_dropout: float = 0.3,
        random_state: int | np.random.RandomState | None = None,
        device: Device = "cpu",
        threads: int | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.taxonomy = taxonomy
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.alpha = alpha
        self.input_dropout = input_dropout
        self.hidden_dropout = hidden_dropout
        self.random_state = random_state
        self.device = device
        self.threads = threads
        self.precision = precision

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on ``X``, of samples × features, with a label in ``y`` for each sample."""
        table, y = validate_data(self, X, y, dtype=(np.float64, np.float32))
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        taxonomy = _as_taxonomy(self.taxonomy, classes.tolist())
        stages = self._stages(taxonomy.levels, *table.shape)
        backend, standardiser = self._backend(), _Standardiser.of(table)
        # A sample is a clip of one row, and the samples of a class can share a Clip.
        clips = np.array([Clip(Path(), label) for label in taxonomy.labels])[labels].tolist()
        examples = Examples(tuple(clips), backend.hold(standardiser.clips(table)), moments=())
        unchanged = np.zeros(table.shape[1], np.float32), np.ones(table.shape[1], np.float32)
        try:
            fitted = fit(
                backend,
                stages,
                Softmax(taxonomy, equal_priors=False),
                Weights(*unchanged, context=1),
                examples,
                Split(np.arange(len(table))),
                seed=check_random_state(self.random_state).randint(2**31 - 1),
            )
        except Divergence:
            raise InputError(
                f"Training diverged. Try learning_rate_init={stages[0].learning_rate / 10:g}."
            ) from None
        self.classes_, self._standardiser = classes, standardiser
        self.history_ = tuple(stage.record for stage in fitted)
        self.n_iter_, self.loss_ = self.history_[-1].epochs, self.history_[-1].loss
        self._network = cast(NetworkPredictor, fitted[-1].predictor).network
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable of ``classes_`` for each row of ``X``."""
        winners = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Posteriors under the training set's priors, with a column for each of ``classes_``."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The natural logarithm of ``predict_proba``, as samples × classes."""
        return log_softmax(self._logits(X).astype(np.float64), axis=1)

    def _logits(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "classes_")
        table = validate_data(self, X, dtype=(np.float64, np.float32), reset=False)
        backend, rows = self._backend(), self._standardiser.clips(table)
        head = len(self._network.layers) - 1
        return backend.to_host(backend.classifier(self._network).activations(rows, head))

    def _backend(self) -> Backend:
        return select_backend(self.device, threads=_threads(self.threads), precision=self.precision)

    def _stages(self, levels: int, samples: int, features: int) -> list[Stage]:
        hidden = tuple(np.array(self.hidden_layer_sizes, object, ndmin=1))
        for width in hidden:
            require_count("Each of hidden_layer_sizes", width, 1, 16384)
        wanted = _BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        require_count("batch_size", wanted, 1, 2**63)
        batch_size = min(wanted, samples)
        epochs, rate = self.max_iter, self.learning_rate_init
        if epochs is None:
            epochs = max(_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(samples / batch_size)))
        if rate == "auto":
            rate = _RATE * min(_WIDTH / max((features, *hidden)), 1) * min(wanted / _BATCH_SIZE, 1)
        require_count("max_iter", epochs, 1, 1_000_000)
        require_number("learning_rate_init", rate, 1e-12, 1e12)
        require_number("alpha", self.alpha, 0, batch_size)
        if self.learning_rate not in get_args(Decay):
            raise InputError(
                f"learning_rate is one of {some_of(get_args(Decay))}, not {self.learning_rate!r}. "
                "The rate itself is learning_rate_init."
            )
        return [
            replace(
                stage,
                hidden=hidden,
                epochs=epochs,
                batch_size=batch_size,
                decay=self.learning_rate,
                learning_rate=rate,
                momentum=self.momentum,
                weight_decay=self.alpha / batch_size,
                input_dropout=self.input_dropout,
                hidden_dropout=self.hidden_dropout,
            )
            for stage in (hierarchical(levels) if levels > 1 else dnn()).network_stages
        ]


def _threads(threads: int | None) -> int | None:
    if threads is not None:
        require_count("threads", threads, 1, MOST_THREADS)
        return threads
    limit = os.environ.get("OMP_NUM_THREADS", "")  # how joblib shares cores among its workers
    return int(limit) or None if limit.isdecimal() else None


def _as_taxonomy(given: Any, classes: list[Any]) -> Taxonomy:
    """Its labels are the classes as text, in their order."""
    names = [str(label) for label in classes]
    if given is None:
        return Taxonomy.flat(names)
    if isinstance(given, str | os.PathLike):
        return open_taxonomy(given).restricted_to([as_label(name) for name in names])
    if isinstance(given, Taxonomy):
        return given.restricted_to(names)
    if not hasattr(given, "items"):  # a pandas Series is no Mapping
        raise InputError(f"taxonomy must be a mapping, a name or a file, not {given!r}.")
    above = dict(given.items())
    if missing := [label for label in classes if label not in above]:
        raise InputError(f"The taxonomy lacks {some_of(map(repr, missing))}. Map each label.")
    lineages = tuple((str(label), *_ancestors(above[label])) for label in classes)
    return Taxonomy(lineages).restricted_to(names)


def _ancestors(above: Any) -> list[str]:
    """Each is named with its own ancestors, as two branches may both have an "other"."""
    many = isinstance(above, Iterable) and not isinstance(above, str | bytes)
    names = [*map(str, above if many else [above])]
    return [str(names[level:]) for level in range(len(names))]


@dataclass(frozen=True, eq=False)
class _Standardiser:
    """Brings the columns of a table, in any units, to a mean of 0 and a deviation of 1."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    """0 for a constant, since nothing can be learnt of what its other values mean."""

    @classmethod
    def of(cls, table: Table) -> Self:
        origin, moments = table[0].astype(np.float64), np.zeros((2, table.shape[1]))
        for block in _blocks(table):
            moved = table[block].astype(np.float64)
            moved -= origin  # else the squares of large values would drown their differences
            moments += np.einsum("sf->f", moved), np.einsum("sf,sf->f", moved, moved)
        if not np.isfinite(moments).all():
            raise InputError("A feature is too large to square. Scale it down.")
        shift, square = moments / len(table)
        deviation, limits = np.sqrt((square - shift**2).clip(0)), np.finfo(table.dtype)
        varies = deviation > _LEAST_SPREAD * limits.eps * np.abs(origin) + limits.tiny
        return cls(origin + shift, 1 / np.where(varies, deviation, np.inf))

    def clips(self, table: Table) -> Clips:
        """A clip for each sample. It is centred in its own type: float32 holds no timestamp."""
        mean, scale = self.mean.astype(table.dtype), self.scale.astype(table.dtype)
        rows = np.empty(table.shape, np.float32)
        with np.errstate(over="ignore"):
            for block in _blocks(table):
                centred = table[block] - mean
                centred *= scale
                centred.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=rows[block])
        return Clips.packed(rows, np.ones(len(rows), np.int64))


def _blocks(table: Table) -> Iterator[slice]:
    size = max(_BLOCK_VALUES // table.shape[1], 16)
    return (slice(start, start + size) for start in range(0, len(table), size))
