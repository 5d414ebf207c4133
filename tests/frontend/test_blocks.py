import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.backend.values import Clips
from fastasc.frontend.blocks import Batch, Halo, batches_of, by_clip
from tests.batches import CPU, in_blocks

QUICK = settings(max_examples=100, derandomize=True, deadline=None)
LENGTHS = st.lists(st.integers(0, 20), min_size=1, max_size=6)


@QUICK
@given(LENGTHS, st.integers(0, 9), st.integers(0, 9), st.integers(1, 5), st.integers(0, 12))
def test_each_value_is_owned_once_and_has_its_halo(lengths, before, after, stride, least):
    halo, total = Halo(before, after, stride, least), sum(lengths)
    blocks = in_blocks(np.split(np.arange(total), np.cumsum(lengths)[:-1]))
    for _ in range(2):  # the second clip finds no trace of the first
        owned = []
        for block in (halo.around(batch, np.concatenate) for batch in blocks):
            if len(values := block.values):
                own = block.with_values(values).values
                assert values[0] == block.position and own[0] % stride == 0
                assert values[0] == max(own[0] - before, 0)
                assert block.last or (values[-1] >= max(own[-1] + after, least - 1))
                owned += own.tolist()
        assert owned == [*range(total)]


@QUICK
@given(LENGTHS, st.integers(1, 25))
def test_a_split_batch_keeps_its_clips_and_their_problems(lengths, most):
    values = np.arange(sum(lengths), dtype=np.float32)
    problems = {index: f"bad {index}" for index, length in enumerate(lengths) if not length}
    parts = [*Batch(values, np.array(lengths), problems=problems).split(most)]
    assert all(len(part.values) < 2 * most for part in parts)
    assert [why for part in parts for why in part.problems.values()] == [*problems.values()]
    found = by_clip(CPU, (Batch(part.values, part.lengths, part.last) for part in parts))
    expected = np.split(values, np.cumsum(lengths)[:-1])
    assert [[v for block in clip for v in block] for clip in found] == [[*e] for e in expected]


def test_scattered_clips_come_in_their_own_order():
    clips = Clips.packed(np.arange(12, dtype=np.float32), [2, 7, 1, 2]).take([3, 0, 1, 2])
    found = [np.concatenate([*clip]).tolist() for clip in by_clip(CPU, batches_of(CPU, clips, 4))]
    assert found == [[10, 11], [0, 1], [2, 3, 4, 5, 6, 7, 8], [9]]
