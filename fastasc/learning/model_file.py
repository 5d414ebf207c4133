"""Saves and loads a model as one ``.npz``: a JSON header and arrays, with no pickle."""

import json
import os
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Layer, Network
from fastasc.data.files import PathLike, replacing
from fastasc.data.frame_files import NPY_ERRORS
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.features.front_end import LogMel
from fastasc.learning.model import Model
from fastasc.learning.recipe import MOST_PARAMETERS, Recipe, Stage
from fastasc.learning.stages import StageRecord

FORMAT = 1
_HEADER = "fastasc"
_MOST_BYTES = 8 * MOST_PARAMETERS
_DAMAGE = (
    *NPY_ERRORS,
    *(zipfile.BadZipFile, zlib.error, OSError, RuntimeError, MemoryError),
    *(LookupError, AttributeError),
)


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
    text = json.dumps(header, default=np.generic.item)
    arrays: dict[str, Any] = {
        _HEADER: np.frombuffer(text.encode(), np.uint8),
        "trained_on": np.array(sorted(model.trained_on), np.uint64),
        "mean": model.network.mean,
        "scale": model.network.scale,
    }
    for index, layer in enumerate(model.network.layers):
        arrays |= {f"weights{index}": layer.weights, f"bias{index}": layer.bias}
    with replacing(Path(path)) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())


def require_destination(path: Path) -> None:
    """Refuse, before any training, a place where a model cannot or should not be written."""
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_model(path))):
        raise InputError(f"{path} exists and is not a model, so it is kept. Choose another name.")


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
        with zipfile.ZipFile(path) as archive:
            return _read(archive)
    except _Refusal as refusal:
        raise InputError(f"{path} {refusal}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or cut short ({error}). Copy or train it again."
        ) from error


def _read(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
        raise _Refusal(f"unpacks to more than {_MOST_BYTES >> 30} GiB, which no model does.")

    def array(name: str) -> NDArray[Any]:
        with archive.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1) or not np.isfinite(values).all():  # the end checks the CRC
                raise ValueError(f"{name} is not an array of finite numbers")
        return values

    header = json.loads(array(_HEADER).tobytes())
    if header["format"] != FORMAT:
        raise _Refusal(
            f"is in format {header['format']!r}, and this release reads {FORMAT}. Upgrade fastasc."
        )
    stages = [
        Stage(**stage | {"heads": {int(level): share for level, share in stage["heads"].items()}})
        for stage in header["recipe"]["stages"]
    ]
    recipe = Recipe(LogMel(**header["recipe"]["front_end"]), stages, header["recipe"]["calibrate"])
    layers = tuple(
        Layer(array(f"weights{index}"), array(f"bias{index}"))
        for index in range(len(stages[-1].hidden) + 1)
    )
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
