"""The recipes that have names: the default one, and Xu's two systems."""

from dataclasses import dataclass, replace

from fastasc.data.taxonomy import LEAF
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.recipe import Recipe, Stage

NAMES = ("default", "dnn", "hierarchical")
ALPHA = 0.6
"""The labels' share of the multi-level loss: Xu's Eq. 4."""

DEFAULT_FRONT_END = LogMel(bands=60, context=1, texture=200)
_FEWEST_FRAMES = 16
_MOST_MEL_BANDS = 256


@dataclass(frozen=True)
class FrameShape:
    """Of a typical file, in a data set of ``.npy`` files."""

    frames: int
    bands: int

    @property
    def is_embedding(self) -> bool:
        """Too few or too wide to be log-mel frames."""
        return self.frames < _FEWEST_FRAMES or self.bands > _MOST_MEL_BANDS


def default(shape: FrameShape | None = None) -> Recipe:
    """One hidden layer on textures of 4 s, or on embeddings as they are."""
    front_end, gain = DEFAULT_FRONT_END, 7.0
    if shape and shape.is_embedding:
        front_end, gain = replace(front_end, texture=0, bands=shape.bands), 0.0
    elif shape:
        front_end = replace(front_end, bands=shape.bands)
    stage = Stage(
        "mlp",
        heads={LEAF: 1.0},
        hidden=(256,),
        input_dropout=0.15,
        batch_size=128,
        # Standardised inputs pull harder the more of them there are.
        learning_rate=0.06 * min(512 / front_end.width, 1),
        weight_decay=0.002,
        mixup=0.5,
        gain=gain,
    )
    return Recipe(front_end, [stage], calibrate=True)


def dnn() -> Recipe:
    """Xu's baseline (Sec. 2): two hidden layers of 500, with dropout."""
    return Recipe(LogMel(), [Stage("dnn", heads={LEAF: 1.0})])


def hierarchical(levels: int = 2) -> Recipe:
    """Xu's system: pre-training from coarse to fine (Sec. 3.1), then all levels at once (3.2)."""
    coarse_to_fine = [{level: 1.0} for level in reversed(range(levels))]
    multi_level = {LEAF: ALPHA} | dict.fromkeys(range(1, levels), (1 - ALPHA) / (levels - 1))
    objectives = enumerate([*coarse_to_fine, multi_level], start=1)
    return Recipe(LogMel(), [Stage(f"dnn{number}", heads) for number, heads in objectives])


def built_in(name: str, levels: int, shape: FrameShape | None = None) -> Recipe:
    """The recipe of that name, for a taxonomy of so many levels."""
    if name not in NAMES:
        raise InputError(
            f"There is no recipe {name!r}, only {some_of(NAMES)}.{suggestion(name, NAMES)}"
        )
    if name == "default":
        return default(shape)
    return dnn() if name == "dnn" else hierarchical(max(levels, 2))
