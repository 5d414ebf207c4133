"""Arrays survive the way into a backend's memory and back."""

import numpy as np
from numpy.testing import assert_array_equal

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.values import Clips
from tests.backend.cases import noise, random_clips


def test_held_clips_keep_their_frames_in_the_backends_memory(backend):
    values = np.arange(33, dtype=np.float32).reshape(11, 3)
    held = backend.hold(Clips.packed(values.copy(), (4, 1, 6)).take([2, 0]))
    assert_array_equal(backend.to_host(held[0]), values[5:])
    assert_array_equal(backend.to_host(held[1]), values[:4])
    assert isinstance(backend, CpuBackend) or backend.runtime.owns(held.values)


def test_arrays_from_both_memories_join(backend):
    first, second = random_clips((4,), 3), noise(2, 3)
    joined = backend.to_host(backend.concatenate([backend.hold(first).values, second]))
    assert_array_equal(joined[:4], first.values)
    assert_array_equal(joined[4:], second)
