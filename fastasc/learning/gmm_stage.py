"""Fits a mixture for each class to a network's outputs, or to the front end's rows."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats, Network
from fastasc.learning.examples import Examples
from fastasc.learning.judge import Judge, outputs_of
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
        outputs = _outputs_on_host(backend, network, examples.frames)
        examples = examples.with_rows(outputs, network.heads[0])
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
    logs = backend.to_host(Judge(None, mixtures).scoring(backend)(frames.take(some)).confidence)
    loss = -np.average(logs[np.arange(len(some)), targets[some]], weights=frames.lengths[some])
    return mixtures, round(float(loss + np.log(scale).sum()), 4)


def _outputs_on_host(
    backend: Backend, network: Network, rows: Clips
) -> Iterator[tuple[int, Floats]]:
    for clips, pieces in outputs_of(backend, network)(rows):
        on_host = replace(pieces, values=backend.to_host(pieces.values))
        yield from ((clip, on_host[index]) for index, clip in enumerate(clips))
