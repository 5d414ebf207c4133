"""Gaussian mixtures on the CPU."""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.mixture import Mixtures, Moments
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

    def moments(self, frames: Clips) -> Moments:
        machine, mixtures = self._machine, self._mixtures
        mixtures.check_frames(frames)
        count = min(-(-frames.total // _FRAMES_PER_PART), _MOST_PARTS)
        parts = np.empty((count, mixtures.components, 2 * mixtures.dims + 1), np.float32)
        job = machine.kernels.Expectation(frames, mixtures, parts)
        machine.team.complete(job)
        return Moments.of_parts(parts)
