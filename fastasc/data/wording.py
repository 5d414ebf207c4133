"""Pieces of the messages about users' data."""

from collections.abc import Iterable

_MOST_NAMED = 8


def some_of(things: Iterable[object]) -> str:
    """``a, b, c``, cut short if there are many."""
    names = [str(thing) for thing in things]
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, if any is near."""
    from difflib import get_close_matches  # only errors pay for the import

    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, [*choices], 1))


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def shortened(text: str, length: int) -> str:
    """Its ends are kept, as they tell most."""
    head = length // 2
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"
