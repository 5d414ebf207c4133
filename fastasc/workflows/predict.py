"""Labels files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from fastasc.backend import Device, Precision
from fastasc.data.files import PathLike, as_paths, find_clips
from fastasc.data.limits import require_number
from fastasc.learning.model import Model
from fastasc.learning.model_file import load
from fastasc.learning.scoring import Decision, require_decision
from fastasc.workflows.job import Job
from fastasc.workflows.progress import Progress

UNKNOWN = "unknown"
_BYTES_WORTH_A_GPU = 2**24
"""The CPU is done with fewer before CuPy has been imported and the GPU checked."""


@dataclass(frozen=True)
class Prediction:
    """A file that is silent or cannot be read has no label and no probabilities."""

    path: Path
    label: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    problem: str | None = None
    """Why the file cannot be read."""

    @property
    def silent(self) -> bool:
        return self.label is None and self.problem is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "label": self.label,
            "probabilities": self.probabilities,
            "silent": self.silent,
        }


def predict(
    model: PathLike | Model,
    paths: PathLike | Iterable[PathLike],
    *,
    decision: Decision = "confidence",
    unknown_below: float = 0.0,
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
    on_result: Callable[[Prediction], None] | None = None,
) -> list[Prediction]:
    """Label each file, and each one under a folder. A bad file does not stop the others.

    A file whose best probability is under ``unknown_below`` is labelled ``"unknown"``.
    ``on_result`` is given each prediction as soon as it is known.
    """
    require_decision(decision)
    require_number("unknown_below", unknown_below, 0, 1)
    model = model if isinstance(model, Model) else load(model)
    files = find_clips(as_paths(paths))
    if device == "auto" and _is_small(files):
        device = "cpu"
    job = Job.open(device, threads, precision, channel, progress)
    predictions = []
    for path, tally in zip(files, job.tallies(model, files), strict=True):
        if tally.problem or not tally.frames:
            prediction = Prediction(path, problem=tally.problem)
        else:
            scores = tally.scores(decision, model.sharpness)
            probabilities = dict(zip(model.labels, scores.tolist(), strict=True))
            label = model.labels[scores.argmax()] if scores.max() >= unknown_below else UNKNOWN
            prediction = Prediction(path, label, probabilities)
        predictions.append(prediction)
        if on_result:
            on_result(prediction)
    return predictions


def _is_small(files: list[Path]) -> bool:
    totals = accumulate(path.stat().st_size for path in files if path.is_file())
    return all(total < _BYTES_WORTH_A_GPU for total in totals)
