"""Saves and loads a model as one ``.npz``: a JSON header and arrays, with no pickle."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastasc.backend.mixture import Mixtures
from fastasc.backend.values import Link, Network
from fastasc.data.files import PathLike, as_path
from fastasc.data.outputs import require_free
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.logmel import LogMel
from fastasc.learning.archive import DAMAGE, Archive, Header, write_archive
from fastasc.learning.gaussians import Gaussians
from fastasc.learning.head import head_from
from fastasc.learning.model import Model
from fastasc.learning.novelty import OpenSetPredictor
from fastasc.learning.predictor import MIXTURE_ARRAYS, NetworkPredictor, Predictor, predictor_of
from fastasc.learning.recipe import MOST_PARAMETERS, Recipe, StageRecord
from fastasc.learning.recipe_file import as_table, from_table
from fastasc.learning.relabel import PREFIX, RelabellingPredictor

FORMAT = 3
_HEADER = "fastasc"
_MOST_BYTES = 8 * MOST_PARAMETERS


class _Refusal(InputError):
    """The file is whole, but not one that this release reads."""


def save(model: PathLike | Model, path: PathLike, *, force: bool = False) -> None:
    """Write the model. Whatever happens, ``path`` holds either it or what was there before.

    An earlier model is replaced, and any other file only with ``force``.
    """
    path = as_path(path, "a model and then the path to save it at")
    model = as_model(model)
    require_free(path, force=force or (path.is_file() and is_model(path)))
    header = {
        "format": FORMAT,
        "recipe": as_table(model.recipe),
        "taxonomy": model.taxonomy.lineages,
        "seed": model.seed,
        "history": [{k: v for k, v in vars(record).items() if v != ()} for record in model.history],
        "reads_audio": model.reads_audio,
        **model.head.header,
    }
    if isinstance(predictor := model.predictor, OpenSetPredictor):
        header["novelty"] = {"detail": predictor.detail, "threshold": predictor.threshold}
    arrays: dict[str, Any] = {"trained_on": np.array(sorted(model.trained_on), np.uint64)}
    if model.recipe.source_layers:
        arrays["source_trained_on"] = np.array(sorted(model.source_trained_on), np.uint64)
    write_archive(path, _HEADER, header, arrays | model.predictor.arrays)


def is_model(path: Path) -> bool:
    """Whether the file begins as a model does. It may still be damaged."""
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and f"{_HEADER}.npy".encode() in start


def load(path: PathLike) -> Model:
    """Read a model. Nothing in the file is executed."""
    path = as_path(path, "the path of a model's file")
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    if not is_model(path):
        raise InputError(f"{path} is not a fastasc model. `fastasc train` makes one.")
    try:
        with zipfile.ZipFile(path) as members:
            return _read(Archive(members), path.parent)
    except _Refusal as refusal:
        raise InputError(f"{path} {refusal}") from None
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged or cut short ({error}). Copy or train it again."
        ) from error


def as_model(model: PathLike | Model) -> Model:
    return model if isinstance(model, Model) else load(as_path(model, "a Model or its file"))


def _read(archive: Archive, folder: Path) -> Model:
    if archive.unpacked_bytes > _MOST_BYTES:
        raise _Refusal(f"unpacks to more than {_MOST_BYTES >> 30} GiB, which no model does.")

    header, array = archive.header(_HEADER), archive.array
    if header["format"] == 1:
        header = _from_format_1(header)
    if header["format"] not in (2, FORMAT):
        raise _Refusal(
            f"is in format {header['format']!r}, and this release reads up to {FORMAT}. "
            "Upgrade fastasc."
        )
    recipe = from_table(header["recipe"], LogMel(), None)
    if isinstance(recipe.front_end, Backbone):
        recipe = replace(recipe, front_end=recipe.front_end.beside(folder))
    recipe = replace(recipe, backbone=recipe.backbone and recipe.backbone.beside(folder))
    inherited = array("source_trained_on").tolist() if recipe.source_layers else ()
    head = head_from(header, Taxonomy(tuple(map(tuple, header["taxonomy"]))))
    return Model(
        recipe,
        head,
        _predictor(archive, header, recipe, head.link),
        seed=int(header["seed"]),
        history=tuple(map(_record, header["history"])),
        reads_audio=bool(header["reads_audio"]),
        trained_on=frozenset(array("trained_on").tolist()),
        source_trained_on=frozenset(inherited),
    )


def _record(entry: Header) -> StageRecord:
    curves = (
        tuple((int(step), float(loss)) for step, loss in entry.get(name, ()))
        for name in ("training_curve", "validation_curve")
    )
    facts = str(entry["name"]), int(entry["epochs"]), int(entry["steps"]), float(entry["loss"])
    return StageRecord(*facts, *curves)


def _predictor(archive: Archive, header: Header, recipe: Recipe, link: Link) -> Predictor:
    if "novelty" in header:
        first = NetworkPredictor(_network(archive, recipe, link))
        names = ["class_means", "whitenings", *["dynamics"] * recipe.front_end.rows.dynamics]
        gaussians = Gaussians(*map(archive.array, names))
        return OpenSetPredictor(first, gaussians, **header["novelty"])
    if recipe.backbone:
        layers = archive.layers(2, PREFIX)
        mean, scale = (archive.array(PREFIX + name) for name in ("mean", "scale"))
        of_embeddings = NetworkPredictor(Network(mean, scale, 1, layers, (layers[-1].outputs,)))
        return RelabellingPredictor(_network(archive, recipe, link), of_embeddings)
    mixtures = Mixtures(*map(archive.array, MIXTURE_ARRAYS)) if recipe.gmm else None
    return predictor_of(
        _network(archive, recipe, link) if recipe.network_stages else None, mixtures
    )


def _network(archive: Archive, recipe: Recipe, link: Link) -> Network:
    layers = archive.layers((recipe.source_layers or 0) + len(recipe.network_stages[-1].hidden) + 1)
    mean, scale = archive.array("mean"), archive.array("scale")
    return Network(mean, scale, recipe.front_end.context, layers, (layers[-1].outputs,), link)


def _from_format_1(header: Header) -> Header:
    """It had one network, trained from scratch, on log-mel frames or their textures."""
    recipe = header["recipe"]
    changes = {
        "front_end": recipe["front_end"] | {"cepstra": 0, "dynamic_range": 0},
        "stages": [stage | {"kind": "network"} for stage in recipe["stages"]],
        "source_layers": None,
    }
    return header | {"format": 2, "recipe": recipe | changes}
