"""Settles a recipe from its name or file, the user's settings and any source model."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from fastasc.data.files import PathLike, as_path
from fastasc.data.wording import counted, some_of, suggestion
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.built_in import NAMES, TypicalFile, built_in, stable_rate
from fastasc.learning.model import Model
from fastasc.learning.recipe import Recipe
from fastasc.learning.recipe_file import read_recipe
from fastasc.learning.settings import with_settings
from fastasc.learning.source import Source


def settle(
    recipe: PathLike | Recipe,
    model: Model | None,
    settings: Mapping[str, object],
    levels: int,
    npy: TypicalFile | None = None,
) -> tuple[Recipe, Source | None]:
    """The recipe for a taxonomy of so many levels, and what it takes over from ``model``."""
    base = _opened(recipe, model, levels, npy)
    if "batch_size" in settings and not base.network_stages:
        warnings.warn("A GMM has no batches, so their size is ignored.", stacklevel=4)
        settings = {key: value for key, value in settings.items() if key != "batch_size"}
    if recipe == "default":
        settings = {"learning_rate": stable_rate(with_settings(base, settings)), **settings}
    settled = with_settings(base, settings)
    if model:
        source = _source(model, settled)
        return replace(settled, source_layers=len(source.widths)), source
    if settled.source_layers:
        raise InputError("The recipe keeps a source model's layers. Name that model with --from.")
    return settled, None


def _opened(
    recipe: PathLike | Recipe, model: Model | None, levels: int, npy: TypicalFile | None
) -> Recipe:
    layers = (model and model.network and len(model.network.layers) - 1) or None
    if isinstance(recipe, Recipe):
        return replace(recipe, source_layers=recipe.source_layers or layers)
    if recipe in NAMES:
        base = built_in(str(recipe), levels, npy, model.front_end if model else None)
        if model and base.network_stages:
            return replace(base, front_end=model.front_end, source_layers=layers)
        return base
    if not as_path(recipe, "a recipe's name or file, or a Recipe").is_file():
        raise InputError(
            f"There is no recipe {os.fspath(recipe)!r}. Name a TOML file, or one of "
            f"{some_of(NAMES)}.{suggestion(os.fspath(recipe), NAMES)}"
        )
    return read_recipe(Path(recipe), model.front_end if model else LogMel(), layers)


def _source(model: Model, recipe: Recipe) -> Source:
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
    if conflicts := [f"{k} is {v}, not {ours[k]}" for k, v in theirs.items() if ours[k] != v]:
        raise InputError(
            f"The source model's front end comes with it, and there {'; '.join(conflicts)}.\n"
            "Keep to that in the recipe, its settings and any .npy files, or train another source."
        )
    return Source.of(model.network, kept, model.known_clips)
