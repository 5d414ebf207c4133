import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import LogMel
from fastasc.frontend.blocks import Batch, Halo
from tests.batches import CPU, rows_of
from tests.sounds import tone


def textures(blocks, window):
    return rows_of(LogMel(bands=2, texture=window), *blocks)


@pytest.mark.parametrize(
    ("frames", "middles"),
    [
        (1, [0]),
        (3, [1]),
        (4, [1.5]),
        (5, [1.5, 2.5]),
        (8, [1.5, 3.5, 5.5]),
        (9, [1.5, 3.5, 5.5, 6.5]),
    ],
)
def test_windows_cover_every_frame_and_none_repeats(frames, middles):
    ramp = np.repeat(np.arange(frames, dtype=np.float32)[:, None], 2, axis=1)
    assert textures([ramp], window=4)[:, 0].tolist() == middles


@pytest.mark.parametrize(("frames", "peaks"), [(9, [4, 2]), (26, [9.5, 9.5, 7.5]), (31, [9.5] * 3)])
def test_a_short_clip_is_also_read_without_its_edges(frames, peaks):
    ramp = np.repeat(np.arange(frames, dtype=np.float32)[:, None], 2, axis=1)
    assert textures([ramp], window=20)[:, 5].tolist() == peaks


@settings(max_examples=80, derandomize=True, deadline=None)
@given(lengths=st.lists(st.integers(1, 25), min_size=1, max_size=6), window=st.integers(1, 12))
def test_blocks_give_the_rows_of_the_whole(lengths, window):
    frames = np.random.default_rng(0).standard_normal((sum(lengths), 2), np.float32)
    blocks = np.split(frames, np.cumsum(lengths)[:-1])
    np.testing.assert_array_equal(textures(blocks, window), textures([frames], window))


@pytest.mark.parametrize("texture", [0, 10])
def test_a_louder_sound_moves_each_row_by_so_many_decibels(texture):
    front_end = LogMel(texture=texture)
    quiet, loud = (rows_of(front_end, fastasc.logmel(gain * tone(450), 16000)) for gain in (1, 10))
    np.testing.assert_allclose(loud, quiet + 20 * front_end.rows.decibel, atol=2e-3)


@pytest.mark.parametrize("kind", [{}, {"cepstra": 2}, {"texture": 10}])
@settings(max_examples=30, derandomize=True, deadline=None)
@given(lengths=st.lists(st.integers(0, 40), min_size=1, max_size=6))
def test_clips_in_a_batch_have_the_rows_that_they_have_alone(kind, lengths):
    rng, front_end = np.random.default_rng(sum(lengths)), LogMel(bands=3, **kind)
    frames = rng.standard_normal((sum(lengths), 3), np.float32)
    frames[rng.random(len(frames)) < 0.3] = -20  # silence
    rows = front_end.rows_of(CPU, Batch(frames, np.array(lengths)), Halo()).on_host(CPU)
    for own, clip in zip(rows, np.split(frames, np.cumsum(lengths)[:-1]), strict=True):
        sound = clip[clip[:, 0] > -20]
        assert own.tolist() == (rows_of(front_end, sound).tolist() if len(sound) else [])
