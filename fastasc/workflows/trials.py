"""Trains on folds and scores their test clips, in this process or on an executor's workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array
from fastasc.learning.calibration import sharpened
from fastasc.learning.examples import Examples
from fastasc.learning.recipe import StageRecord
from fastasc.learning.scoring import score
from fastasc.workflows.job import Job
from fastasc.workflows.parcels import OutOfReach, Shelf, bare, pack, unpack
from fastasc.workflows.plan import Run
from fastasc.workflows.progress import Meter
from fastasc.workflows.tasks import MOST_AHEAD, results_of

_MOST_BYTES_UNDER_WAY = 2**31


class Outcome(NamedTuple):
    """What a stage makes of the test clips, as clips × classes."""

    record: StageRecord
    confidence: Array
    votes: Array


@dataclass(frozen=True, eq=False)
class Trial:
    """One fold with one seed."""

    run: Run
    test: Examples

    def outcomes(self, backend: Backend, advance: Callable[[int], None]) -> list[Outcome]:
        """One for each stage. The last is calibrated."""
        sharpness, outcomes = self.run.sharpness(backend, advance), []
        for record, judge in self.run.course.run(backend, advance):
            scores = score(backend, judge, self.test, advance)
            outcomes.append(Outcome(record, scores.confidence, scores.votes))
        calibrated = sharpened(outcomes[-1].confidence.astype(np.float64), sharpness)
        return [*outcomes[:-1], outcomes[-1]._replace(confidence=calibrated)]


def outcomes_of(job: Job, trials: Sequence[Trial], examples: Examples) -> list[list[Outcome]]:
    """Those of each trial. All of them draw on ``examples``."""
    if job.executor is None:
        return _side_by_side(job, trials)
    on_executor = partial(_on_executor, job, job.executor, trials, examples)
    with suppress(OutOfReach), Shelf.of(bare(examples)) as shelf:
        return on_executor(shelf, MOST_AHEAD)
    # The workers do not see the shelf, so each task carries the frames.
    copies = _MOST_BYTES_UNDER_WAY // examples.frames.values.nbytes
    return on_executor(bare(examples), min(max(copies, 2), MOST_AHEAD))


def _side_by_side(job: Job, trials: Sequence[Trial]) -> list[list[Outcome]]:
    """As many at a time as the device gains by."""
    meter = _meter(job, trials)
    with ThreadPoolExecutor(job.backend.jobs, "fastasc-fold") as pool:
        try:
            tasks = (partial(trial.outcomes, job.backend, meter.advance) for trial in trials)
            return [*results_of(pool, tasks)]
        finally:  # after Ctrl-C or a failure, the other folds must not run on
            meter.stop()


def _on_executor(
    job: Job,
    executor: Executor,
    trials: Sequence[Trial],
    examples: Examples,
    supply: Shelf | Examples,
    ahead: int,
) -> list[list[Outcome]]:
    meter, finished = _meter(job, trials), []
    tasks = (
        partial(_on_worker, job.for_worker(), pack(trial, examples), supply) for trial in trials
    )
    with closing(results_of(executor, tasks, ahead)) as results:
        for trial, outcomes in zip(trials, results, strict=True):
            finished.append(outcomes)
            meter.advance(trial.run.steps)
    return finished


def _on_worker(job: Job, parcel: bytes, supply: Shelf | Examples) -> list[Outcome]:
    """An executor cannot stop a task that has begun, so it ends itself once its shelf is gone."""

    def advance(_: int) -> None:
        if isinstance(supply, Shelf):
            supply.require_in_use()

    examples = supply.examples() if isinstance(supply, Shelf) else supply
    trial: Trial = unpack(parcel, examples.held_by(job.backend))
    return trial.outcomes(job.backend, advance)


def _meter(job: Job, trials: Sequence[Trial]) -> Meter:
    return Meter(job.progress, "Training", sum(trial.run.steps for trial in trials))
