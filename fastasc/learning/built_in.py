"""The recipes that have names: the default one, and the systems of Xu's and Mun's papers."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from fastasc.backend.multiscale import BACKGROUND_CELLS
from fastasc.data.taxonomy import LEAF
from fastasc.frontend.logmel import DEFAULT_FRONT_END, LogMel
from fastasc.frontend.rows import Textures
from fastasc.learning.recipe import FrontEnd, Gmm, Recipe, Stage

if TYPE_CHECKING:  # prediction does not pay for the import
    from fastasc.frontend.event_scale import EventScale

NAMES = ("default", "dnn", "hierarchical", "transfer", "gmm", "dnn-gmm")
ALPHA = 0.6
"""The labels' share of the multi-level loss: Xu's Eq. 4."""
WIDTH = 256
"""Of the default's hidden layer. Half of it learns a small set of audio as well, and sooner."""
BACKBONE_WIDTH = 64
"""Of the hidden layer on a backbone, unless there are many classes."""

_MUNS_WIDTH = 512
"""The paper gives none."""
_RATE, _BATCH_SIZE, _INPUTS = 0.06, 128, 512


def default(
    source: FrontEnd | None = None, *, audio: bool = True, embeddings: bool = False
) -> Recipe:
    """One hidden layer, or a source's, on textures of 4 s or on embeddings as they are.

    Only ``audio`` is augmented: the bands and the scale of precomputed frames are not known.
    """
    augment = audio and not embeddings
    front_end = DEFAULT_FRONT_END
    if not augment:
        front_end = replace(front_end, exponent=0.0, dynamics=False)
    stage = Stage(
        "mlp",
        heads={LEAF: 1.0},
        hidden=() if source else (WIDTH // 2 if augment else WIDTH,),
        input_dropout=0.15,
        batch_size=_BATCH_SIZE,
        learning_rate=_RATE,
        weight_decay=0.002,
        mixup=0.5,
        gain=7.0,
    )
    if embeddings and audio:  # a backbone's
        stage = replace(stage, hidden=() if source else (BACKBONE_WIDTH,), hidden_dropout=0.0)
        stage = replace(stage, batch_size=64, learning_rate=4 * _RATE, weight_decay=0.1)
    elif embeddings:
        front_end, stage = replace(front_end, texture=0), replace(stage, gain=0, weight_decay=0.03)
    # A source that reads frames loses by the full rate.
    if isinstance(source, LogMel) and source.texture:
        stage = replace(stage, source_rate=1.0)
    clips = 50 if source else None
    return Recipe(
        front_end, [stage], calibrate=True, source_clips=clips, augment=augment, novelty=True
    )


def detector(scale: "EventScale", *, levels: int = 1, has_source: bool = False) -> Recipe:
    """Two hidden layers, or a source's, on multiscale rows, for events of this scale.

    A row stands for 30 ms where events last a second, 6 ms where they last 85 ms, and at most 100.
    The background changes slowly enough for the longest class to stand out from it.
    """
    seconds, longest, events, sample_rate = scale
    cell = min(max(0.03 * seconds ** (2 / 3), 0.001), 0.1)
    hop = max(round(min(cell / 3, 0.02) * sample_rate), 1)
    window = min(max(round(2.5 * hop), 128), 16384)
    front_end = LogMel(
        sample_rate=sample_rate,
        n_fft=max(1 << (window - 1).bit_length(), 512),
        win_length=window,
        hop_length=hop,
        bands=64,
        context=1,
        multiscale=round(cell * sample_rate / hop),
        background_cells=BACKGROUND_CELLS * min(math.ceil(longest / cell / BACKGROUND_CELLS), 8),
    )
    stage = Stage(
        "detector",
        heads=_multi_level(levels),
        hidden=() if has_source else (256, 128),
        source_rate=1.0,
        hidden_dropout=0.2,
        epochs=min(max(events // 2, 12), 88),
        learning_rate=0.1,
        weight_decay=1e-4,
    )
    return Recipe(front_end, [stage], calibrate=True)


def _multi_level(levels: int) -> dict[int, float]:
    """The weights of Xu's Eq. 4."""
    above = dict.fromkeys(range(1, levels), (1 - ALPHA) / max(levels - 1, 1))
    return {LEAF: ALPHA if above else 1.0} | above


def stable_rate(recipe: Recipe) -> float:
    """The default recipe's rate, less for a smaller batch or for more inputs, which pull harder."""
    inputs = recipe.front_end.context * recipe.front_end.rows.width
    stage = recipe.network_stages[0]
    # Copies of textures make many rows, which a higher rate learns in fewer steps.
    has_copies = recipe.augment and isinstance(recipe.front_end.rows, Textures)
    rate = stage.learning_rate * (1.5 if has_copies else 1)
    return rate * min(stage.batch_size / _BATCH_SIZE, 1) * min(_INPUTS / inputs, 1)


def dnn() -> Recipe:
    """Xu's baseline (Sec. 2): two hidden layers of 500, with dropout."""
    return Recipe(LogMel(), [Stage("dnn", heads={LEAF: 1.0})])


def hierarchical(levels: int = 2) -> Recipe:
    """Xu's system: pre-training from coarse to fine (Sec. 3.1), then all levels at once (3.2)."""
    coarse_to_fine = [{level: 1.0} for level in reversed(range(levels))]
    objectives = enumerate([*coarse_to_fine, _multi_level(levels)], start=1)
    return Recipe(LogMel(), [Stage(f"dnn{number}", heads) for number, heads in objectives])


def transfer(front_end: LogMel, *, has_source: bool = False) -> Recipe:
    """Mun's Fig. 1: four hidden layers for a source task, or two more on a source's, frozen."""
    stage = Stage(
        "target" if has_source else "source",
        heads={LEAF: 1.0},
        hidden=(_MUNS_WIDTH,) * (2 if has_source else 4),
        source_rate=0.0,
        input_dropout=0.0,
        hidden_dropout=0.0,
        learning_rate=0.01,
        decay="plateau",
        momentum=0.9,
        weight_decay=0.0005,
    )
    return Recipe(front_end, [stage])


def gmm(front_end: LogMel) -> Recipe:
    """The baseline of DCASE 2016, on MFCCs with their deltas and accelerations."""
    return Recipe(replace(front_end, context=1), [Gmm("gmm")])


def dnn_gmm() -> Recipe:
    """The second column of Mun's Table 3: class GMMs on the outputs of a network."""
    # Narrow Gaussians would fit outputs that are far surer on training clips than on new ones.
    return Recipe(LogMel(), [*dnn().stages, Gmm("gmm", least_variance=3.0)], calibrate=True)


def built_in(
    name: str, levels: int, source: FrontEnd | None, *, bands: int | None, embeddings: bool
) -> Recipe:
    """The recipe with one of the ``NAMES``, for a taxonomy of so many levels.

    ``source`` is the front end of a source model, and ``bands`` the width of ``.npy`` frames.
    If those are ``embeddings``, they have no texture or cepstrum and are read as they are.
    """
    mfccs = LogMel(context=1) if embeddings else LogMel(cepstra=min(bands or 20, 20), context=9)
    return {
        "default": default(source, audio=bands is None, embeddings=embeddings),
        "dnn": dnn(),
        "hierarchical": hierarchical(max(levels, 2)),
        "transfer": transfer(mfccs, has_source=bool(source)),
        "gmm": gmm(mfccs),
        "dnn-gmm": dnn_gmm(),
    }[name]
