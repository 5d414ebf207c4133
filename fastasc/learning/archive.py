"""An ``.npz`` of a JSON header and arrays, with no pickle: the form of models and checkpoints."""

import os
from pathlib import Path

from fastasc.errors import InputError


def require_writable_folder(path: Path) -> None:
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
