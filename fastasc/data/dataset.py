"""A data set: labelled clips, from files or arrays, and the folds that came with them."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO, FileIO
from pathlib import Path
from typing import Any, Literal, Self, get_args
from zlib import crc32

from fastasc.backend.arrays import adopt, on_host
from fastasc.backend.values import Array
from fastasc.data.events import Event
from fastasc.data.files import InMemory, Sound
from fastasc.data.labels import as_label, require_one_spelling
from fastasc.data.limits import (
    HIGHEST_RATE,
    LOWEST_RATE,
    as_list,
    int_if_whole,
    require_count,
    require_type,
)
from fastasc.data.wording import counted
from fastasc.errors import InputError

Task = Literal["label", "tags", "events"]
"""What is learnt of a clip: its one label, any number of tags, or events with their times."""

ORIGIN_FINGERPRINT = "origin_fingerprint"
"""The column of a corpus that tells from which clip each file was made."""
_HIGHEST_FOLD = 10**9
_PROBES, _PROBE_BYTES = 16, 512
_BYTES_WORTH_A_READ = 2**13
"""Probes that lie closer than this are read together."""
_USUAL_CHANNELS = 8


@dataclass(eq=False, slots=True)
class Clip:
    """A labelled file or array."""

    file: str | Path
    """Data sets hold it as text, which takes a fifth of a Path's memory. Read it as ``path``."""
    label: str
    """With ``tags``, it is those joined by commas, and with ``events`` it is empty."""
    group: str | None = None
    """Clips of one group, such as the pieces of one recording, are never split by our folds."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Its row of the manifest, by heading, and the city and device in a name of TAU's style."""
    in_memory: InMemory | None = field(default=None, repr=False)
    """If there is such an array, there is no file, and ``path`` is only a name."""
    tags: tuple[str, ...] | None = None
    """Its labels, where a clip may have several or none."""
    events: tuple[Event, ...] | None = None
    """What is marked in an annotated recording. An isolated clip has one event, with no end."""
    _fingerprint: int | None = field(default=None, init=False, repr=False)
    _checksum: int | None = field(default=None, init=False, repr=False)

    @property
    def task(self) -> Task:
        return "events" if self.events is not None else "label" if self.tags is None else "tags"

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that it holds."""
        if self.events is not None:
            return tuple(sorted({event.label for event in self.events}))
        return (self.label,) if self.tags is None else self.tags

    @property
    def is_isolated(self) -> bool:
        """Whether it is one event from end to end, with no background to learn from."""
        return any(event.end == math.inf for event in self.events or ())

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def sound(self) -> Sound:
        return self.in_memory or self.path

    @property
    def place(self) -> str:
        """The real path, which is the same for every path that leads to this file."""
        return os.path.realpath(self.file)

    @property
    def fingerprint(self) -> int:
        """64 bits that tell this content from others wherever it lies, and do not reveal it.

        The files of a corpus have those of the clips that they were made from. Models store
        it, so its value must never change.
        """
        from hashlib import blake2b  # prediction does not pay for the import

        if origin := re.fullmatch("0x[0-9a-f]{16}", self.columns.get(ORIGIN_FINGERPRINT, "")):
            return int(origin[0], 16)
        if self._fingerprint is None:
            try:
                size, probes = self._probes(range(_PROBES))
                # Probes that repeat have met silence, and may have missed the sound between them.
                content = b"".join(probes) if len({*probes}) == _PROBES else self.digest()
            except FileNotFoundError:  # deleted since it was decoded, which need not end a run
                size, content = 0, os.fsencode(self.file)
            digest = blake2b(size.to_bytes(8) + content, digest_size=8).digest()
            self._fingerprint = int.from_bytes(digest)
        return self._fingerprint

    @property
    def checksum(self) -> int:
        """The size and a CRC of the middle, which tell most files apart in one read. 0 if empty."""
        if self._checksum is None:
            size, (middle,) = self._probes([_PROBES // 2])
            self._checksum = size << 32 | crc32(middle)
        return self._checksum

    def digest(self) -> bytes:
        """A hash of all the file's bytes."""
        from hashlib import file_digest

        with self._open() as file:
            return file_digest(file, "blake2b").digest()

    def _probes(self, indices: Iterable[int]) -> tuple[int, list[bytes]]:
        """The size in bytes, and the bytes at some of the evenly spaced probes."""
        with self._open() as file:
            size = file.seek(0, os.SEEK_END)
            starts = [size * index // _PROBES for index in indices]
            if (span := starts[-1] - starts[0]) <= _BYTES_WORTH_A_READ * len(starts):
                file.seek(first := starts[0])
                data = file.read(span + _PROBE_BYTES)
                return size, [
                    data[start - first : start - first + _PROBE_BYTES] for start in starts
                ]
            probes = []
            for start in starts:
                file.seek(start)
                probes.append(file.read(_PROBE_BYTES))
        return size, probes

    def _open(self) -> BytesIO | FileIO:
        return BytesIO(self.in_memory.array.tobytes()) if self.in_memory else FileIO(self.file)


@dataclass(frozen=True)
class Sounds(Sequence[Sound]):
    """Each clip's ``sound``, made when it is asked for, so that no Path is kept for every file."""

    clips: Sequence[Clip]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: Any) -> Any:
        found = self.clips[index]
        return [clip.sound for clip in found] if isinstance(index, slice) else found.sound


@dataclass(frozen=True)
class Fold:
    """One division of a data set into clips to train on and clips to test on."""

    number: int
    train: tuple[Clip, ...]
    test: tuple[Clip, ...]


@dataclass(frozen=True)
class Dataset:
    """Labelled clips. Make one with ``open_dataset`` or ``Dataset.from_arrays``."""

    source: Path
    """The manifest, or the folder of classes."""
    clips: tuple[Clip, ...]
    given_folds: tuple[Fold, ...] = ()
    """The folds that came with the data. Without any, they are made when they are needed."""
    split: Fold | None = None
    """The rows that a ``split`` column marks for training and for testing."""
    layout: str = "arrays"
    """How the clips and their labels were found, in words."""
    tables: tuple[Path, ...] = ()
    """The manifest and the fold lists that were read."""

    def __post_init__(self) -> None:
        if not all(isinstance(clip, Clip) for clip in as_list(self.clips)):
            raise InputError("Make a Dataset with open_dataset or Dataset.from_arrays.")
        require_one_spelling(labels_of(self.clips), self.source)

    @property
    def task(self) -> Task:
        """Whether its clips have a ``label`` each, ``tags`` or ``events``."""
        return self.clips[0].task if self.clips else "label"

    def for_task(self, task: Task | None) -> Self:
        """The data set with tags in place of labels or events, or with labelled clips as events."""
        require_task(task)
        if task in (None, self.task):
            return self
        if task == "tags":
            new = {
                c: replace(c, label=",".join(c.labels), tags=c.labels, events=None)
                for c in self.clips
            }
        elif (self.task, task) == ("label", "events"):
            new = {clip: replace(clip, events=_as_event(clip.label)) for clip in self.clips}
        else:
            wanted = "one label a clip" if task == "label" else "events with their times"
            raise InputError(f"{self.source} has {self.task}, and not {wanted}.")

        def changed(fold: Fold) -> Fold:
            train, test = (tuple(new[clip] for clip in part) for part in (fold.train, fold.test))
            return Fold(fold.number, train, test)

        folds, split = tuple(map(changed, self.given_folds)), self.split and changed(self.split)
        return replace(self, clips=tuple(new.values()), given_folds=folds, split=split)

    @property
    def files(self) -> Iterator[Path]:
        """Every file that the data set reads: its tables and its clips."""
        yield from self.tables
        yield from (clip.path for clip in self.clips if not clip.in_memory)

    @property
    def description(self) -> str:
        """One line on how the data was read: layout, columns, clips, classes, groups and folds."""
        classes = len(labels_of(self.clips))
        groups = {clip.group for clip in self.clips if clip.group}
        alone = sum(not clip.group for clip in self.clips)
        facts = [
            self._contents,
            f"{classes:,} {'class' if classes == 1 else 'classes'}",
            counted(len(groups) + alone, "group") if groups else "no groups",
        ]
        if self.given_folds != (self.split,):
            given = len(self.given_folds)
            facts.append(counted(given, "given fold") if given else "no given folds")
        if self.split:
            train, test = len(self.split.train), len(self.split.test)
            unused = len(self.clips) - train - test
            facts.append(f"split into {train:,} to train and {test:,} to test")
            facts += [f"{unused:,} validation rows left out"] * bool(unused)
        return f"{self.source}: {self.layout}; {', '.join(facts)}."

    @property
    def _contents(self) -> str:
        clips = self.clips
        if self.task == "events":
            events = counted(sum(len(clip.events or ()) for clip in clips), "event")
            return f"{events} in {counted(len(clips), 'recording')}"
        if self.task == "tags":
            several = sum(len(clip.labels) > 1 for clip in clips)
            return f"{counted(len(clips), 'clip')} with tags, {several:,} with several"
        return counted(len(clips), "clip")

    @classmethod
    def from_arrays(
        cls,
        waveforms: Iterable[Array],
        labels: Iterable[str | int | Sequence[str] | Sequence[Event]],
        sample_rate: float | None = None,
        *,
        groups: Iterable[str | int | None] | None = None,
        folds: Iterable[int | None] | None = None,
    ) -> Self:
        """A data set of arrays, with a label, a list of tags or a list of ``Event`` for each.

        ``waveforms`` are mono floats at ``sample_rate`` hertz, or with no rate, arrays of
        frames × dims. They are not copied, unless they are on a GPU. Clips of one group are never
        split. A clip is tested in the fold of its number, and one with None always trains.
        """
        sounds = sounds_of(waveforms, sample_rate)
        if not sounds:
            raise InputError("There are no clips. Give an array for each.")
        named = {"labels": labels, "groups": groups, "folds": folds}
        columns = [_column_of(name, values, len(sounds)) for name, values in named.items()]
        lists = [
            label
            for label in columns[0]
            if isinstance(label, list | tuple | set)
            and all(isinstance(x, str | Event) for x in label)
        ]
        timed = any(isinstance(each, Event) for label in lists for each in label)
        fold_by_clip = {}
        for sound, label, group, fold in zip(sounds, *columns, strict=True):
            clip = Clip(str(sound), "", in_memory=sound)
            if len(lists) < len(sounds):
                clip.label = _as_text("label", sound.index, label)
            elif timed:
                clip.events = _checked_events(sound, label)
            else:
                clip.tags = tuple(sorted({_as_text("tag", sound.index, tag) for tag in label}))
                clip.label = ",".join(clip.tags)
            clip.group = (
                None if group in (None, "") else _as_text("group", sound.index, group).casefold()
            )
            if fold is not None:
                require_count(f"{sound}: Its fold", fold, 0, _HIGHEST_FOLD)
            fold_by_clip[clip] = fold
        return cls(Path("The data set"), tuple(fold_by_clip), numbered_folds(fold_by_clip))


def numbered_folds(fold_by_clip: Mapping[Clip, int | None]) -> tuple[Fold, ...]:
    """A fold for each number, which tests the clips that have it and trains on the others."""
    return tuple(
        Fold(
            number,
            train=tuple(clip for clip, fold in fold_by_clip.items() if fold != number),
            test=tuple(clip for clip, fold in fold_by_clip.items() if fold == number),
        )
        for number in sorted({fold for fold in fold_by_clip.values() if fold is not None})
    )


def labels_of(clips: Iterable[Clip]) -> tuple[str, ...]:
    return tuple(sorted({label for clip in clips for label in clip.labels}))


def require_task(task: str | None) -> None:
    if task is not None and task not in get_args(Task):
        raise InputError(f"There is no task {task!r}: use label, tags or events.")


def is_background(label: str) -> bool:
    """Among isolated clips, such a class holds no event."""
    return re.fullmatch(r"_?background([\W_]*noise)?_?", label, re.IGNORECASE) is not None


def _as_event(label: str) -> tuple[Event, ...]:
    return () if is_background(label) else (Event(0.0, math.inf, label),)


def _checked_events(sound: InMemory, events: Iterable[Event]) -> tuple[Event, ...]:
    seconds = len(sound.array) / (sound.sample_rate or math.inf)
    for event in events:
        if not (isinstance(event, Event) and event.lies_within(seconds)):
            raise InputError(f"{sound}: {event!r} is no Event within its {seconds:g} s of audio.")
    return tuple(
        sorted(Event(e.start, e.end, _as_text("label", sound.index, e.label)) for e in events)
    )


def sounds_of(arrays: Iterable[Array], sample_rate: float | None) -> list[InMemory]:
    """Arrays in place of files. Their shapes and types are checked now, and their values later."""
    require_type("The clips", arrays, Iterable, "a list of arrays")
    if sample_rate is not None:
        require_count("sample_rate", int_if_whole(sample_rate), LOWEST_RATE, HIGHEST_RATE)
        sample_rate = int(sample_rate)
    shape = tuple(getattr(arrays, "shape", ()))
    if sample_rate and len(shape) == 2 and shape[1] <= _USUAL_CHANNELS:
        raise InputError(
            f"An array of shape {shape} looks like one clip's samples × channels. "
            "Give clips × samples, or a list of mono waveforms."
        )
    sounds = []
    for index, array in enumerate(arrays):
        try:
            sounds.append(InMemory(index, _checked(array, sample_rate), sample_rate))
        except InputError as error:
            raise InputError(f"clip {index}: {error}") from error
    return sounds


def _column_of(name: str, values: Any, clips: int) -> list[Any]:
    """A plain Python value for each clip."""
    values = [None] * clips if values is None else _plain(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} must have an entry for each clip, not be {values!r}.")
    column = [None if _is_gap(value) else int_if_whole(_plain(value)) for value in values]
    if len(column) != clips:
        raise InputError(f"There are {clips:,} clips but {len(column):,} {name}. Give one a clip.")
    return column


def _is_gap(value: object) -> bool:
    """NumPy and pandas hold None as NaN or NA."""
    return not isinstance(value, str) and str(value) in ("nan", "<NA>")


def _as_text(name: str, index: int, value: object) -> str:
    """As in a manifest, a number is the text that spells it."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(value, str | int) or not (text := as_label(str(value))):
        raise InputError(f"clip {index}: Its {name} must be text or a whole number, not {value!r}.")
    return text


def _checked(array: Array, sample_rate: int | None) -> Array:
    if isinstance(array, str | os.PathLike):
        raise InputError("It is a path among arrays. Give only paths, or only arrays.")
    array = adopt(array)
    if not array.ndim:
        raise InputError(f"It is {array.item()!r}, not an array. Put even one clip in a list.")
    if sample_rate is None and (array.ndim != 2 or array.dtype.kind not in "fiu"):
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}, not real numbers as frames × dims. "
            "If it is a waveform, give its sample_rate."
        )
    if sample_rate is not None and (array.ndim != 1 or array.dtype.kind != "f"):
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}, not a mono waveform of floats. "
            "Average any channels, and divide integers by their full scale, such as 32768."
        )
    return on_host(array)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
