"""A recipe is a front end and a list of stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise
from typing import ClassVar, Literal, get_args

from fastasc.backend.mixture import MOST_COMPONENTS
from fastasc.data.limits import as_list, require_count, require_number, require_type
from fastasc.data.taxonomy import LEAF
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.paired import Paired
from fastasc.frontend.rows import Multiscale
from fastasc.frontend.source import Source

MOST_PARAMETERS = 2**27
_MOST_LAYERS = 64

FrontEnd = LogMel | Backbone
Decay = Literal["cosine", "constant", "plateau"]


@dataclass(frozen=True)
class Stage:
    """One run of SGD, which starts from whichever of its layers and heads the stage before had.

    ``Stage("fine", {LEAF: 1.0}, hidden=(128,))`` learns the labels with one hidden layer.
    The dropouts, ``momentum`` and ``mixup`` run from 0 to 1, and ``batch_size`` counts rows.
    """

    name: str
    heads: Mapping[int, float]
    """For each level of the taxonomy that it predicts, the weight of that level's loss."""
    _: KW_ONLY
    hidden: tuple[int, ...] = (500, 500)
    """The widths of the hidden layers: those of the stage before, and any new ones on top.

    The layers of a source model lie under them all, and are not listed.
    """
    frozen: int = 0
    """How many of the first layers do not learn, counting a source's."""
    source_rate: float = 0.1
    """The share of the learning rate at which a source's layers learn. 0 freezes them."""
    input_dropout: float = 0.1
    hidden_dropout: float = 0.3
    epochs: int | None = None
    """Passes over the training rows. None suits the number to the amount of data."""
    batch_size: int = 256
    learning_rate: float = 0.01
    decay: Decay = "cosine"
    momentum: float = 0.9
    weight_decay: float = 0.0
    mixup: float = 0.0
    """The largest share of another row that is blended into each row and its targets."""
    gain: float = 0.0
    """The deviation, in decibels, of a random gain on each row."""

    def __post_init__(self) -> None:
        require_type("heads", self.heads, Mapping, "weights by level, such as {LEAF: 1.0}")
        require_type("hidden", self.hidden, Iterable, "a list of widths, such as [64]")
        object.__setattr__(self, "hidden", tuple(self.hidden))
        for level, weight in self.heads.items():
            require_count("A head's level", level, LEAF, 15)
            require_number("A head's weight", weight, 0, 1000)
        if not any(self.heads.values()):
            raise InputError(f"Stage {self.name} needs a head with a positive weight.")
        require_count("The number of hidden layers", len(self.hidden), 0, _MOST_LAYERS)
        for width in self.hidden:
            require_count("A hidden layer's width", width, 1, 16384)
        require_count("frozen", self.frozen, 0, _MOST_LAYERS)
        require_number("source_rate", self.source_rate, 0, 1000)
        if self.epochs is not None:
            require_count("epochs", self.epochs, 1, 1_000_000)
        require_count("batch_size", self.batch_size, 1, 65536)
        require_number("learning_rate", self.learning_rate, 1e-12, 1e12)
        for name in ("input_dropout", "hidden_dropout", "momentum", "weight_decay", "mixup"):
            require_number(name, getattr(self, name), 0, 1)
        require_number("gain", self.gain, 0, 100)
        if self.decay not in get_args(Decay):
            raise InputError(f"decay must be plateau, cosine or constant, not {self.decay!r}.")

    @property
    def levels(self) -> list[int]:
        """The levels of its heads, finest first."""
        return sorted(self.heads)

    @property
    def stops_early(self) -> bool:
        """Whether validation decides its length. A given number of epochs is always kept to."""
        return self.decay == "plateau" and self.epochs is None

    def frozen_layers(self, source_layers: int) -> int:
        """How many of the first layers do not learn, if so many come from a source model."""
        return self.frozen if self.source_rate else max(self.frozen, source_layers)


@dataclass(frozen=True)
class Gmm:
    """A last stage: a mixture of diagonal Gaussians for each label, as in DCASE 2016's baseline.

    It models the probabilities of the stage before, or if there is none, the front end's rows.
    """

    name: str
    _: KW_ONLY
    components: int = 16
    epochs: int = 40
    """Iterations of EM."""
    least_variance: float = 1e-3
    """The floor of the variances, as a share of each input's variance over all classes."""

    levels: ClassVar[list[int]] = [LEAF]

    def __post_init__(self) -> None:
        require_type("A GMM's name", self.name, str, "text")
        require_count("components", self.components, 1, MOST_COMPONENTS)
        require_count("epochs", self.epochs, 1, 1_000_000)
        require_number("least_variance", self.least_variance, 1e-6, 1e6)


@dataclass(frozen=True)
class StageRecord:
    """How long a stage trained, and to what loss."""

    name: str
    epochs: int
    steps: int
    loss: float
    """Nats a row: with dropout over about the last epoch, or a GMM's negative log-likelihood."""
    training_curve: tuple[tuple[int, float], ...] = field(default=(), compare=False, repr=False)
    """Up to 50 pairs of a step and the training loss."""
    validation_curve: tuple[tuple[int, float], ...] = field(default=(), compare=False, repr=False)
    """The same for the loss of any clips that were held out and watched, by clip. Both curves may
    be those of the run on a calibration fold."""


@dataclass(frozen=True)
class Recipe:
    """How to train a model: a front end that makes rows of audio, and stages to run in turn."""

    front_end: FrontEnd
    stages: Sequence[Stage | Gmm]
    calibrate: bool = False
    """Whether to calibrate confidence, which trains up to three more times on parts of the data."""
    source_layers: int | None = None
    """How many of a source model's hidden layers are kept. None keeps all, if there is one."""
    source_clips: int | None = None
    """How many clips a source counts for. Its share of these and the target's is its share of the
    normaliser, and is taken off the rate of the layers on top. None keeps both as they are."""
    augment: bool = False
    """Whether textures or a backbone's embeddings are also learnt as other rooms, devices, codecs
    and noise give them."""
    novelty: bool = False
    """Whether the network also tells sounds that are unlike its training clips. It needs
    ``calibrate``, whose held-out clips set the threshold."""
    backbone: Backbone | None = None
    """For a detector, one whose embeddings help to label what it finds. A classifier's backbone is
    its front end."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(as_list(self.stages)))
        require_type("front_end", self.front_end, FrontEnd, "a LogMel or a Backbone")
        for stage in self.stages:
            require_type("Each stage", stage, Stage | Gmm, "a Stage or a Gmm")
        for name in ("calibrate", "augment", "novelty"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {value!r}.")
        if self.gmm and (self.augment or self.novelty):
            raise InputError("augment and novelty are for networks, and the recipe ends in a GMM.")
        if self.source_layers is not None:
            require_count("source_layers", self.source_layers, 1, _MOST_LAYERS)
        if self.source_clips is not None:
            require_count("source_clips", self.source_clips, 0, 1_000_000)
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise InputError("Each stage of a recipe needs a name of its own.")
        if any(isinstance(stage, Gmm) for stage in self.stages[:-1]):
            raise InputError("Only a recipe's last stage can be a GMM.")
        if self.gmm and not self.network_stages:
            if self.front_end.context > 1:
                raise InputError("A GMM reads one row at a time, so context must be 1.")
        elif not self.stages or not self.network_stages[-1].heads.get(LEAF):
            raise InputError("A network's last stage must have a head on the labels, level 0.")
        if self.backbone is not None:
            require_type("backbone", self.backbone, Backbone, "a Backbone")
            if not isinstance(self.front_end.rows, Multiscale):
                raise InputError("Only a detector has a backbone beside its front end.")
            if (rate := self.backbone.sample_rate) != self.front_end.sample_rate:
                raise InputError(
                    f"The backbone hears {rate} Hz, so the detector's front end must too, and not "
                    f"{self.front_end.sample_rate}."
                )
        self._require_inheritance()
        self.require_size(classes=0)  # they are not known yet

    @property
    def source(self) -> Source:
        """What audio passes through: the front end, together with any backbone beside it."""
        if self.backbone and isinstance(self.front_end, LogMel):
            return Paired.of(self.front_end, self.backbone)
        return self.front_end

    @property
    def backbone_files(self) -> list[str]:
        """The file or the preset of each backbone that it needs."""
        sources = self.front_end, self.backbone
        return [source.backbone for source in sources if isinstance(source, Backbone)]

    @property
    def network_stages(self) -> list[Stage]:
        return [stage for stage in self.stages if isinstance(stage, Stage)]

    @property
    def gmm(self) -> Gmm | None:
        return next((stage for stage in self.stages if isinstance(stage, Gmm)), None)

    @property
    def levels(self) -> int:
        """How many levels its taxonomy must have."""
        return 1 + max(stage.levels[-1] for stage in self.stages)

    def require_size(self, classes: int, source_widths: Sequence[int] = ()) -> None:
        """Refuse a model that would be too large to load."""
        weights = self.weight_count(classes, source_widths)
        require_count("The number of weights", weights, 0, MOST_PARAMETERS)

    def weight_count(self, classes: int, source_widths: Sequence[int] = ()) -> int:
        """The weights of its last network and its mixtures, on any layers of a source model."""
        widths = [self.front_end.context * self.front_end.rows.width]
        if self.network_stages:
            widths += [*source_widths, *self.network_stages[-1].hidden, classes]
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        if self.gmm:
            weights += 2 * classes * self.gmm.components * widths[-1]
        return weights

    def _require_inheritance(self) -> None:
        kept: tuple[int, ...] = ()
        for stage in self.network_stages:
            if stage.hidden[: len(kept)] != kept:
                raise InputError(
                    f"Stage {stage.name} must keep the hidden layers before it, {kept}, "
                    f"but has {stage.hidden}."
                )
            if stage.frozen > (self.source_layers or 0) + len(kept):
                raise InputError(
                    f"Stage {stage.name} freezes a layer that no stage has trained. "
                    "If it is a source model's, set source_layers."
                )
            kept = stage.hidden
