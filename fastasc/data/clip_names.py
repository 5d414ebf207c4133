"""What the public corpora say in the names of their clips."""

import re
from pathlib import Path

_STYLES = (
    # TUT: a001_30_60
    re.compile(r"(?P<recording>[a-z]+\d+)_\d+_\d+"),
    # TAU: bus-lyon-1001-40001-a
    re.compile(r"[a-z_]+-(?P<recording>(?P<city>[a-z]+)-\d+)-\d+(?:-\d+)?-(?P<device>[a-z]\d*)"),
    # ESC: 1-19898-A
    re.compile(r"\d-(?P<recording>\d+)-[A-Z](?:-\d+)?"),
    # UrbanSound8K: 100263-2-0-117
    re.compile(r"(?P<recording>\d+)-\d-\d+-\d+"),
)


def facts_in_name(path: Path) -> dict[str, str]:
    """The ``recording`` that the clip was cut from, and for TAU its ``city`` and ``device``."""
    stem = path.stem
    return next((match.groupdict() for style in _STYLES if (match := style.fullmatch(stem))), {})
