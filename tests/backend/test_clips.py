"""What a backend does to a batch of clips besides transforming it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastasc.backend.filters import Gate
from tests.backend.cases import noise, random_clips


@pytest.mark.parametrize("held", [False, True])
def test_packing_lays_the_chosen_clips_end_to_end(backend, held):
    clips = random_clips((4, 1, 90), 7).take([2, 0, 2])
    packed = backend.pack(backend.hold(clips) if held else clips)
    assert_array_equal(backend.to_host(packed), np.concatenate([clips[0], clips[1], clips[2]]))


def test_small_and_large_arrays_join_in_order(backend):
    arrays = [noise(rows, 4) for rows in (3, 1, 2**16, 2, 5)]
    assert_array_equal(backend.to_host(backend.concatenate(arrays)), np.concatenate(arrays))


def test_moments_are_each_clips_sums_in_float64(backend):
    clips = random_clips((1, 37, 8), 45).take([2, 1, 0])
    rows = [clips[clip].astype(np.float64) for clip in range(3)]
    expected = [(each.sum(axis=0), (each**2).sum(axis=0)) for each in rows]
    assert_allclose(backend.moments(clips), expected, rtol=1e-13, atol=1e-13)


def test_a_frame_is_silent_only_if_all_its_gated_bands_are_in_range(backend):
    frames = np.full((300, 5), -20, np.float32)
    frames[::2, 1], frames[3, 4], frames[5, 2], frames[7, 0] = 0, -16, -31, 0
    silent = backend.silent_frames(frames, Gate(1, -30, -17))
    assert silent.tolist() == [1, *range(7, 300, 2)]
    assert not len(backend.silent_frames(frames, Gate()))
