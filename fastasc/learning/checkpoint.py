"""Keeps a run's progress in a file beside the model, and gives it back only to the same run."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from hashlib import blake2b
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Layer
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.learning.archive import DAMAGE, Archive, Header, arrays_of, write_archive
from fastasc.learning.callbacks import Callback, Divergence, Mark, State
from fastasc.learning.examples import Examples
from fastasc.learning.recipe import Recipe
from fastasc.learning.weights import Pretrained

SECONDS_BETWEEN_SAVES = 5.0
_SECONDS_TO_SAVE = 0.25
"""Saves that take longer come as much more seldom."""
_KIND = "checkpoint"
_LAYOUT = 4
_START_AFRESH = "delete it to start afresh."
_SKETCHED_BANDS = 16
_SKETCH_TOLERANCE = 1e-3
"""Another processor rounds the same frames differently, and may still take up the run."""


class _Snapshot(NamedTuple):
    """The fields of a ``State`` from which a stage goes on exactly."""

    layers: tuple[Layer, ...]
    velocity: tuple[Layer, ...]
    step: int
    loss: float
    last_epoch: tuple[Mark, Mark]
    curve: tuple[Mark, ...]
    watched: tuple[Mark, ...]
    epoch_losses: tuple[Mark, ...]


@dataclass(frozen=True, eq=False)
class _Data:
    """Tells one training set from another, wherever its files lie."""

    digest: str
    """A hash of the taxonomy, and of each clip's label, group and length."""
    sketch: NDArray[np.float32]
    """Each clip's root mean square in a few bands."""

    @classmethod
    def of(cls, examples: Examples, taxonomy: Taxonomy) -> Self:
        lengths, bands = examples.frames.lengths, examples.frames.values.shape[1]
        labels = [repr(clip.events) if clip.events else clip.label for clip in examples.clips]
        groups = [clip.group for clip in examples.clips]
        facts = json.dumps([taxonomy.lineages, labels, groups, lengths.tolist()])
        step = max(bands // _SKETCHED_BANDS, 1)
        some_bands = np.stack([moments[1, ::step].copy() for moments in examples.read_moments()])
        sketch = np.sqrt(some_bands / lengths[:, None]).astype(np.float32)
        return cls(blake2b(facts.encode()).hexdigest(), sketch)

    def matches(self, other: Self) -> bool:
        return self.digest == other.digest and np.allclose(
            self.sketch, other.sketch, atol=_SKETCH_TOLERANCE
        )


class Checkpoint(Callback):
    """Saves the run that will write ``output``, and with ``resume`` restores it.

    It holds a snapshot of each stage that has begun, on calibration folds too. Stages always come
    in the same order, so a resumed run passes through the finished ones without a step.
    A file that belongs to other settings is refused here, before any audio is read.
    """

    def __init__(
        self,
        output: Path,
        recipe: Recipe,
        pretrained: Pretrained | None,
        seed: int,
        *,
        resume: bool,
    ) -> None:
        self._path = output.with_name(f"{output.name}.checkpoint")
        self._settings = _settings_of(recipe, pretrained, seed)
        self._data: _Data | None = None
        self._snapshots: list[_Snapshot] = []
        self._stage, self._next_save = -1, 0.0
        if self._path.exists() and not resume:
            raise InputError(
                f"{self._path} holds an unfinished run.\n"
                f"Add --resume to go on with it, or {_START_AFRESH}"
            )
        if self._path.exists():
            self._require_same(self._read())
        elif resume:
            warnings.warn(f"There is no {self._path}, so training starts afresh.", stacklevel=3)

    @property
    def steps(self) -> int:
        """How many steps need not be taken again."""
        return sum(snapshot.step for snapshot in self._snapshots)

    @contextmanager
    def running(self, examples: Examples, taxonomy: Taxonomy) -> Iterator[None]:
        """Encloses a run on these examples. Ctrl-C saves it, and success removes the file."""
        data = _Data.of(examples, taxonomy)
        if self._data and not self._data.matches(data):
            raise self._refusal("the clips, their labels or the taxonomy have changed")
        self._data, self._next_save = data, monotonic() + SECONDS_BETWEEN_SAVES
        try:
            yield
        except KeyboardInterrupt as interrupt:
            self._write()
            interrupt.add_note(
                f"The run is kept in {self._path}.\nTo go on, repeat the command with --resume."
            )
            raise
        except Divergence:  # it would only diverge again, and be in the way of a lower rate
            self._path.unlink(missing_ok=True)
            raise
        self._path.unlink(missing_ok=True)

    def on_stage_begin(self, state: State) -> None:
        self._stage += 1
        if self._stage < len(self._snapshots):
            vars(state).update(self._snapshots[self._stage]._asdict())

    def on_slice_end(self, state: State) -> None:
        # Saving waits for the device, so one that runs ahead is left to finish its epoch.
        may_wait = state.ends_epoch or not state.trainer.runs_ahead
        if may_wait and not state.finished and monotonic() >= self._next_save:
            if not state.ends_epoch:
                state.read_loss()
            state.read_weights()
            self._keep(state)

    def on_stage_end(self, state: State) -> None:
        self._keep(state)

    def _keep(self, state: State) -> None:
        snapshot = _Snapshot(*(getattr(state, name) for name in _Snapshot._fields))
        self._snapshots[self._stage : self._stage + 1] = [snapshot]
        if (started := monotonic()) >= self._next_save:
            self._write()
            slowness = max((monotonic() - started) / _SECONDS_TO_SAVE, 1)
            self._next_save = monotonic() + slowness * SECONDS_BETWEEN_SAVES

    def _write(self) -> None:
        assert self._data, "A checkpoint is written only while it is running."
        arrays, entries = {"sketch": self._data.sketch}, []
        for index, each in enumerate(self._snapshots):
            arrays |= arrays_of(each.layers, f"{index}/")
            arrays |= arrays_of(each.velocity, f"{index}/velocity/")
            marks = (each.step, each.loss), *each.last_epoch, *each.curve
            losses = each.watched, each.epoch_losses
            entries.append([len(each.layers), len(each.velocity), marks, *losses])
        header = {"settings": self._settings, "data": self._data.digest, "stages": entries}
        write_archive(self._path, _KIND, header | {"layout": _LAYOUT}, arrays)

    def _read(self) -> Header:
        """Take in the file's data and snapshots, and return its settings."""
        try:
            with zipfile.ZipFile(self._path) as members:
                archive = Archive(members)
                if archive.unpacked_bytes > self._path.stat().st_size:
                    raise ValueError("it unpacks to more than its size")
                header = archive.header(_KIND)
                if header.get("layout") == _LAYOUT:
                    self._data = _Data(header["data"], archive.array("sketch"))
                    self._snapshots = [
                        _snapshot(archive, f"{index}/", *entry)
                        for index, entry in enumerate(header["stages"])
                    ]
                    return dict(header["settings"])
        except DAMAGE as error:
            raise InputError(
                f"{self._path} is damaged or cut short ({error}).\n{_START_AFRESH.capitalize()}"
            ) from error
        raise InputError(
            f"{self._path} is from another version of fastasc.\n"
            f"Finish the run with that version, or {_START_AFRESH}"
        )

    def _require_same(self, earlier: Header) -> None:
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


def _snapshot(
    archive: Archive, prefix: str, depth: int, learning: int, marks: Any, *losses: Any
) -> _Snapshot:
    (step, loss), began, ended, *curve = _marks(marks)
    layers, velocity = archive.layers(depth, prefix), archive.layers(learning, f"{prefix}velocity/")
    return _Snapshot(layers, velocity, step, loss, (began, ended), (*curve,), *map(_marks, losses))


def _marks(pairs: Any) -> tuple[Mark, ...]:
    return tuple(Mark(int(step), float(loss)) for step, loss in pairs)


def _settings_of(recipe: Recipe, pretrained: Pretrained | None, seed: int) -> Header:
    """By the names that ``--set`` knows, and as they come back from JSON."""
    source = blake2b(digest_size=4)
    for layer in pretrained.weights.hidden if pretrained else ():
        source.update(layer.weights.data)
    whole = asdict(recipe)
    front_end, stages = whole.pop("front_end"), whole.pop("stages")
    settings = {"seed": seed, "the recipe": " > ".join(stage["name"] for stage in stages)}
    settings |= {"the source model": source.hexdigest() if pretrained else "none"}
    settings |= whole | front_end
    settings |= {f"{s['name']}.{key}": value for s in stages for key, value in s.items()}
    return dict(json.loads(json.dumps(settings, default=np.generic.item)))
