"""Builds a source corpus for transfer learning, as in Mun's Sec. 3.1."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from math import fsum
from operator import attrgetter
from pathlib import Path

from fastasc.augment.cuts import NEEDS_AUDIO, CorpusSettings, Cut, CutReader, at_speed, fill_class
from fastasc.augment.merging import Classes, merged, read_classes
from fastasc.augment.rooms import Rooms
from fastasc.augment.writing import corpus_writer, files_to_replace
from fastasc.backend.cpu.machine import usable_cores
from fastasc.data.dataset import Clip, Dataset, labels_of
from fastasc.data.files import PathLike, as_path, as_paths, find_clips, holds_frames
from fastasc.data.labels import spelling_key
from fastasc.data.layouts import as_dataset
from fastasc.data.limits import as_list, require_count
from fastasc.data.outputs import require_all_free
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.workflows.job import report_left_out
from fastasc.workflows.progress import Meter, Progress
from fastasc.workflows.train import require_every_class

_MOST_THREADS = 16


@dataclass(frozen=True)
class CorpusClass:
    """What a corpus holds of one class: its files, their groups and their total duration."""

    label: str
    files: int
    groups: int
    seconds: float
    copied_seconds: float
    """The part of ``seconds`` that is copies in rooms."""
    repeats: int
    """How many of its files are the same cut in the same room as an earlier one."""

    @classmethod
    def of(cls, label: str, cuts: Sequence[Cut]) -> "CorpusClass":
        return cls(
            label,
            files=len(cuts),
            groups=len({cut.clip.group for cut in cuts}),
            seconds=fsum(cut.seconds for cut in cuts),
            copied_seconds=fsum(cut.seconds for cut in cuts if cut.room is not None),
            repeats=len(cuts) - len({(id(cut.samples), cut.room) for cut in cuts}),
        )


def corpus(
    data: PathLike | Dataset | Iterable[PathLike | Dataset],
    output: PathLike,
    *,
    force: bool = False,
    classes: PathLike | Classes | None = None,
    exclude: str | Iterable[str] = (),
    seconds: float = 800.0,
    rooms: PathLike | Iterable[PathLike] = (),
    speeds: float | Iterable[float] = (),
    sample_rate: int = 16000,
    seed: int = 0,
    channel: int | None = None,
    skip_bad: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[CorpusClass]:
    """Merge data sets into a new one at ``output``, with so many ``seconds`` of each class.

    ``classes``, a table or a mapping, gives a label the class that it joins, or None to exclude
    it. A class with more sound is cut at random. One with less is filled with copies in simulated
    offices, or in the impulse responses at ``rooms``. Each of ``speeds`` adds a class for each
    class: its sounds, played so much faster.

    ``output`` is a new or empty folder. With ``force`` it may hold a corpus, which is replaced.
    """
    settings = CorpusSettings(
        seconds, tuple(dict.fromkeys((1, *as_list(speeds)))), sample_rate, seed
    )
    if threads is not None:
        require_count("threads", threads, 1, 2**16)
    folder = as_path(output, "a folder to write to")
    earlier, table = files_to_replace(folder, force=force), classes
    if isinstance(classes, str | os.PathLike):
        classes = read_classes(Path(classes))
    excluded = [*map(str, as_list(exclude))]
    datasets, responses = _open_all(data, folder), as_paths(rooms)
    inputs = chain([table], find_clips(responses), *(dataset.files for dataset in datasets))
    require_all_free(earlier, force=force, inputs=inputs)
    clips = merged(datasets, classes or {}, excluded)
    _require_distinct([_label_at(label, s) for label in labels_of(clips) for s in settings.speeds])
    if responses:
        acoustics = Rooms.recorded(responses, sample_rate, seed)
    else:
        acoustics = Rooms.simulated(sample_rate, seed)

    summary, meter = [], Meter(progress, "Writing", len(clips))
    workers = min(threads or usable_cores(), _MOST_THREADS)
    with corpus_writer(folder, acoustics) as writer, ThreadPoolExecutor(workers) as executor:
        reader = CutReader(settings, channel, executor)
        for label, cuts in _classes(reader, clips, meter, skip_bad=skip_bad):
            for speed in settings.speeds:
                name = _label_at(label, speed)
                played = [*executor.map(at_speed, cuts, repeat(speed), repeat(sample_rate))]
                filled = [*fill_class(played, seconds, len(acoustics.names), settings.rng(name))]
                writer.write_class(name, filled, executor)
                summary.append(CorpusClass.of(name, filled))
    if repeating := [repr(made.label) for made in summary if made.repeats]:
        warnings.warn(
            f"The rooms ran out for {some_of(repeating)}, so some copies are the same. "
            "Add sound or rooms, or ask for fewer --seconds.",
            stacklevel=2,
        )
    return summary


def _classes(
    reader: CutReader, clips: Sequence[Clip], meter: Meter, *, skip_bad: bool
) -> Iterator[tuple[str, list[Cut]]]:
    """Each class's cuts. After a bad file, the rest are only read, to list all that are bad."""
    heard, by_label = [], attrgetter("label")
    for label, members in groupby(sorted(clips, key=by_label), by_label):
        cuts = reader.cuts_of_class([*members], meter.advance)
        if cuts and (skip_bad or not reader.bad):
            heard.append(cuts[0].clip)
            yield label, cuts
    report_left_out(clips, reader.bad, reader.silent, skip_bad=skip_bad)
    require_every_class(clips, heard)


def _open_all(
    data: PathLike | Dataset | Iterable[PathLike | Dataset], output: Path
) -> list[Dataset]:
    datasets = [*map(as_dataset, as_list(data))]
    if not datasets:
        raise InputError("Name at least one data set.")
    for dataset in datasets:
        if dataset.clips[0].in_memory:
            raise InputError("A corpus is made from files. Save the arrays as audio first.")
        if all(holds_frames(clip.path) for clip in dataset.clips):
            raise InputError(f"{dataset.source} holds only .npy files. {NEEDS_AUDIO}")
        if output.resolve().is_relative_to(dataset.source.resolve()):
            raise InputError(
                f"{output} would become a part of {dataset.source}. Name a folder outside it."
            )
    return datasets


def _label_at(label: str, speed: float) -> str:
    return label if speed == 1 else f"{label} x{speed:g}"


def _require_distinct(labels: Sequence[str]) -> None:
    counts = Counter(map(spelling_key, labels))
    if twice := [label for label in labels if counts[spelling_key(label)] > 1]:
        raise InputError(
            f"A change of speed would make a second class {twice[0]!r}. Rename or exclude it."
        )
