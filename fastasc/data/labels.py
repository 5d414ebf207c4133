"""When two pieces of text are the same label."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from fastasc.errors import InputError

_MARGINS = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


def trimmed(text: str) -> str:
    return text.strip() if text.isascii() else _MARGINS.sub("", text)


def as_label(text: str) -> str:
    """Labels are trimmed text in one Unicode form, never numbers or paths."""
    return unicodedata.normalize("NFC", trimmed(text))


def spelling_key(label: str) -> str:
    """The same for labels that differ only in case or spacing."""
    return " ".join(label.casefold().split())


def one_spelling(labels: Iterable[str], source: Path, problems: list[str]) -> dict[str, str]:
    """For each label, the first of its spellings. Each further spelling is a problem."""
    firsts: dict[str, str] = {}
    spellings = {
        label: firsts.setdefault(spelling_key(label), label) for label in sorted({*labels})
    }
    problems.extend(
        f"{source}: {first!r} and {label!r} differ only in case or spacing. "
        "Spell them alike if they are one class, or rename one."
        for label, first in spellings.items()
        if label != first
    )
    return spellings


def require_one_spelling(labels: Iterable[str], source: Path) -> None:
    problems: list[str] = []
    one_spelling(labels, source, problems)
    if problems:
        raise InputError("\n".join(problems))
