"""A recipe is a front end and a list of stages."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Literal

from fastasc.data.limits import require_count, require_number
from fastasc.data.taxonomy import LEAF
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel

MOST_PARAMETERS = 2**27


@dataclass(frozen=True)
class Stage:
    """One run of SGD. It starts from whichever of its layers and heads the stage before had."""

    name: str
    heads: Mapping[int, float]
    """For each level of the taxonomy that it predicts, the weight of that level's loss."""
    _: KW_ONLY
    hidden: tuple[int, ...] = (500, 500)
    """The widths of the hidden layers: those of the stage before, and any new ones on top."""
    frozen: int = 0
    """How many of the first layers do not learn."""
    input_dropout: float = 0.1
    hidden_dropout: float = 0.3
    epochs: int | None = None
    """None suits the number to the amount of data."""
    batch_size: int = 256
    learning_rate: float = 0.01
    decay: Literal["cosine", "constant"] = "cosine"
    momentum: float = 0.9
    weight_decay: float = 0.0
    mixup: float = 0.0
    """The largest share of another row that is blended into each row and its targets."""
    gain: float = 0.0
    """The deviation, in decibels, of a random gain on each row."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", tuple(self.hidden))
        for level, weight in self.heads.items():
            require_count("A head's level", level, LEAF, 15)
            require_number("A head's weight", weight, 0, 1000)
        if not any(self.heads.values()):
            raise InputError(f"Stage {self.name} needs a head with a positive weight.")
        require_count("The number of hidden layers", len(self.hidden), 0, 64)
        for width in self.hidden:
            require_count("A hidden layer's width", width, 1, 16384)
        require_count("frozen", self.frozen, 0, len(self.hidden))
        if self.epochs is not None:
            require_count("epochs", self.epochs, 1, 1_000_000)
        require_count("batch_size", self.batch_size, 1, 65536)
        require_number("learning_rate", self.learning_rate, 1e-12, 1e12)
        for name in ("input_dropout", "hidden_dropout", "momentum", "weight_decay", "mixup"):
            require_number(name, getattr(self, name), 0, 1)
        require_number("gain", self.gain, 0, 100)
        if self.decay not in ("cosine", "constant"):
            raise InputError(f"decay must be cosine or constant, not {self.decay!r}.")

    @property
    def levels(self) -> list[int]:
        """The levels of its heads, finest first."""
        return sorted(self.heads)


@dataclass(frozen=True)
class Recipe:
    front_end: LogMel
    stages: Sequence[Stage]
    calibrate: bool = False
    """Whether to calibrate confidence, which trains up to three more times on parts of the data."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        if not isinstance(self.calibrate, bool):
            raise InputError(f"calibrate must be true or false, not {self.calibrate!r}.")
        if not self.stages or not self.stages[-1].heads.get(LEAF):
            raise InputError("A recipe's last stage must have a head on the labels, level 0.")
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise InputError("Each stage of a recipe needs a name of its own.")
        kept: tuple[int, ...] = ()
        for stage in self.stages:
            if stage.hidden[: len(kept)] != kept:
                raise InputError(
                    f"Stage {stage.name} must keep the hidden layers before it, {kept}, "
                    f"but has {stage.hidden}."
                )
            if stage.frozen > len(kept):
                raise InputError(f"Stage {stage.name} freezes a layer that no stage has trained.")
            kept = stage.hidden
        widths = (self.front_end.context * self.front_end.width, *kept)
        require_count(
            "The number of weights", sum(a * b for a, b in pairwise(widths)), 0, MOST_PARAMETERS
        )

    @property
    def levels(self) -> int:
        """How many levels its taxonomy must have."""
        return 1 + max(max(stage.heads) for stage in self.stages)
