"""Changes a recipe's settings by name, as ``--set KEY=VALUE`` does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from fastasc.data.limits import require_type
from fastasc.data.wording import suggestion
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.built_in import DEFAULT_FRONT_END
from fastasc.learning.recipe import Gmm, Recipe, Stage

FRONT_END_KEYS = tuple(field.name for field in fields(LogMel))
RECIPE_KEYS = ("calibrate", "source_layers", "source_clips")
_WORDS = {"none": None, "true": True, "false": False}


def keys_of(stage: Stage | Gmm) -> list[str]:
    return [field.name for field in fields(stage) if field.name != "name"]


def with_settings(recipe: Recipe, settings: Mapping[str, object]) -> Recipe:
    """``bands`` sets the front end, ``epochs`` every stage, and ``dnn2.epochs`` one of them.

    A value may be the text that the command line takes.
    """
    shared = dict.fromkeys(key for stage in recipe.stages for key in keys_of(stage))
    scoped = [f"{stage.name}.{key}" for stage in recipe.stages for key in keys_of(stage)]
    require_known(settings, (*FRONT_END_KEYS, *shared, *RECIPE_KEYS), scoped)

    def changed(stage: Stage | Gmm) -> Stage | Gmm:
        keys = keys_of(stage)
        return replace(stage, **chosen(settings, keys) | chosen(settings, keys, f"{stage.name}."))

    return replace(
        recipe,
        front_end=replace(recipe.front_end, **chosen(settings, FRONT_END_KEYS)),
        stages=[*map(changed, recipe.stages)],
        **chosen(settings, RECIPE_KEYS),
    )


def front_end_of(settings: Mapping[str, object]) -> LogMel:
    """For writing log-mel frames, on which the settings of rows have no effect."""
    require_settings(settings)
    require_known(
        settings, [k for k in FRONT_END_KEYS if k not in ("cepstra", "context", "texture")]
    )
    return replace(DEFAULT_FRONT_END, texture=0, **chosen(settings, FRONT_END_KEYS))


def require_settings(settings: object) -> None:
    require_type("settings", settings, Mapping, 'a dictionary, such as {"bands": 60}')


def require_known(given: Iterable[str], keys: Sequence[str], scoped: Sequence[str] = ()) -> None:
    for key in given:
        if key not in keys and key not in scoped:
            raise InputError(
                f"There is no setting {key!r}.{suggestion(key, [*keys, *scoped])}\n"
                f"The settings are {', '.join(keys)}."
            )


def chosen(settings: Mapping[str, object], keys: Iterable[str], scope: str = "") -> dict[str, Any]:
    """Those of the keys that are set, each with its value in the right form."""
    return {key: _parse(key, str(settings[scope + key])) for key in keys if scope + key in settings}


def _parse(key: str, text: str) -> object:
    """Only the form is settled here. The settings themselves refuse a wrong type or range."""
    items = [item for item in text.strip("[](){} ").split(",") if item]
    if key == "hidden":
        return tuple(map(_scalar, items))
    if key == "heads":
        pairs = (item.partition(":") for item in items)
        return {_scalar(level.strip("' ")): _scalar(weight) for level, _, weight in pairs}
    return _WORDS.get(text.lower(), _scalar(text))


def _scalar(text: str) -> object:
    numbers: tuple[Callable[[str], object], ...] = (int, float)
    for number in numbers:
        with suppress(ValueError):
            return number(text)
    return text.strip()
