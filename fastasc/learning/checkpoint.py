"""Keeps a run's journal in a file beside the model, and gives it back only to the same run."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.learning.archive import DAMAGE, Archive, Header, arrays_of, write_archive
from fastasc.learning.descent import Divergence
from fastasc.learning.examples import Examples
from fastasc.learning.journal import Descent, Journal, Mark
from fastasc.learning.recipe import Recipe
from fastasc.learning.source import Source

_KIND = "checkpoint"
_LAYOUT = 2
_START_AFRESH = "delete it to start afresh."
_SKETCHED_BANDS = 16
_SKETCH_TOLERANCE = 1e-3
"""Another processor rounds the same frames differently, and may still take up the run."""


@dataclass(frozen=True, eq=False)
class _Data:
    """Tells one training set from another, wherever its files lie."""

    digest: str
    """Of the taxonomy, and of each clip's label, group and length."""
    sketch: NDArray[np.float32]
    """Each clip's root mean square in a few bands."""

    @classmethod
    def of(cls, examples: Examples, taxonomy: Taxonomy) -> "_Data":
        from hashlib import blake2b  # prediction does not pay for the import

        lengths, bands = examples.frames.lengths, examples.frames.values.shape[1]
        groups = [clip.group for clip in examples.clips]
        facts = json.dumps([taxonomy.lineages, examples.labels, groups, lengths.tolist()])
        step = max(bands // _SKETCHED_BANDS, 1)
        some_bands = np.stack([moments[1, ::step] for moments in examples.moments])
        sketch = np.sqrt(some_bands / lengths[:, None]).astype(np.float32)
        return cls(blake2b(facts.encode()).hexdigest(), sketch)

    def matches(self, other: "_Data") -> bool:
        return self.digest == other.digest and np.allclose(
            self.sketch, other.sketch, atol=_SKETCH_TOLERANCE
        )


class Checkpoint:
    """The one that belongs to ``output``. What is wrong with it is found before audio is read."""

    def __init__(
        self, output: Path, recipe: Recipe, source: Source | None, seed: int, *, resume: bool
    ) -> None:
        self._path = output.with_name(f"{output.name}.checkpoint")
        self._settings = _settings_of(recipe, source, seed)
        self._data: _Data | None = None
        self._descents: list[Descent] = []
        if self._path.exists() and not resume:
            raise InputError(
                f"{self._path} holds an unfinished run.\n"
                f"Add --resume to go on with it, or {_START_AFRESH}"
            )
        if self._path.exists():
            self._require_same(self._read())
        elif resume:
            warnings.warn(f"There is no {self._path}, so training starts afresh.", stacklevel=3)

    @contextmanager
    def journal(
        self, examples: Examples, taxonomy: Taxonomy, *, fine_curves: bool
    ) -> Iterator[Journal]:
        """It saves itself as the run goes and at Ctrl-C. The file is removed on success."""
        data = _Data.of(examples, taxonomy)
        if self._data and not self._data.matches(data):
            raise self._refusal("the clips, their labels or the taxonomy have changed")
        save = partial(self._write, data)
        journal = Journal(self._descents, save, fine_curves=fine_curves)
        try:
            yield journal
        except KeyboardInterrupt as interrupt:
            save(journal.descents)
            interrupt.add_note(
                f"The run is kept in {self._path}.\nTo go on, repeat the command with --resume."
            )
            raise
        except Divergence:  # it would only diverge again, and be in the way of a lower rate
            self._path.unlink(missing_ok=True)
            raise
        self._path.unlink(missing_ok=True)

    def _require_same(self, earlier: Header | None) -> None:
        if earlier is None:
            raise InputError(
                f"{self._path} is from another version of fastasc.\n"
                f"Finish the run with that version, or {_START_AFRESH}"
            )
        changes = [
            f"{key} was {earlier[key]}, not {value}"
            for key, value in self._settings.items()
            if earlier.get(key, value) != value
        ]
        if earlier != self._settings:
            raise self._refusal(changes[0] if changes else "its recipe has other settings")

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self._path} is of another run: {cause}.\n"
            f"Resume with that run's data and options, or {_START_AFRESH}"
        )

    def _write(self, data: _Data, descents: list[Descent]) -> None:
        arrays, entries = {"sketch": data.sketch}, []
        for index, descent in enumerate(descents):
            arrays |= arrays_of(descent.layers, f"{index}/")
            arrays |= arrays_of(descent.velocity, f"{index}/velocity/")
            marks = descent.reached, *descent.last_epoch, *descent.curve
            entries.append([len(descent.layers), len(descent.velocity), marks, descent.checks])
        header = {"settings": self._settings, "data": data.digest, "descents": entries}
        write_archive(self._path, _KIND, header | {"layout": _LAYOUT}, arrays)

    def _read(self) -> Header | None:
        """Take in the file's data and descents, and return its settings, if it has our layout."""
        try:
            with zipfile.ZipFile(self._path) as members:
                archive = Archive(members)
                if archive.unpacked_bytes > self._path.stat().st_size:
                    raise ValueError("it unpacks to more than its size")
                header = archive.header(_KIND)
                if header.get("layout") != _LAYOUT:
                    return None
                self._data = _Data(header["data"], archive.array("sketch"))
                self._descents = [
                    _descent(archive, f"{index}/", *entry)
                    for index, entry in enumerate(header["descents"])
                ]
                return dict(header["settings"])
        except DAMAGE as error:
            raise InputError(
                f"{self._path} is damaged or cut short ({error}).\n{_START_AFRESH.capitalize()}"
            ) from error


def _descent(
    archive: Archive, prefix: str, depth: int, learning: int, marks: Any, checks: Any
) -> Descent:
    reached, began, ended, *curve = _marks(marks)
    layers, velocity = archive.layers(depth, prefix), archive.layers(learning, f"{prefix}velocity/")
    return Descent(layers, velocity, reached, (began, ended), (*curve,), _marks(checks))


def _marks(pairs: Any) -> tuple[Mark, ...]:
    return tuple(Mark(int(step), float(loss)) for step, loss in pairs)


def _settings_of(recipe: Recipe, source: Source | None, seed: int) -> Header:
    """By the names that ``--set`` knows, and as they come back from JSON."""
    whole = asdict(recipe)
    front_end, stages = whole.pop("front_end"), whole.pop("stages")
    settings = {"seed": seed, "the recipe": " > ".join(stage["name"] for stage in stages)}
    settings |= {"the source model": source.digest if source else "none"} | whole | front_end
    settings |= {f"{s['name']}.{key}": value for s in stages for key, value in s.items()}
    return dict(json.loads(json.dumps(settings, default=np.generic.item)))
