import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.backend.values import Clips
from fastasc.learning import parts


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=5),
    context=st.sampled_from([1, 2, 5]),
    most=st.integers(1, 25),
)
def test_pieces_give_each_row_once_with_its_context(lengths, context, most):
    def windows(row):
        padded = np.pad(row, (context // 2, (context - 1) // 2), "edge")
        return np.lib.stride_tricks.sliding_window_view(padded, context)

    def change(clips):
        assert clips.total < 2 * most + context
        return np.concatenate([windows(clips[index]) for index in range(len(clips))])

    clips = Clips.packed(np.arange(sum(lengths), dtype=np.float32), lengths[::-1])
    clips, found = clips.take(range(len(lengths))[::-1]), [[] for _ in lengths]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "_MOST_ROWS", most)
        for numbers, pieces in parts.in_pieces(clips, 1, change, context):
            assert len({*numbers}) == len(numbers)
            for index, number in enumerate(numbers):
                found[number] += pieces[index].tolist()
    assert found == [windows(clips[index]).tolist() for index in range(len(clips))]
