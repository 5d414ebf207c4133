"""Arrays survive the way into a backend's memory and back."""

from numpy.testing import assert_array_equal

from tests.backend.cases import noise, random_clips


def test_held_clips_keep_their_frames(backend):
    frames = random_clips((4, 1, 6), 3).take([2, 0])
    held = backend.hold(frames)
    assert len(held) == 2
    for clip in range(2):
        assert_array_equal(backend.to_host(held[clip]), frames[clip])


def test_arrays_from_both_memories_join(backend):
    first, second = random_clips((4,), 3), noise(2, 3)
    joined = backend.to_host(backend.concatenate([backend.hold(first).values, second]))
    assert_array_equal(joined[:4], first.values)
    assert_array_equal(joined[4:], second)
