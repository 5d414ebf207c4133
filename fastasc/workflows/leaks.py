"""Warns of test clips that training has seen, which flatter a score."""

import os
import warnings
from collections.abc import Collection, Iterable, Set
from pathlib import Path

from fastasc.data.dataset import Clip
from fastasc.data.wording import some_of
from fastasc.learning.examples import Examples


def warn_of_known_clips(
    tested: Collection[Clip],
    trained_on: Set[int] = frozenset(),
    source_trained_on: Set[int] = frozenset(),
) -> None:
    for who, known, advice in (
        ("model", trained_on, "Use other clips, crossval, or the same --fold for train and eval."),
        ("source model", source_trained_on - trained_on, "Train the source on other clips."),
    ):
        if known and (seen := sum(clip.fingerprint in known for clip in tested)):
            warnings.warn(
                f"The {who} was trained on {seen:,} of these {len(tested):,} clips, so the score "
                f"flatters it. {advice}",
                stacklevel=3,
            )


def warn_of_known_inputs(paths: Collection[Path], known: Set[int]) -> None:
    """A model's features of its training clips give their labels away."""
    readable = (path for path in paths if path.is_file() and os.access(path, os.R_OK))
    if seen := sum(Clip(path, "").fingerprint in known for path in readable):
        warnings.warn(
            f"The model was trained on {seen:,} of these {len(paths):,} clips, so their features "
            "flatter any score. Test on other clips.",
            stacklevel=3,
        )


def warn_of_copies(splits: Iterable[tuple[Examples, Examples]]) -> None:
    copies = {clip.path for train, test in splits for clip in test.copies_of(train)}
    if copies:
        warnings.warn(
            "These test clips have a copy in their fold's training part, which flatters the "
            f"score: {some_of(sorted(copies))}. Remove the copies, or put them in one group.",
            stacklevel=3,
        )
