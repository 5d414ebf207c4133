"""Changes a recipe's settings by name, as ``--set KEY=VALUE`` does."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.features.front_end import LogMel
from fastasc.learning.recipe import Recipe, Stage

FRONT_END_KEYS = tuple(field.name for field in fields(LogMel))
STAGE_KEYS = tuple(field.name for field in fields(Stage) if field.name != "name")


def with_settings(recipe: Recipe, settings: Mapping[str, object]) -> Recipe:
    """``bands`` sets the front end, ``epochs`` every stage, and ``dnn2.epochs`` one of them.

    A value may be the text that the command line takes.
    """
    scoped = [f"{stage.name}.{key}" for stage in recipe.stages for key in STAGE_KEYS]
    if unknown := [key for key in settings if key not in (*FRONT_END_KEYS, *STAGE_KEYS, *scoped)]:
        raise InputError(
            f"There is no setting {unknown[0]!r}."
            f"{suggestion(unknown[0], [*FRONT_END_KEYS, *STAGE_KEYS, *scoped])}\n"
            f"The front end has {', '.join(FRONT_END_KEYS)}.\n"
            f"The stages ({some_of(stage.name for stage in recipe.stages)}) "
            f"have {', '.join(STAGE_KEYS)}."
        )

    def chosen(keys: tuple[str, ...], scope: str = "") -> dict[str, Any]:
        return {key: _parse(key, settings[scope + key]) for key in keys if scope + key in settings}

    return Recipe(
        replace(recipe.front_end, **chosen(FRONT_END_KEYS)),
        [
            replace(stage, **chosen(STAGE_KEYS) | chosen(STAGE_KEYS, f"{stage.name}."))
            for stage in recipe.stages
        ],
    )


def _parse(key: str, value: object) -> object:
    """Only the form is settled here. The settings themselves refuse a wrong type or range."""
    if not isinstance(value, str):
        return value
    items = [item for item in value.strip("[](){} ").split(",") if item]
    if key == "hidden":
        return tuple(map(_scalar, items))
    if key == "heads":
        pairs = (item.partition(":") for item in items)
        return {_scalar(level): _scalar(weight) for level, _, weight in pairs}
    return _scalar(value)


def _scalar(text: str) -> object:
    numbers: tuple[Callable[[str], object], ...] = (int, float)
    for number in numbers:
        with suppress(ValueError):
            return number(text)
    return text.strip()
