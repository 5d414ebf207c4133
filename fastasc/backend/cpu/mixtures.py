"""Gaussian mixtures on the CPU."""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import to_panels
from fastasc.backend.mixture import Mixtures, Moments
from fastasc.backend.values import Clips, Floats, Scores

_FRAMES_PER_PART = 1024
_MOST_PARTS = 256


class CpuMixtures:
    def __init__(self, machine: Machine, mixtures: Mixtures) -> None:
        self._machine, self._mixtures = machine, mixtures
        width = machine.kernels.PANEL_WIDTH
        lanes, padding = width // 2, (0, -mixtures.components % (width // 2))

        def by_lane(values: Floats) -> Floats:
            return np.pad(values, ((0, 0), padding, (0, 0))).reshape(-1, lanes, mixtures.dims)

        terms = np.hstack([by_lane(mixtures.scales), by_lane(mixtures.means * mixtures.scales)])
        self._terms = to_panels(terms.reshape(-1, mixtures.dims).T, mixtures.dims, width)
        self._peaks = np.pad(mixtures.peaks, ((0, 0), padding), constant_values=-np.inf)

    def score(self, frames: Clips) -> Scores:
        self._mixtures.check_frames(frames)
        machine, classes = self._machine, self._mixtures.classes
        by_frame = np.empty((frames.total, classes), np.float32)
        job = machine.kernels.Likelihoods(frames, self._terms, self._peaks, by_frame)
        machine.team.complete(job)
        wins = by_frame.argmax(axis=1)[:, None] == np.arange(classes)
        sums = [np.add.reduceat(v, frames.offsets[:-1], dtype=float) for v in (by_frame, wins)]
        return Scores(*(sums / frames.lengths[:, None]).astype(np.float32))

    def moments(self, frames: Clips) -> Moments:
        machine, mixtures = self._machine, self._mixtures
        mixtures.check_frames(frames)
        (means,) = np.ascontiguousarray(mixtures.means)
        count = min(-(-frames.total // _FRAMES_PER_PART), _MOST_PARTS)
        parts = np.zeros((count, mixtures.components, 2 * mixtures.dims + 1), np.float32)
        job = machine.kernels.Expectation(frames, self._terms, self._peaks, means, parts)
        machine.team.complete(job)
        return Moments.of_parts(parts)
