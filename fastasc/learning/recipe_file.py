"""A recipe's settings by name: in ``--set``, in a user's TOML file and in a model's header."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastasc.data.files import PathLike
from fastasc.data.limits import require_type
from fastasc.data.taxonomy import LEAF
from fastasc.data.wording import suggestion
from fastasc.errors import InputError
from fastasc.frontend.backbone import SETTINGS, Backbone
from fastasc.frontend.logmel import DEFAULT_FRONT_END, LogMel
from fastasc.learning.recipe import FrontEnd, Gmm, Recipe, Stage

FRONT_END_KEYS = tuple(field.name for field in fields(LogMel))
_TABLES = ("front_end", "backbone", "stages")
RECIPE_KEYS = tuple(field.name for field in fields(Recipe) if field.name not in _TABLES)
_BACKBONE_KEYS = tuple(field.name for field in fields(Backbone))
_BACKBONE = "backbone."
_KINDS = ("network", "gmm")
_WORDS = {"none": None, "true": True, "false": False}


def with_settings(recipe: Recipe, settings: Mapping[str, object]) -> Recipe:
    """The recipe with some settings changed. A value may be the text that ``--set`` takes.

    ``bands`` sets the front end, ``epochs`` every stage, and ``dnn2.epochs`` one of them.
    ``embeddings`` has had its effect already, in the choice of a built-in recipe.
    """
    shared = dict.fromkeys(key for stage in recipe.stages for key in _keys_of(stage))
    scoped = [f"{stage.name}.{key}" for stage in recipe.stages for key in _keys_of(stage)]
    own = _changeable(recipe.front_end)
    _require_known(settings, (*own, *shared, *RECIPE_KEYS, "embeddings"), scoped)

    def changed(stage: Stage | Gmm) -> Stage | Gmm:
        keys = _keys_of(stage)
        return replace(stage, **_chosen(settings, keys) | _chosen(settings, keys, f"{stage.name}."))

    return replace(
        recipe,
        front_end=replace(recipe.front_end, **_chosen(settings, own)),
        stages=[*map(changed, recipe.stages)],
        **_chosen(settings, RECIPE_KEYS),
    )


def open_backbone(
    backbone: PathLike | Backbone | None, settings: Mapping[str, object], *, textures: bool = True
) -> tuple[Backbone | None, dict[str, object]]:
    """The backbone as the settings that begin ``backbone.`` describe it, and the other settings.

    ``textures`` stands for ``backbone.textures``, if that is not set.
    """
    require_settings(settings)
    own = [key for key in settings if str(key).startswith(_BACKBONE)]
    others = {key: value for key, value in settings.items() if key not in own}
    if backbone is None or isinstance(backbone, Backbone):
        if own:
            raise InputError(f"{own[0]} needs a preset's name or an ONNX file after --backbone.")
        return backbone, others
    _require_known(own, [_BACKBONE + key for key in SETTINGS])
    if "sample_rate" in others:
        raise InputError("A backbone decides the sample rate. Set backbone.sample_rate instead.")
    chosen: dict[str, Any] = {"textures": textures} | _chosen(settings, SETTINGS, _BACKBONE)
    return Backbone.open(backbone, **chosen), others


def front_end_of(backbone: PathLike | Backbone | None, settings: Mapping[str, object]) -> FrontEnd:
    """The backbone, or else the default front end with some settings changed, to write frames."""
    backbone, settings = open_backbone(backbone, settings, textures=False)
    if backbone:
        _require_known(settings, [_BACKBONE + key for key in SETTINGS])
        return backbone
    of_rows = "cepstra", "context", "texture", "exponent", "dynamics"
    _require_known(settings, [key for key in FRONT_END_KEYS if key not in of_rows])
    return replace(DEFAULT_FRONT_END, texture=0, **_chosen(settings, FRONT_END_KEYS))


def require_settings(settings: object) -> None:
    require_type("settings", settings, Mapping, 'a dictionary, such as {"bands": 60}')


def as_table(recipe: Recipe) -> dict[str, Any]:
    """Every setting, in the dictionaries and lists that ``from_table`` reads."""
    stages = [
        {"name": stage.name, "kind": "gmm" if isinstance(stage, Gmm) else "network"} | asdict(stage)
        for stage in recipe.stages
    ]
    return asdict(recipe) | {"stages": stages}


def from_table(table: Mapping[str, Any], front_end: FrontEnd, source_layers: int | None) -> Recipe:
    """The recipe that a table describes. The other arguments stand for what it leaves out."""
    _require_in_place(table, (*_TABLES, *RECIPE_KEYS))
    changes, stages = table.get("front_end", {}), table.get("stages")
    if not isinstance(stages, list) or not all(isinstance(t, dict) for t in (changes, *stages)):
        raise InputError("A recipe has a [[stages]] table for each stage, and one [front_end].")
    with _within("front_end"):
        front_end = _front_end(changes, front_end)
    if (backbone := table.get("backbone")) is not None:
        if not (isinstance(backbone, dict) and "backbone" in backbone):
            raise InputError(
                "backbone = FILE belongs under [front_end], or a detector's [backbone]."
            )
        backbone = _backbone(backbone)
    return Recipe(
        front_end,
        [_stage(stage, number) for number, stage in enumerate(stages, start=1)],
        backbone=backbone,
        **_chosen({"source_layers": source_layers, **table}, RECIPE_KEYS),
    )


def read_recipe(path: Path, front_end: FrontEnd, source_layers: int | None) -> Recipe:
    """The recipe in a TOML file. The other arguments stand for what it leaves out."""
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
    sections += [("[backbone]\n", table.pop("backbone"))] if recipe.backbone else []
    sections += [("[[stages]]\n", stage) for stage in table.pop("stages")]
    return "\n".join(
        heading + "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        for heading, settings in [
            ("", {k: v for k, v in table.items() if v is not None}),
            *sections,
        ]
    )


def parsed(key: str, value: object) -> object:
    """A setting's value, from text if need be. The recipe itself refuses a wrong type or range."""
    if key in ("hidden", "heads") and isinstance(value, str):
        items = [item for item in value.strip("[](){} ").split(",") if item]
        value = items if key == "hidden" else dict(item.partition(":")[::2] for item in items)
    if key == "heads" and isinstance(value, Mapping):  # TOML and JSON have only text for keys
        return {_scalar(level): _scalar(weight) for level, weight in value.items()}
    if key == "hidden":
        return tuple(map(_scalar, value if isinstance(value, Iterable) else [value]))
    return value if key == "output" else _scalar(value)  # a tensor's name may be a number


def _scalar(value: object) -> object:
    if not isinstance(value, str):
        return value.item() if isinstance(value, np.generic) else value
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        return float(value)
    return _WORDS.get(value.strip().lower(), value.strip())


def _chosen(settings: Mapping[str, object], keys: Iterable[str], scope: str = "") -> dict[str, Any]:
    """Those of the keys that are set, each with its value in the right form."""
    return {key: parsed(key, settings[scope + key]) for key in keys if scope + key in settings}


def _changeable(front_end: FrontEnd) -> Sequence[str]:
    return FRONT_END_KEYS if isinstance(front_end, LogMel) else ("context",)


def _keys_of(stage: Stage | Gmm) -> list[str]:
    return [field.name for field in fields(stage) if field.name != "name"]


def _require_known(given: Iterable[str], keys: Sequence[str], scoped: Sequence[str] = ()) -> None:
    for key in given:
        if key not in keys and key not in scoped:
            raise InputError(
                f"There is no setting {key!r}.{suggestion(key, [*keys, *scoped])}\n"
                f"The settings are {', '.join(keys)}."
            )


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    value = "none" if value is None else value
    text = json.dumps(value, ensure_ascii=False, default=np.generic.item)
    return text.replace("\x7f", r"\u007f")  # JSON allows it, and TOML does not


def _front_end(table: Mapping[str, Any], base: FrontEnd) -> FrontEnd:
    if "backbone" in table:
        return _backbone(table)
    _require_in_place(table, FRONT_END_KEYS)
    _require_known(table, _changeable(base))
    return replace(base, **_chosen(table, FRONT_END_KEYS))


def _backbone(table: Mapping[str, Any]) -> Backbone:
    if {*table} == {*_BACKBONE_KEYS}:  # as a model records it, so its file is not needed yet
        return Backbone(**table)
    _require_known(table, ("backbone", *SETTINGS, "context"))
    backbone = Backbone.open(table["backbone"], **_chosen(table, SETTINGS))
    return replace(backbone, **_chosen(table, ["context"]))


def _stage(table: Mapping[str, Any], number: int) -> Stage | Gmm:
    with _within(f"stage {number}"):
        name, kind = str(table.get("name", f"stage{number}")), table.get("kind", "network")
        if kind not in _KINDS:
            raise InputError(f"kind must be {' or '.join(_KINDS)}, not {kind!r}.")
        stage = Gmm(name) if kind == "gmm" else Stage(name, {LEAF: 1.0})
        _require_in_place(table, ("name", "kind", *_keys_of(stage)))
        return replace(stage, **_chosen(table, _keys_of(stage)))


def _require_in_place(table: Mapping[str, Any], keys: Sequence[str]) -> None:
    places = {
        "before the first table": RECIPE_KEYS,
        "under [front_end]": FRONT_END_KEYS,
        "under the [[stages]] of a network": _keys_of(Stage("", {LEAF: 1.0})),
        'under [[stages]] with kind = "gmm"': _keys_of(Gmm("")),
    }
    for place, known in places.items():
        if strays := [key for key in table if key in known and key not in keys]:
            raise InputError(f"{strays[0]} belongs {place}.")
    _require_known(table, keys)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
