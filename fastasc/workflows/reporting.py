"""What the verbs share for ``--report``, and for noting how a result was made."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastasc.data.files import PathLike, Sound, as_path
from fastasc.data.outputs import require_free
from fastasc.errors import InputError
from fastasc.workflows.job import Job

if TYPE_CHECKING:  # a run without a report does not pay for the imports
    from fastasc.data.dataset import Dataset
    from fastasc.data.events import Event
    from fastasc.learning.event_metrics import EventReport
    from fastasc.learning.fold_reports import FoldReports
    from fastasc.learning.metrics import CrossValidation, Report
    from fastasc.learning.model import Model
    from fastasc.learning.recipe import Recipe, StageRecord
    from fastasc.learning.run import Run
    from fastasc.learning.tag_metrics import TagReport
    from fastasc.report.page import Page


def require_free_report(path: PathLike | None, *, force: bool, inputs: Iterable[object]) -> None:
    """``require_free`` for a page, which a browser opens only by its suffix."""
    if path is not None:
        path = as_path(path, "the path of an HTML file as its report")
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"Cannot write the report {path}: its name must end in .html.")
        require_free(path, force=force, inputs=inputs)


def run_of(
    command: str, job: Job, dataset: Dataset, recipe: Recipe, seed: int, **options: object
) -> Run:
    """The record of a run. An option that is an object in memory, such as a model, is so named."""
    from fastasc.learning.run import Run

    def plain(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "item"):  # a NumPy number
            return value.item()
        return value if isinstance(value, str | float | int | None) else "in memory"

    ((device, precision),) = replace(job, progress=None).each(_device_of, [None])
    options |= {"data": dataset.source, "layout": dataset.layout, "channel": job.channel}
    return Run(command, recipe, seed, device, precision, {k: plain(v) for k, v in options.items()})


def _device_of(job: Job, _: object) -> list[tuple[str, str]]:
    """It is a task, since only an executor's workers know what they run on."""
    backend = job.backend
    kind = "CPU" if backend.description.startswith("CPU") else "GPU"
    return [(f"{kind} ({backend.processor})", backend.precision)]


def write_report(
    path: PathLike,
    job: Job,
    dataset: Dataset,
    result: Report | TagReport | EventReport | CrossValidation | FoldReports[Any],
    histories: Sequence[Sequence[StageRecord]],
) -> None:
    """Write the page of a result, with the curves in the ``histories`` of its models."""
    from fastasc.report.contents import contents_of, curves_of
    from fastasc.report.page import Page

    run = result.run
    assert run, "eval and crossval note their run."
    shown = {
        name: run.options.get(name)
        for name in ("model", "recipe_name", "backbone", "source", "fold")
    }
    facts = [f"{k.removesuffix('_name')} {v}" for k, v in shown.items() if v is not None]
    title = "/".join(dataset.source.absolute().parts[-2 if dataset.source.is_file() else -1 :])
    page = Page(
        title,
        run.command,
        [*facts, f"seed {run.seed}"],
        contents_of(result, dataset),
        curves_of(histories),
    )
    _write(path, page, job, run.recipe)


def write_detections(
    path: PathLike, job: Job, model: Model, detections: Mapping[Sound, Sequence[Event]]
) -> None:
    """Write the page of ``detect``, given the events of each recording that could be read."""
    from fastasc.report.contents import curves_of, of_detections
    from fastasc.report.page import Page

    files = [each.absolute() for each in detections if isinstance(each, Path)]
    title = Path(os.path.commonpath(files)).name if files else ""
    contents = of_detections(detections, model.labels)
    page = Page(title or "Recordings", "detect", [], contents, curves_of([model.history]))
    _write(path, page, job, model.recipe)


def _write(path: PathLike, page: Page, job: Job, recipe: Recipe) -> None:
    from fastasc.report.excerpts import Cutter
    from fastasc.report.page import write_page

    cutter = Cutter(recipe.front_end.sample_rate, job.channel)
    progress = partial(job.progress or (lambda *_: None), "Report")
    write_page(Path(path), page, cutter, job.threads, progress)
