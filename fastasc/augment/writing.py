"""Writes a corpus's folder, which holds a data set only once all of it is there."""

import re
import shutil
import wave
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from fastasc.augment.cuts import Cut
from fastasc.augment.rooms import Rooms
from fastasc.data.dataset import ORIGIN_FINGERPRINT
from fastasc.data.outputs import replacing
from fastasc.data.table import as_record, read_table
from fastasc.data.wording import some_of
from fastasc.errors import InputError

_AUDIO, _DRAFT, _MANIFEST = "audio", ".unfinished", "meta.csv"
_HEADINGS = ("path", "label", "group", "origin", "start", "speed", "room", ORIGIN_FINGERPRINT)
_LONGEST_NAME = 40
_FULL_SCALE = 2**15
_LARGEST_PEAK = _FULL_SCALE - 2


class Writer:
    """Writes each class as a folder of WAV files, and collects the lines of the manifest."""

    def __init__(self, draft: Path, rooms: Rooms) -> None:
        self._draft, self._rooms, self._classes = draft, rooms, 0
        self.records = [as_record(_HEADINGS)]

    def write_class(self, label: str, cuts: Sequence[Cut], executor: Executor) -> None:
        # The number tells classes apart. The rest is for people, and is safe on any file system.
        self._classes += 1
        words = re.findall(r"[a-z0-9]+", label.lower()[:_LONGEST_NAME])
        folder = "-".join([f"{self._classes:03}", *words])
        (self._draft / folder).mkdir()
        names = [f"{folder}/{number:05}.wav" for number in range(1, len(cuts) + 1)]
        paths = (self._draft / name for name in names)
        list(executor.map(self._write_wav, cuts, paths))
        for name, cut in zip(names, cuts, strict=True):
            clip = cut.clip
            room = "" if cut.room is None else self._rooms.names[cut.room]
            fingerprint = f"0x{clip.fingerprint:016x}"  # a spreadsheet would round a number
            origin = (str(clip.path), f"{cut.start:.3f}", f"{cut.speed:g}", room, fingerprint)
            self.records.append(as_record((f"{_AUDIO}/{name}", label, str(clip.group), *origin)))

    def _write_wav(self, cut: Cut, path: Path) -> None:
        """With 16 bits. A sound that would clip is turned down."""
        samples = (
            cut.samples if cut.room is None else self._rooms.reverberate(cut.samples, cut.room)
        )
        peak = float(np.abs(samples).max())
        scale = _FULL_SCALE if peak * _FULL_SCALE <= _LARGEST_PEAK else _LARGEST_PEAK / peak
        # Unlike libsndfile, wave reports a full disk as the OSError that it is.
        with path.open("xb") as file, wave.open(file, "wb") as writer:
            writer.setparams((1, 2, cut.sample_rate, len(samples), "NONE", ""))
            writer.writeframes(np.rint(samples * scale).astype(np.int16).data)


def files_to_replace(folder: Path, *, force: bool) -> list[Path]:
    """The files of an earlier corpus, if ``force`` allows. Any other folder must be empty."""
    if (folder / _DRAFT).exists():
        raise InputError(
            f"Another run is writing {folder / _DRAFT}. If it was killed, remove that."
        )
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    manifest = folder / _MANIFEST
    rows = read_table(manifest) if manifest.is_file() else []
    files = [path for path in (folder / _AUDIO).rglob("[!.]*") if not path.is_dir()]
    if not rows or ORIGIN_FINGERPRINT not in rows[0].cells:
        raise InputError(f"{folder} is in use. Name a new or empty folder for the corpus.")
    if others := {*files} - {folder / row.cell(0) for row in rows}:
        raise InputError(
            f"{folder} holds files that its corpus does not list: {some_of(sorted(others))}. "
            "Move them away, or name another folder."
        )
    if not force:
        raise InputError(
            f"{folder} holds a corpus already. "
            "Name another folder, or use --force (force=True) to replace it."
        )
    return [manifest, *files]


@contextmanager
def corpus_writer(folder: Path, rooms: Rooms) -> Iterator[Writer]:
    """Any earlier corpus is replaced at the end. A failure leaves ``folder`` as it was."""
    is_new, draft, audio = not folder.exists(), folder / _DRAFT, folder / _AUDIO
    (draft / "new").mkdir(parents=True)
    try:
        writer = Writer(draft / "new", rooms)
        yield writer
        with ExitStack() as undo:
            with replacing(folder / _MANIFEST) as file:
                file.write("\n".join([*writer.records, ""]).encode())
                if audio.exists():
                    shutil.copymode(audio, draft / "new")
                    undo.callback(audio.rename(draft / "old").rename, audio)
                undo.callback((draft / "new").rename(audio).rename, draft / "new")
            undo.pop_all()
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
