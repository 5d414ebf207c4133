"""A recipe as plain tables: the form of a user's TOML file, and of a model's header."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastasc.data.limits import require_type
from fastasc.data.taxonomy import LEAF
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.recipe import Gmm, Recipe, Stage
from fastasc.learning.settings import FRONT_END_KEYS, RECIPE_KEYS, chosen, keys_of, require_known

_KINDS = ("network", "gmm")


def as_table(recipe: Recipe) -> dict[str, Any]:
    stages = [
        {"name": stage.name, "kind": "gmm" if isinstance(stage, Gmm) else "network"} | asdict(stage)
        for stage in recipe.stages
    ]
    return asdict(recipe) | {"stages": stages}


def from_table(table: Mapping[str, Any], front_end: LogMel, source_layers: int | None) -> Recipe:
    """The other arguments stand for what the table leaves out."""
    _require_in_place(table, ("front_end", "stages", *RECIPE_KEYS))
    changes, stages = table.get("front_end", {}), table.get("stages")
    if not isinstance(stages, list) or not all(isinstance(t, dict) for t in (changes, *stages)):
        raise InputError("A recipe has a [[stages]] table for each stage, and one [front_end].")
    with _within("front_end"):
        _require_in_place(changes, FRONT_END_KEYS)
        front_end = replace(front_end, **chosen(changes, FRONT_END_KEYS))
    return Recipe(
        front_end,
        [_stage(stage, number) for number, stage in enumerate(stages, start=1)],
        **chosen({"source_layers": source_layers, **table}, RECIPE_KEYS),
    )


def read_recipe(path: Path, front_end: LogMel, source_layers: int | None) -> Recipe:
    import tomllib  # prediction does not pay for the import

    with _within(str(path)):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError("A recipe is TOML, saved as UTF-8 text, and this is not.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"This is not TOML: {error}.\n`fastasc info --recipe dnn` prints an example."
            ) from error
        return from_table(table, front_end, source_layers)


def as_toml(recipe: Recipe) -> str:
    """The text of a file that ``--recipe`` reads, with every setting spelt out."""
    require_type("recipe", recipe, Recipe, 'a Recipe, such as info(recipe="dnn") or model.recipe')
    table = as_table(recipe)
    sections = [("[front_end]\n", table.pop("front_end"))]
    sections += [("[[stages]]\n", stage) for stage in table.pop("stages")]
    return "\n".join(
        heading + "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        for heading, settings in [
            ("", {k: v for k, v in table.items() if v is not None}),
            *sections,
        ]
    )


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    value = "none" if value is None else value
    text = json.dumps(value, ensure_ascii=False, default=np.generic.item)
    return text.replace("\x7f", r"\u007f")  # JSON allows it, and TOML does not


def _stage(table: Mapping[str, Any], number: int) -> Stage | Gmm:
    with _within(f"stage {number}"):
        name, kind = str(table.get("name", f"stage{number}")), table.get("kind", "network")
        if kind not in _KINDS:
            raise InputError(f"kind must be {' or '.join(_KINDS)}, not {kind!r}.")
        stage = Gmm(name) if kind == "gmm" else Stage(name, {LEAF: 1.0})
        _require_in_place(table, ("name", "kind", *keys_of(stage)))
        return replace(stage, **chosen(table, keys_of(stage)))


def _require_in_place(table: Mapping[str, Any], keys: Sequence[str]) -> None:
    places = {
        "before the first table": RECIPE_KEYS,
        "under [front_end]": FRONT_END_KEYS,
        "under the [[stages]] of a network": keys_of(Stage("", {LEAF: 1.0})),
        'under [[stages]] with kind = "gmm"': keys_of(Gmm("")),
    }
    for place, known in places.items():
        if strays := [key for key in table if key in known and key not in keys]:
            raise InputError(f"{strays[0]} belongs {place}.")
    require_known(table, keys)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
