import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.backend import select_backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Clips
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.steps import Stepper, Steps

CPU = select_backend("cpu", threads=1)


def row_at(frames, centre, texture):
    if not texture:
        return frames[np.clip(centre, 0, len(frames) - 1)]
    window = min(texture, len(frames))
    first = np.clip(centre - window // 2, 0, len(frames) - window)
    return CPU.texture(Clips.packed(frames[first:][:window], [window]), TextureLayout(6))[0]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    length=st.integers(1, 400),
    block=st.integers(1, 120),
    texture=st.sampled_from([0, 0, 7, 60, 200]),
    context=st.sampled_from([1, 2, 3, 11]),
)
def test_each_step_reads_what_is_around_it_in_the_whole(length, block, texture, context):
    frames = np.random.default_rng(length).normal(size=(length, 6)).astype(np.float32)
    stepper = Stepper(CPU, LogMel(bands=6, texture=texture, context=context))
    heard = stepper.walk(np.split(frames, range(block, length, block)))
    rows = np.concatenate([each.rows.values for each in heard if isinstance(each, Steps)])

    middles = [(start + min(start + 25, length)) // 2 for start in range(0, length, 25)]
    offsets = (np.arange(context) - context // 2) * max((texture + 1) // 2, 1)
    expected = [
        np.concatenate([row_at(frames, centre + offset, texture) for offset in offsets])
        for centre in (middles if texture else range(length))
    ]
    np.testing.assert_array_equal(rows, expected)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(length=st.integers(1, 100), block=st.integers(1, 30))
def test_steps_read_the_cepstra_of_the_whole(length, block):
    frames = np.random.default_rng(length).normal(size=(length, 6)).astype(np.float32)
    front_end = LogMel(bands=6, cepstra=4, context=1)
    walk = Stepper(CPU, front_end).walk(np.split(frames, range(block, length, block)))
    heard = [each for each in walk if isinstance(each, Steps)]
    whole = CPU.cepstra(Clips.packed(frames, [length]), front_end.layout)
    np.testing.assert_array_equal(np.concatenate([each.rows.values for each in heard]), whole)
    assert np.concatenate([each.positions for each in heard]).tolist() == [*range(0, length, 25)]
