"""Reads as much of each class as a corpus needs, on many threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial

from fastasc.augment.cuts import Cut, Pool, random_cuts
from fastasc.augment.design import Design
from fastasc.data.audio import open_audio
from fastasc.data.dataset import Clip
from fastasc.data.files import holds_frames
from fastasc.errors import InputError

NEEDS_AUDIO = "Frames cannot be played in a room or at another speed: a corpus needs the audio."
_CLIPS_AT_ONCE = 32
"""Fixed, so that which clips are decoded does not depend on the number of threads."""


@dataclass
class CutReader:
    design: Design
    channel: int | None
    executor: Executor
    bad: dict[Clip, str] = field(default_factory=dict)
    silent: list[Clip] = field(default_factory=list)

    def cuts_of_class(self, clips: Sequence[Clip], advance: Callable[[int], None]) -> list[Cut]:
        """A cut of each clip in a random order, then a second of each, until there are enough.

        Clips that are not needed are not decoded. They are opened, which finds most bad files.
        """
        pool = Pool(self.design.cut_samples)
        order = self.design.rng(clips[0].label).permutation(len(clips)).tolist()
        for first in range(0, len(clips), _CLIPS_AT_ONCE):
            chosen, needed = order[first : first + _CLIPS_AT_ONCE], pool.wants(0)
            found = self.executor.map(partial(self._read, clips, needed=needed), chosen)
            for index, cuts in zip(chosen, found, strict=True):
                if isinstance(cuts, str):
                    self.bad[clips[index]] = cuts
                elif needed and not cuts:
                    self.silent.append(clips[index])
                else:
                    for rank, cut in enumerate(cuts):
                        pool.offer(rank, cut)
                advance(1)
        return pool.cuts

    def _read(self, clips: Sequence[Clip], index: int, *, needed: bool) -> list[Cut] | str:
        """A clip's cuts, or why it is bad."""
        clip, design = clips[index], self.design
        if holds_frames(clip.path):
            return NEEDS_AUDIO
        try:
            with open_audio(clip.path, self.channel) as audio:
                if not needed:
                    return []
                rng = design.rng(clip.label, index)
                return random_cuts(clip, audio, design.cut_rate, design.cut_samples, rng)
        except InputError as error:
            return str(error)
        except OSError as error:
            return f"{error.strerror}."
