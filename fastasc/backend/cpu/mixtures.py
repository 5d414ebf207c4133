"""Gaussian mixtures on the CPU."""

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.mixture import LEAST_COUNT, Mixtures
from fastasc.backend.values import Clips, Scores

_FRAMES_PER_PART = 1024
_MOST_PARTS = 256


class CpuMixtures:
    def __init__(self, machine: Machine, mixtures: Mixtures) -> None:
        self._machine, self._mixtures = machine, mixtures

    def score(self, frames: Clips) -> Scores:
        self._mixtures.check_frames(frames)
        machine, classes = self._machine, self._mixtures.classes
        by_frame = np.empty((frames.total, classes), np.float32)
        job = machine.kernels.Likelihoods(frames, self._mixtures, by_frame)
        machine.team.complete(job)
        wins = by_frame.argmax(axis=1)[:, None] == np.arange(classes)
        sums = [np.add.reduceat(v, frames.offsets[:-1], dtype=float) for v in (by_frame, wins)]
        return Scores(*(sums / frames.lengths[:, None]).astype(np.float32))

    def em(self, frames: Clips, least_variance: NDArray[np.float64], iterations: int) -> Mixtures:
        machine, mixture = self._machine, self._mixtures
        mixture.check_frames(frames)
        count = min(-(-frames.total // _FRAMES_PER_PART), _MOST_PARTS)
        parts = np.empty((count, mixture.components, 2 * mixture.dims + 1), np.float32)
        for _ in range(iterations):
            machine.team.complete(machine.kernels.Expectation(frames, mixture, parts))
            sums = parts.sum(axis=0, dtype=np.float64)
            counts = sums[:, -1].clip(LEAST_COUNT)
            shifts, squares = np.hsplit(sums[:, :-1] / counts[:, None], 2)
            variances = (squares - shifts**2).clip(least_variance)
            mixture = Mixtures.one(counts / counts.sum(), mixture.means[0] + shifts, variances)
        return mixture
