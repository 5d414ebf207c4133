"""The packages that only some jobs need."""

import sys
from importlib.util import find_spec

from fastasc.errors import InputError

_PACKAGES = {"backbone": "onnxruntime onnx huggingface_hub"}
"""Of the extras that have several."""


def require_extra(extra: str, package: str, job: str) -> None:
    spec = find_spec(package)
    if not (spec and spec.origin):  # a mere folder of that name has no origin
        packages = _PACKAGES.get(extra, package)
        message = f"{job} need {package}, the {extra} extra: pip install {packages}"
        if package == "onnxruntime" and sys.version_info >= (3, 15):
            message += "\nonnxruntime has no build for Python 3.15 yet, so use Python 3.14."
        raise InputError(message)
