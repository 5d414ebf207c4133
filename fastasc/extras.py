"""The packages that only some jobs need."""

from importlib.util import find_spec

from fastasc.errors import InputError


def require_extra(extra: str, package: str, job: str) -> None:
    spec = find_spec(package)
    if not (spec and spec.origin):  # a mere folder of that name has no origin
        raise InputError(f"{job} need {package}, the {extra} extra: pip install {package}")
