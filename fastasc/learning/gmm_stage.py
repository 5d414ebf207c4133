"""Fits a mixture for each class to a network's outputs, or to the front end's rows."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Network
from fastasc.learning.examples import Examples
from fastasc.learning.judge import outputs_of
from fastasc.learning.mixtures import fit_mixtures
from fastasc.learning.recipe import Gmm

_CLIPS_FOR_LOSS = 100


def fit_gmm(
    backend: Backend,
    stage: Gmm,
    network: Network | None,
    examples: Examples,
    targets: NDArray[np.int32],
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> tuple[Mixtures, float]:
    """The mixtures, and their negative log-likelihood by normalised row on some of the clips."""
    if network:
        outputs = outputs_of(backend, network)
        examples = examples.with_rows(lambda rows: backend.to_host(outputs(rows)), network.heads[0])
    frames, (_, scale) = examples.held_by(backend).frames, examples.normaliser()
    mixtures = fit_mixtures(
        backend,
        frames,
        targets,
        components=stage.components,
        iterations=stage.epochs,
        least_variance=stage.least_variance / scale**2,
        rng=rng,
        advance=advance,
    )
    some = np.arange(0, len(frames), -(-len(frames) // _CLIPS_FOR_LOSS))
    logs = backend.to_host(backend.mixtures(mixtures).score(frames.take(some)).confidence)
    loss = -np.average(logs[np.arange(len(some)), targets[some]], weights=frames.lengths[some])
    return mixtures, round(float(loss + np.log(scale).sum()), 4)
