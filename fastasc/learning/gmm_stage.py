"""Fits a mixture for each class to a network's outputs, or to the front end's rows."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats, Network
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
    """The mixtures, and their negative log-likelihood by row on a sample of the clips.

    They are fitted to normalised inputs, where one floor suits every variance, and then scaled
    back, so that scoring needs no normaliser.
    """
    if network:
        outputs = outputs_of(backend, network)
        examples = examples.with_rows(lambda rows: backend.to_host(outputs(rows)), network.heads[0])
    mean, scale = examples.normaliser()

    def normalised(rows: Clips) -> Floats:
        joined = backend.concatenate([rows[clip] for clip in range(len(rows))])
        return (backend.to_host(joined) - mean) * scale

    frames = examples.with_rows(normalised, len(mean)).held_by(backend).frames
    fitted = fit_mixtures(
        backend,
        frames,
        targets,
        components=stage.components,
        iterations=stage.epochs,
        least_variance=stage.least_variance,
        rng=rng,
        advance=advance,
    )
    some = np.arange(0, len(frames), -(-len(frames) // _CLIPS_FOR_LOSS))
    logs = backend.to_host(backend.mixtures(fitted).score(frames.take(some)).confidence)
    loss = -np.average(logs[np.arange(len(some)), targets[some]], weights=frames.lengths[some])
    mixtures = Mixtures(fitted.weights, fitted.means / scale + mean, fitted.variances / scale**2)
    return mixtures, round(float(loss), 4)
