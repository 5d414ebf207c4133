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
