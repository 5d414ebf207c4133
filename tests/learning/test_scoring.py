import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.backend import select_backend
from fastasc.backend.values import Clips, Layer, Network
from fastasc.learning import scoring
from fastasc.learning.predictor import predictor_of
from tests.batches import in_blocks

CPU = select_backend("cpu", threads=1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    files=st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=5), min_size=1, max_size=4),
    context=st.sampled_from([1, 2, 5, 11]),
    batch=st.sampled_from([1, 7, 10**6]),
)
def test_blocks_score_as_the_whole_file(files, context, batch):
    def noise(*shape):
        return rng.standard_normal(shape, np.float32)

    rng = np.random.default_rng(0)
    network = Network(noise(3), noise(3), context, (Layer(noise(3 * context, 4), noise(4)),), (4,))
    blocks = [[noise(length, 3) for length in lengths] for lengths in files]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "MOST_VALUES", 4 * batch)
        scorer = scoring.Scorer(CPU, predictor_of(network))
        means = [scorer.add(block)[0] for file in blocks for block in in_blocks(file)]

    frames = Clips.packed(np.concatenate([*map(np.concatenate, blocks)]), [*map(sum, files)])
    whole = CPU.classifier(network).score(frames)
    np.testing.assert_allclose(np.concatenate(means, 1), [whole.confidence, whole.votes], atol=1e-6)
