"""Writes the page as one file, with as many clips or events as fit its size."""

import gzip
import json
import warnings
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from importlib.resources import files
from itertools import product
from os import cpu_count
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple

from fastasc.data.files import Sound
from fastasc.data.outputs import replacing
from fastasc.errors import InputError
from fastasc.report.excerpts import Cutter, Excerpt, Span
from fastasc.report.table import Table

MOST_BYTES = 29_000_000
MOST_ITEMS = 2000
"""More than anyone hears in a sitting. Each one adds to the time that the page takes to write."""
_FILES = (
    *("page.html", "page.css"),
    *("elements.js", "overview.js", "decisions.js", "cards.js", "picker.js", "main.js"),
)
_FIRST_MISTAKES = 200
_FIRST_OF_A_CELL = 2
_MOST_CELLS = 10_000
"""Thousands of classes may be confused in more ways than a page has room for."""

type Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    """A clip, or an event in a recording, to be heard and judged."""

    sound: Sound
    row: int
    """Its position in the table to be saved."""
    labels: tuple[str, ...]
    """What the data says that it is. A detection that nobody marked has none."""
    answers: tuple[str, ...]
    """What the model says that it is. A missed event has none."""
    confidence: float | None
    event: Span | None = None
    overlaps: tuple[tuple[float, str], ...] = ()
    """The starts and labels of the marked events under a false alarm, or the detections over a
    missed event."""

    @property
    def cells(self) -> list[tuple[str, str]]:
        """Its places in the confusion matrix, as a label and an answer, with "" for nothing.

        Each tag that is missed counts as taken for each tag that is wrongly given.
        """
        missed = [label for label in self.labels if label not in self.answers]
        given = [label for label in self.answers if label not in self.labels]
        hits = [(label, label) for label in self.labels if label in self.answers]
        if hits and not (missed or given):
            return hits
        return [*product(missed or [""], given or [""]), *hits]


class Score(NamedTuple):
    name: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Contents:
    """The part of a page that depends on the task."""

    task: Literal["label", "tags", "events"]
    scores: Sequence[Score]
    headings: Sequence[str]
    classes: Mapping[str, Sequence[float]]
    """For each label, the values under ``headings``: a count, and then shares from 0 to 1."""
    items: Sequence[Item]
    """If not all fit, those that are no mistakes are taken in this order."""
    table: Table
    has_truth: bool = True
    """False for ``detect``, whose answers are not yet right or wrong."""

    @property
    def mistakes(self) -> list[Item]:
        return [item for item in self.items if self.has_truth and item.labels != item.answers]


class Page(NamedTuple):
    title: str
    command: str
    facts: Sequence[str]
    contents: Contents
    curves: Sequence[Mapping[str, Any]] = ()


def write_page(
    path: Path, page: Page, cutter: Cutter, threads: int | None, progress: Progress
) -> None:
    """Write ``page`` in at most ``MOST_BYTES``. ``progress`` is told the files done and in all."""
    packed = gzip.compress(_json(page.contents.table._asdict()).encode(), 6, mtime=0)
    table = b64encode(packed).decode()
    table_tag = _table_tag(path, table)
    room = MOST_BYTES - len(_html(page, {}, table_tag, "").encode())

    wanted = _by_priority(page.contents)[:MOST_ITEMS]
    expected = ((item, _expected_bytes(cutter, item)) for item in wanted)
    chosen = [*_while_they_fit(expected, room)]
    excerpts = _excerpts(chosen, cutter, threads, progress)
    sizes = ((item, _bytes_of(item, excerpts.get(item))) for item in chosen)
    shown = {item: excerpts.get(item) for item in _while_they_fit(sizes, room)}

    with replacing(path) as file:
        file.write(_html(page, shown, table_tag, table).encode())


def _table_tag(path: Path, table: str) -> str:
    """The script that holds the table. One of about a million clips must lie beside the page."""
    script = f'const TABLE = "{table}";'
    if len(script) < MOST_BYTES // 2:
        return f"<script>{script}</script>"
    beside = path.with_name(f"fastasc-table-{_hash(table)}.js")
    with replacing(beside) as file:
        file.write(script.encode())
    warnings.warn(
        f"The list of clips is too large for {path}, and is in {beside}. Keep the two together.",
        stacklevel=2,
    )
    return f'<script src="{beside.name}" async></script>'


def _by_priority(contents: Contents) -> list[Item]:
    """The most confident mistakes, a few of each cell, the other mistakes, and then the rest.

    The rest take turns by class, so that a rare class is heard as well as a common one.
    """
    mistakes = sorted(contents.mistakes, key=lambda item: -(item.confidence or 0))
    seen: Counter[object] = Counter()
    cells = {item: item.cells[0] for item in (*mistakes, *contents.items)}
    turns = {}
    for item, cell in cells.items():
        turns[item] = seen[cell]
        seen[cell] += 1
    in_turns = sorted(turns, key=turns.__getitem__)
    firsts = [item for item in in_turns if turns[item] < _FIRST_OF_A_CELL]
    firsts.sort(key=lambda item: (turns[item], -seen[cells[item]]))  # the fullest cells first
    return [*dict.fromkeys([*mistakes[:_FIRST_MISTAKES], *firsts, *mistakes, *in_turns])]


def _while_they_fit(sizes: Iterable[tuple[Item, int]], room: int) -> Iterator[Item]:
    for item, size in sizes:
        if (room := room - size) < 0:
            return
        yield item


def _expected_bytes(cutter: Cutter, item: Item) -> int:
    with suppress(InputError, OSError):  # it is reported when its excerpt is cut
        return cutter.expected_bytes(item.sound, item.event) * 4 // 3
    return 0


def _bytes_of(item: Item, excerpt: Excerpt | None) -> int:
    return len(_json(_described(item, excerpt))) + len(_sound_tag(item, excerpt)) + 1


def _excerpts(
    items: Sequence[Item], cutter: Cutter, threads: int | None, progress: Progress
) -> dict[Item, Excerpt]:
    """A file that can no longer be read costs its own excerpts, and not the page."""
    by_sound = defaultdict(list)
    for item in items:
        by_sound[item.sound].append(item)

    def cut(sound: Sound) -> list[Excerpt] | Exception:
        events = [item.event for item in by_sound[sound] if item.event]
        try:
            return cutter.of_events(sound, events) if events else [cutter.of_clip(sound)]
        except (InputError, OSError) as error:
            return error

    excerpts: dict[Item, Excerpt] = {}
    with ThreadPoolExecutor(threads or cpu_count()) as pool:
        outcomes = zip(by_sound, pool.map(cut, by_sound), strict=True)
        for done, (sound, outcome) in enumerate(outcomes, start=1):
            progress(done, len(by_sound))
            if isinstance(outcome, Exception):
                warnings.warn(f"{sound} has no sound in the report: {outcome}", stacklevel=2)
            else:
                own = by_sound[sound]
                excerpts.update(
                    zip(own, outcome if own[0].event else outcome * len(own), strict=True)
                )
    return excerpts


def _html(page: Page, shown: Mapping[Item, Excerpt | None], table_tag: str, table: str) -> str:
    """The sounds and the table come after the script, so the page shows before they are read."""
    contents = page.contents
    cells = Counter(cell for item in contents.items for cell in item.cells)
    # Decisions are kept under the id. The names of arrays do not tell one data set from another.
    arrays = [
        each.picture.hex()
        for item, each in shown.items()
        if each and not isinstance(item.sound, Path)
    ]
    data = {
        "id": _hash("".join([table, *arrays])),
        "has_files": not arrays,
        "title": page.title,
        "command": page.command,
        "facts": page.facts,
        "curves": page.curves,
        "task": contents.task,
        "has_truth": contents.has_truth,
        "scores": [score._asdict() for score in contents.scores],
        "labels": [*contents.classes],
        "headings": contents.headings,
        "classes": [*contents.classes.values()],
        "cells": [(*cell, count) for cell, count in cells.most_common(_MOST_CELLS)],
        "items": [_described(item, excerpt) for item, excerpt in shown.items()],
        "total": len(contents.items),
        "mistakes": len(contents.mistakes),
    }
    template, style, *scripts = ((files(__package__) / name).read_text("utf-8") for name in _FILES)
    sounds = "".join(_sound_tag(item, excerpt) for item, excerpt in shown.items())
    return Template(template).substitute(
        style=style, data=_json(data), script="\n".join(scripts), sounds=sounds, table=table_tag
    )


def _described(item: Item, excerpt: Excerpt | None) -> dict[str, Any]:
    described = {
        "name": str(item.sound),
        "row": item.row,
        "labels": item.labels,
        "answers": item.answers,
        "confidence": item.confidence and round(item.confidence, 4),
        "event": item.event,
        "overlaps": item.overlaps,
        "cells": item.cells,
    }
    if excerpt is None:
        return described
    media = {"picture": b64encode(excerpt.picture).decode(), "sound": bool(excerpt.sound)}
    return described | vars(excerpt) | media


def _sound_tag(item: Item, excerpt: Excerpt | None) -> str:
    if not (excerpt and excerpt.sound):
        return ""
    sound = b64encode(excerpt.sound).decode()
    return f'<script type="text/plain" id="sound-{item.row}">{sound}</script>\n'


def _json(value: object) -> str:
    """With no ``<``, so that users' text cannot end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()
