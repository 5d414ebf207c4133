"""Writes a corpus's folder, which holds a data set only once all of it is there."""

import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

from fastasc.augment.rooms import Rooms
from fastasc.augment.takes import Take
from fastasc.data.dataset import ORIGIN_FINGERPRINT
from fastasc.data.outputs import replacing
from fastasc.data.table import as_record
from fastasc.errors import InputError

_AUDIO, _DRAFT, _MANIFEST = "audio", ".unfinished", "meta.csv"
_HEADINGS = ("path", "label", "group", "origin", "start", "speed", "room", ORIGIN_FINGERPRINT)
_LONGEST_NAME = 40


class Writer:
    def __init__(self, draft: Path, rooms: Rooms) -> None:
        self._draft, self._rooms, self._classes = draft, rooms, 0
        self.records = [as_record(_HEADINGS)]

    def write_class(self, label: str, takes: Sequence[Take], executor: Executor) -> None:
        # The number tells classes apart. The rest is for people, and is safe on any file system.
        self._classes += 1
        words = re.findall(r"[a-z0-9]+", label.lower()[:_LONGEST_NAME])
        folder = "-".join([f"{self._classes:03}", *words])
        (self._draft / folder).mkdir()
        names = [f"{folder}/{number:05}.wav" for number in range(1, len(takes) + 1)]
        paths = (self._draft / name for name in names)
        list(executor.map(Take.write, takes, paths, repeat(self._rooms)))
        for name, take in zip(names, takes, strict=True):
            cut, clip = take.cut, take.cut.clip
            room = "" if take.room is None else self._rooms.names[take.room]
            fingerprint = f"0x{clip.fingerprint:016x}"  # a spreadsheet would round a number
            origin = (str(clip.path), f"{cut.start:.3f}", f"{cut.speed:g}", room, fingerprint)
            self.records.append(as_record((f"{_AUDIO}/{name}", label, str(clip.group), *origin)))


def require_empty(folder: Path) -> None:
    if (folder / _DRAFT).exists():
        raise InputError(
            f"Another run is writing {folder / _DRAFT}. If it was killed, remove that."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder for the corpus.")


@contextmanager
def corpus_writer(folder: Path, rooms: Rooms) -> Iterator[Writer]:
    """A failure leaves ``folder`` as it was."""
    is_new, written = not folder.exists(), folder / _DRAFT
    written.mkdir(parents=True)
    try:
        writer = Writer(written, rooms)
        yield writer
        written = written.rename(folder / _AUDIO)
        with replacing(folder / _MANIFEST) as file:
            file.write("\n".join([*writer.records, ""]).encode())
    except BaseException:
        shutil.rmtree(written, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
        raise
