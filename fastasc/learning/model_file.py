"""Saves and loads a model as one ``.npz``: a JSON header and arrays, with no pickle."""

import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from fastasc.backend.values import Network
from fastasc.data.files import PathLike
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.learning.archive import (
    DAMAGE,
    Archive,
    arrays_of,
    require_replaceable,
    write_archive,
)
from fastasc.learning.model import Model
from fastasc.learning.recipe import MOST_PARAMETERS, Recipe, Stage
from fastasc.learning.stages import StageRecord

FORMAT = 1
_HEADER = "fastasc"
_MOST_BYTES = 8 * MOST_PARAMETERS


class _Refusal(InputError):
    """The file is whole, but not one that this release reads."""


def save(model: Model, path: PathLike) -> None:
    """Write the model. Whatever happens, ``path`` holds either it or what was there before."""
    require_destination(Path(path))
    header = {
        "format": FORMAT,
        "recipe": asdict(model.recipe),
        "taxonomy": model.taxonomy.lineages,
        "seed": model.seed,
        "history": [asdict(record) for record in model.history],
        "reads_audio": model.reads_audio,
        "sharpness": model.sharpness,
    }
    arrays = {
        "trained_on": np.array(sorted(model.trained_on), np.uint64),
        "mean": model.network.mean,
        "scale": model.network.scale,
    }
    write_archive(Path(path), _HEADER, header, arrays | arrays_of(model.network.layers))


def require_destination(path: Path) -> None:
    """Refuse, before any training, a place where a model cannot or should not be written."""
    require_replaceable(path, "a model", is_model)


def is_model(path: Path) -> bool:
    """Whether the file begins as a model does. It may still be damaged."""
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and f"{_HEADER}.npy".encode() in start


def load(path: PathLike) -> Model:
    """Read a model. Nothing in the file is executed."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    if not is_model(path):
        raise InputError(f"{path} is not a fastasc model. `fastasc train` makes one.")
    try:
        with zipfile.ZipFile(path) as members:
            return _read(Archive(members))
    except _Refusal as refusal:
        raise InputError(f"{path} {refusal}") from None
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged or cut short ({error}). Copy or train it again."
        ) from error


def _read(archive: Archive) -> Model:
    if archive.unpacked_bytes > _MOST_BYTES:
        raise _Refusal(f"unpacks to more than {_MOST_BYTES >> 30} GiB, which no model does.")

    header, array = archive.header(_HEADER), archive.array
    if header["format"] != FORMAT:
        raise _Refusal(
            f"is in format {header['format']!r}, and this release reads {FORMAT}. Upgrade fastasc."
        )
    stages = [
        Stage(**stage | {"heads": {int(level): share for level, share in stage["heads"].items()}})
        for stage in header["recipe"]["stages"]
    ]
    recipe = Recipe(LogMel(**header["recipe"]["front_end"]), stages, header["recipe"]["calibrate"])
    layers = archive.layers(len(stages[-1].hidden) + 1)
    return Model(
        recipe,
        Taxonomy(tuple(map(tuple, header["taxonomy"]))),
        Network(
            array("mean"), array("scale"), recipe.front_end.context, layers, (layers[-1].outputs,)
        ),
        seed=int(header["seed"]),
        history=tuple(
            StageRecord(str(r["name"]), int(r["epochs"]), int(r["steps"]), float(r["loss"]))
            for r in header["history"]
        ),
        reads_audio=bool(header["reads_audio"]),
        sharpness=header["sharpness"],
        trained_on=frozenset(array("trained_on").tolist()),
    )
