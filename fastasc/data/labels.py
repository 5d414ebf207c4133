"""When two pieces of text are the same label."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from fastasc.errors import InputError

_MARGINS = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


def trimmed(text: str) -> str:
    return _MARGINS.sub("", text)


def as_label(text: str) -> str:
    """Labels are trimmed text in one Unicode form, never numbers or paths."""
    return unicodedata.normalize("NFC", trimmed(text))


def require_one_spelling(labels: Iterable[str], source: Path) -> None:
    spellings: dict[str, str] = {}
    for label in sorted({*labels}):
        other = spellings.setdefault(" ".join(label.casefold().split()), label)
        if other != label:
            raise InputError(
                f"{source}: {other!r} and {label!r} differ only in case or spacing. "
                "Spell them alike if they are one class, or rename one."
            )
