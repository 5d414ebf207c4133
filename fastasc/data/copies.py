"""Finds clips that are one sound under several names."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from operator import attrgetter

from fastasc.data.dataset import Clip


def copies_among(clips: Iterable[Clip]) -> list[list[Clip]]:
    """The sets of clips that have the same bytes. Only files that look alike are read whole."""
    return [
        copies
        for suspects in _alike(clips, attrgetter("glimpse"))
        for copies in _alike(suspects, attrgetter("digest"))
    ]


def twins_among(clips: Iterable[Clip]) -> list[list[Clip]]:
    """The sets of clips whose paths differ only in suffix: one sound in several formats."""
    return _alike(clips, lambda clip: clip.path.with_suffix(""))


def _alike(clips: Iterable[Clip], key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    by_key = defaultdict(list)
    for clip in clips:
        with suppress(OSError):  # reported when the clip is decoded, with the other bad files
            if found := key(clip):
                by_key[found].append(clip)
    return [alike for alike in by_key.values() if len(alike) > 1]
