"""Changes a recipe's settings by name, as ``--set KEY=VALUE`` does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from fastasc.data.wording import suggestion
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.built_in import DEFAULT_FRONT_END
from fastasc.learning.recipe import Recipe, Stage

FRONT_END_KEYS = tuple(field.name for field in fields(LogMel))
STAGE_KEYS = tuple(field.name for field in fields(Stage) if field.name != "name")
RECIPE_KEYS = ("calibrate",)
_WORDS = {"none": None, "true": True, "false": False}


def with_settings(recipe: Recipe, settings: Mapping[str, object]) -> Recipe:
    """``bands`` sets the front end, ``epochs`` every stage, and ``dnn2.epochs`` one of them.

    A value may be the text that the command line takes.
    """
    scopes = [f"{stage.name}." for stage in recipe.stages]
    scoped = [scope + key for scope in scopes for key in STAGE_KEYS]
    _require_known(settings, (*FRONT_END_KEYS, *STAGE_KEYS, *RECIPE_KEYS), scoped)
    shared = _chosen(settings, STAGE_KEYS)
    return replace(
        recipe,
        front_end=replace(recipe.front_end, **_chosen(settings, FRONT_END_KEYS)),
        stages=[
            replace(stage, **shared | _chosen(settings, STAGE_KEYS, scope))
            for stage, scope in zip(recipe.stages, scopes, strict=True)
        ],
        **_chosen(settings, RECIPE_KEYS),
    )


def front_end_of(settings: Mapping[str, object]) -> LogMel:
    """For writing log-mel frames, on which a context and a texture have no effect."""
    _require_known(settings, [key for key in FRONT_END_KEYS if key not in ("context", "texture")])
    return replace(DEFAULT_FRONT_END, texture=0, **_chosen(settings, FRONT_END_KEYS))


def _require_known(given: Iterable[str], keys: Sequence[str], scoped: Sequence[str] = ()) -> None:
    for key in given:
        if key not in keys and key not in scoped:
            raise InputError(
                f"There is no setting {key!r}.{suggestion(key, [*keys, *scoped])}\n"
                f"The settings are {', '.join(keys)}."
            )


def _chosen(settings: Mapping[str, object], keys: Iterable[str], scope: str = "") -> dict[str, Any]:
    return {key: _parse(key, str(settings[scope + key])) for key in keys if scope + key in settings}


def _parse(key: str, text: str) -> object:
    """Only the form is settled here. The settings themselves refuse a wrong type or range."""
    items = [item for item in text.strip("[](){} ").split(",") if item]
    if key == "hidden":
        return tuple(map(_scalar, items))
    if key == "heads":
        pairs = (item.partition(":") for item in items)
        return {_scalar(level): _scalar(weight) for level, _, weight in pairs}
    return _WORDS.get(text.lower(), _scalar(text))


def _scalar(text: str) -> object:
    numbers: tuple[Callable[[str], object], ...] = (int, float)
    for number in numbers:
        with suppress(ValueError):
            return number(text)
    return text.strip()
