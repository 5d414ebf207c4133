"""Labels files."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastasc.backend import Device, Precision
from fastasc.data.files import PathLike, as_paths, find_clips
from fastasc.data.limits import require_number
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.workflows.answer import Answer
from fastasc.workflows.job import Job, device_for
from fastasc.workflows.progress import Progress


@dataclass(frozen=True)
class Prediction(Answer):
    """A file that is silent or cannot be read has no label and no probabilities."""

    path: Path
    problem: str | None = None
    """Why the file cannot be read."""

    @property
    def silent(self) -> bool:
        return self.label is None and self.problem is None

    def to_dict(self) -> dict[str, Any]:
        return {"path": str(self.path), **super().to_dict()}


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
    executor: Executor | None = None,
    progress: Progress | None = None,
    on_result: Callable[[Prediction], None] | None = None,
    keep: bool = True,
) -> list[Prediction]:
    """Label each file, and each one under a folder. A bad file does not stop the others.

    A file whose best probability is under ``unknown_below`` is labelled ``"unknown"``.
    ``on_result`` is given each prediction as soon as it is known. Unless told to ``keep`` them,
    none is returned, which saves their memory. An ``executor``'s workers share the files.
    """
    require_decision(decision)
    require_number("unknown_below", unknown_below, 0, 1)
    model = as_model(model)
    files = find_clips(as_paths(paths))
    job = Job.open(device_for(files, device), threads, precision, channel, progress, executor)
    predictions = []
    with closing(job.tallies(model, files)) as tallies:
        for path, tally in zip(files, tallies, strict=True):
            if tally.problem or not tally.frames:
                prediction = Prediction(path, problem=tally.problem)
            else:
                scores = tally.scores(decision, model.sharpness)
                prediction = Prediction(path).scored(scores, model.taxonomy, unknown_below)
            if keep:
                predictions.append(prediction)
            if on_result:
                on_result(prediction)
    return predictions
