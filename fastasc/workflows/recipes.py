"""Decides what will be trained, from a recipe's name or file, the settings and the clips.

All of it is checked before the clips are read, but for a few that choose the bandwidth.
"""

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median, mode

from fastasc.backend import select_backend
from fastasc.data.dataset import Clip, Task, labels_of
from fastasc.data.files import PathLike, as_path, holds_frames
from fastasc.data.frame_files import shape_of
from fastasc.data.taxonomy import Taxonomy, as_taxonomy
from fastasc.data.wording import counted, some_of, suggestion
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.bandwidth import fitted_to
from fastasc.frontend.event_scale import scale_of
from fastasc.frontend.logmel import DEFAULT_FRONT_END, LogMel
from fastasc.frontend.rows import Multiscale
from fastasc.learning.built_in import (
    BACKBONE_WIDTH,
    NAMES,
    WIDTH,
    built_in,
    detector,
    dnn,
    stable_rate,
)
from fastasc.learning.head import HEADS, Head
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.recipe import Recipe
from fastasc.learning.recipe_file import open_backbone, parsed, read_recipe, with_settings
from fastasc.learning.weights import Pretrained
from fastasc.workflows.job import require_readable

_BAND_SETTINGS = "sample_rate", "n_fft", "win_length", "hop_length", "bands", "fmin", "fmax"
_FILES_TO_MEASURE = 99
_FEWEST_MEL_FRAMES, _MOST_MEL_BANDS = 16, 256
_SMALL_SET, _FEW_CLASSES = 1000, 16
_NARROWEST_EMBEDDING = 128
"""From this width up to the most bands, both log-mel frames and embeddings are common."""


def configure(
    clips: Sequence[Clip],
    recipe: PathLike | Recipe,
    source: PathLike | Model | None,
    taxonomy: PathLike | Taxonomy | None,
    settings: Mapping[str, object] | None,
    backbone: PathLike | Backbone | None = None,
    *,
    channel: int | None = None,
    threads: int | None = None,
    **options: int | None,
) -> tuple[Recipe, Head, Pretrained | None]:
    """The recipe and the head for these clips, and what they take over from a ``source`` model.

    ``options`` are the settings that have keywords of their own. None leaves one as it is.
    """
    backbone, settings = open_backbone(backbone, settings or {})
    settings = {key: value for key, value in options.items() if value is not None} | {**settings}
    labels, task = labels_of(clips), clips[0].task
    if not labels:
        raise InputError(f"The data has no {task} to learn from: every clip is unmarked.")
    if len(labels) < 2 and task == "label":
        raise InputError(f"Every clip is labelled {labels[0]!r}. Training needs two classes.")
    taxonomy = Taxonomy.flat(labels) if taxonomy is None else as_taxonomy(taxonomy)
    taxonomy = taxonomy.restricted_to(labels)
    model = None if source is None else as_model(source)
    if model:
        require_readable(model, [clip.sound for clip in clips])
        _require_same_kind(model, task)
        if recipe in NAMES:
            backbone = backbone or model.recipe.backbone

    if task == "events":
        levels = taxonomy.levels
        recipe = _detector_recipe(recipe, clips, model, settings, levels, channel, backbone)
    elif recipe == "default" and not (model or backbone):
        settings = _band_settings(clips, settings, channel, threads) | settings
        if len(clips) > _SMALL_SET or len(labels) > _FEW_CLASSES:
            settings.setdefault("hidden", [WIDTH])
    elif recipe == "default" and not model:
        settings.setdefault("hidden", [min(max(BACKBONE_WIDTH, 4 * len(labels)), 512)])
    if recipe == "default" and task == "tags":
        settings.setdefault("novelty", False)  # a sound that has no tag is unknown as it is
    beside = backbone if task == "events" else None
    recipe, pretrained = resolve_recipe(
        recipe, model, settings, taxonomy.levels, _npy_shape(clips), None if beside else backbone
    )
    _require_fit(recipe, task)
    recipe = replace(recipe, backbone=beside) if beside else recipe
    recipe.require_size(len(labels), pretrained.widths if pretrained else ())
    if recipe.levels > taxonomy.levels:
        raise InputError(
            f"The recipe needs {recipe.levels} levels of classes, and these labels have "
            f"{taxonomy.levels}. Give a --taxonomy that puts them under different parents."
        )
    return recipe, HEADS[task](taxonomy), pretrained


def _require_same_kind(source: Model, task: Task) -> None:
    if task == "events" and source.task != "events":
        raise InputError("A detector can take over only another detector's layers.")
    if task != "events" and source.task == "events":
        raise InputError(
            "The source model is a detector, and the data has no events. Leave out --from, or "
            "make a detector of these clips with --background."
        )


def _detector_recipe(
    recipe: PathLike | Recipe,
    clips: Sequence[Clip],
    model: Model | None,
    settings: Mapping[str, object],
    levels: int,
    channel: int | None,
    backbone: Backbone | None,
) -> PathLike | Recipe:
    """What the names ``default`` and ``hierarchical`` stand for where there are events."""
    if frames := next((clip for clip in clips if holds_frames(clip.sound)), None):
        raise InputError(f"{frames.path} holds frames, which have no times. Events need audio.")
    if recipe not in ("default", "hierarchical"):
        return recipe
    scale = scale_of(clips, channel)
    if backbone:
        if scale.sample_rate > backbone.sample_rate:
            warnings.warn(
                f"Some events call for a sample rate of {scale.sample_rate:,} Hz, and with this "
                f"backbone the detector has {backbone.sample_rate:,}. It may do better without.",
                stacklevel=4,
            )
        scale = scale._replace(sample_rate=backbone.sample_rate)
    elif "sample_rate" in settings:
        rate = with_settings(dnn(), {"sample_rate": settings["sample_rate"]}).front_end.sample_rate
        scale = scale._replace(sample_rate=rate)
    levels = max(levels, 2) if recipe == "hierarchical" else 1
    base = detector(scale, levels=levels, has_source=bool(model))
    return replace(base, front_end=model.front_end) if model else base


def _require_fit(recipe: Recipe, task: Task) -> None:
    is_multiscale = isinstance(recipe.front_end.rows, Multiscale)
    if recipe.gmm and task != "label":
        raise InputError(f"A GMM gives each clip one label, and cannot learn {task}.")
    if recipe.novelty and task != "label":
        raise InputError(f"novelty is for one label a clip, and the data has {task}. Turn it off.")
    if task == "events" and not (is_multiscale and recipe.front_end.context == 1):
        raise InputError(
            "A detector reads multiscale rows of log-mel frames, with a context of 1. "
            "Use the recipe default or hierarchical, or a file like them."
        )
    if task != "events" and is_multiscale:
        raise InputError("Multiscale rows are a detector's, and the data has no events.")


def resolve_recipe(
    recipe: PathLike | Recipe,
    model: Model | None,
    settings: Mapping[str, object],
    levels: int,
    npy_shape: tuple[int, int] | None = None,
    backbone: Backbone | None = None,
) -> tuple[Recipe, Pretrained | None]:
    """The recipe for a taxonomy of so many levels, and what it takes over from ``model``.

    ``npy_shape`` is the frames × values of a typical clip, if no clip is audio. A ``backbone``
    takes the place of the recipe's front end.
    """
    bands = npy_shape[1] if npy_shape else None
    theirs, settings = model.front_end if model else None, {**settings}
    embeddings = isinstance(backbone or theirs, Backbone) or _are_embeddings(
        recipe, settings, npy_shape
    )
    layers = (model and model.network and len(model.network.layers) - 1) or None
    if isinstance(recipe, Recipe):
        base = replace(recipe, source_layers=recipe.source_layers or layers)
    elif recipe in NAMES:
        base = built_in(str(recipe), levels, theirs, bands=bands, embeddings=embeddings)
        if theirs and base.network_stages:
            base = replace(base, front_end=theirs, source_layers=layers)
    elif as_path(recipe, "a recipe's name or file, or a Recipe").is_file():
        base = read_recipe(Path(recipe), theirs or LogMel(), layers)
    else:
        raise InputError(
            f"There is no recipe {os.fspath(recipe)!r}. Name a TOML file, or one of "
            f"{some_of(NAMES)}.{suggestion(os.fspath(recipe), NAMES)}"
        )
    if backbone:
        base = replace(base, front_end=backbone)
    if bands and isinstance(base.front_end, LogMel):
        settings.setdefault("bands", bands)

    if "batch_size" in settings and not base.network_stages:
        warnings.warn("A GMM has no batches, so their size is ignored.", stacklevel=4)
        del settings["batch_size"]
    if recipe == "default":
        settings.setdefault("learning_rate", stable_rate(with_settings(base, settings)))
    resolved = with_settings(base, settings)
    if model:
        pretrained = _pretrained(model, resolved)
        return replace(resolved, source_layers=len(pretrained.widths)), pretrained
    if resolved.source_layers:
        raise InputError("The recipe keeps a source model's layers. Name that model with --from.")
    return resolved, None


def _band_settings(
    clips: Sequence[Clip], settings: Mapping[str, object], channel: int | None, threads: int | None
) -> dict[str, object]:
    """The rate and the bands that audio calls for, unless the settings have a say in them."""
    if settings.keys() & {*_BAND_SETTINGS} or any(holds_frames(clip.sound) for clip in clips):
        return {}
    sounds = defaultdict(list)
    for clip in clips:
        for label in clip.labels:
            sounds[label].append(clip.sound)
    readers = select_backend("cpu", threads=threads).cpu_threads or 1
    front_end, description = fitted_to(DEFAULT_FRONT_END, sounds, channel, readers)
    logging.getLogger("fastasc.bandwidth").info(description)
    return {key: getattr(front_end, key) for key in _BAND_SETTINGS}


def _npy_shape(clips: Sequence[Clip]) -> tuple[int, int] | None:
    """From an even sample of the files. Bad ones are reported later, with all the others."""
    if not all(holds_frames(clip.sound) for clip in clips):
        return None
    shapes = []
    for clip in clips[:: -(-len(clips) // _FILES_TO_MEASURE)]:
        with suppress(InputError, OSError):
            shapes.append(shape_of(clip.sound))
    return (int(median(s[0] for s in shapes)), mode(s[1] for s in shapes)) if shapes else None


def _are_embeddings(
    recipe: PathLike | Recipe, settings: Mapping[str, object], npy_shape: tuple[int, int] | None
) -> bool:
    """As the setting says, or else whether the files have a shape that log-mel frames do not."""
    if "embeddings" in settings:
        said = parsed("embeddings", settings["embeddings"])
        if not isinstance(said, bool):
            raise InputError(f"embeddings must be true or false, not {said!r}.")
        if said and not npy_shape:
            raise InputError("embeddings is true, but not all clips are .npy files that open.")
        return said
    if not npy_shape:
        return False
    frames, width = npy_shape
    if frames < _FEWEST_MEL_FRAMES or width > _MOST_MEL_BANDS:
        return True
    matters = recipe in ("default", "transfer", "gmm") and not {"texture", "cepstra"} & {*settings}
    if matters and width >= _NARROWEST_EMBEDDING:
        warnings.warn(
            f"Frames of {width} values may be log-mel or embeddings, and are read as log-mel. "
            "Say which with --set embeddings=true or --set embeddings=false.",
            stacklevel=5,
        )
    return False


def _pretrained(model: Model, recipe: Recipe) -> Pretrained:
    if not recipe.network_stages:
        raise InputError("A GMM cannot take over a model's layers. Leave out --from.")
    if not model.network or len(model.network.layers) < 2:
        raise InputError("The source model has no hidden layer to keep. Name one that has.")
    hidden = len(model.network.layers) - 1
    if (kept := recipe.source_layers or hidden) > hidden:
        raise InputError(
            f"source_layers is {kept}, but the source model has {counted(hidden, 'hidden layer')}."
        )
    theirs, ours = asdict(model.front_end), asdict(recipe.front_end)
    if theirs.keys() != ours.keys():
        raise InputError(
            "The source model's front end comes with it, and only one of the two has a backbone. "
            "Leave out --from or --backbone."
        )
    if conflicts := [f"{k} is {v}, not {ours[k]}" for k, v in theirs.items() if ours[k] != v]:
        raise InputError(
            f"The source model's front end comes with it, and there {'; '.join(conflicts)}.\n"
            "Keep to that in the recipe, its settings and any .npy files, or train another source."
        )
    return Pretrained.of(model.network, kept, model.known_clips)
