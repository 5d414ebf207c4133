"""Labels files, or arrays."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

from fastasc.backend import Device, Precision
from fastasc.backend.values import Array
from fastasc.data.files import PathLike, Sound, as_paths, find_clips, names_a_table
from fastasc.data.limits import require_type
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError
from fastasc.learning.head import Sigmoid
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.predictor import Decision, require_decision
from fastasc.workflows.answer import Prediction, Thresholds
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job
from fastasc.workflows.progress import Progress


def predict(
    model: PathLike | Model,
    paths: PathLike | Iterable[PathLike] | Iterable[Array],
    sample_rate: float | None = None,
    *,
    decision: Decision = "confidence",
    unknown_below: float = 0.0,
    max_novelty: float | None = 1.0,
    root: PathLike | None = None,
    path_column: str | None = None,
    channel: int | None = None,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
    on_result: Callable[[Prediction], None] | None = None,
    keep: bool = True,
) -> list[Prediction]:
    """Label clips with a model, and return a ``Prediction`` for each, in order.

    ``paths`` are files and folders, or tables that list files, which are read with ``root`` and
    ``path_column`` as in ``open_dataset``. Of a table with a split column, the test rows are taken.
    In place of paths there may be mono waveforms at ``sample_rate`` hertz, or with no rate, arrays
    of frames × dims. A bad file does not stop the others: its prediction has a ``problem``.

    A clip is labelled ``"unknown"`` if its novelty is over ``max_novelty``, which None turns off,
    or if its best probability is under ``unknown_below``.
    ``on_result`` is given each prediction as soon as it is known, and with ``keep=False`` the
    returned list stays empty, which saves memory. An ``executor``'s workers share the files.
    """
    require_decision(decision)
    thresholds = Thresholds(unknown_below, max_novelty)
    require_type("on_result", on_result, Callable | None, "a function")
    model = as_model(model)
    model.require_clip_answers(decision)
    sounds = sounds_to_label(paths, sample_rate, root, path_column)
    device = device_to_score(device, threads, sounds, model.front_end, model.predictor)
    job = Job.open(device, threads, precision, channel, progress, executor)
    predictions = []
    with closing(job.scores(model, sounds)) as answers:
        for sound, clip in zip(sounds, answers, strict=True):
            path = sound if isinstance(sound, Path) else Path(str(sound))
            if (scores := clip.answer(model.predictor, decision, max_novelty)) is None:
                prediction = Prediction(path, problem=clip.problem)
            else:
                prediction = Prediction(path).scored(
                    scores, clip.novelty, model.taxonomy, thresholds
                )
                if isinstance(model.head, Sigmoid):
                    least = [max(each, unknown_below) for each in model.head.thresholds]
                    prediction = prediction.tagged(least)
            if keep:
                predictions.append(prediction)
            if on_result:
                on_result(prediction)
    return predictions


def files_to_label(
    paths: Sequence[Path], root: PathLike | None, path_column: str | None
) -> tuple[list[Path], list[str]]:
    """The files that ``paths`` stand for, and a line on how any folders or lists were read.

    Among other paths a table is a bad file, since ``*`` may have caught an earlier output.
    """
    if paths and all(map(names_a_table, paths)):
        from fastasc.data.manifest import listed_files

        lists = [listed_files(path, root, path_column) for path in paths]
        return find_clips(file for files, _ in lists for file in files), [line for _, line in lists]
    if root is not None or path_column is not None:
        raise InputError("--root and --path-column are for a table of clips, and none is named.")
    files = find_clips(paths)
    found = f"{some_of(paths)}: {counted(len(files), 'file')}, at any depth."
    return files, [] if files == paths else [found]


def sounds_to_label(
    given: PathLike | Iterable[Any],
    sample_rate: float | None,
    root: PathLike | None,
    path_column: str | None,
) -> Sequence[Sound]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    require_type("paths", items, Iterable, "files, folders or arrays")
    items = items if hasattr(items, "shape") else [*items]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        from fastasc.data.dataset import sounds_of

        return sounds_of(items, sample_rate)
    paths = as_paths(items)
    if paths and sample_rate is not None:
        raise InputError("Files have their own sample rates. Leave out sample_rate.")
    return files_to_label(paths, root, path_column)[0]
