import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from fastasc import LEAF, LogMel, Model, Recipe, Stage, Taxonomy
from fastasc.backend.values import Clips, Layer, Network
from fastasc.learning.head import Softmax
from fastasc.learning.predictor import predictor_of
from fastasc.learning.timeline import Steps, step_scores
from tests.batches import CPU, rows_of


def row_at(front_end, frames, centre):
    if not front_end.texture:
        return rows_of(front_end, frames)[np.clip(centre, 0, len(frames) - 1)]
    window = min(front_end.texture, len(frames))
    first = np.clip(centre - window // 2, 0, len(frames) - window)
    return CPU.texture(Clips.single(frames[first:][:window]), front_end.rows.layout)[0]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    length=st.integers(1, 130),
    block=st.integers(1, 60),
    rows=st.sampled_from([{}, {"cepstra": 4}, {"texture": 7}, {"texture": 60}]),
    context=st.sampled_from([1, 2, 3]),
    step=st.sampled_from([None, None, 1, 4]),
)
def test_each_step_scores_what_is_around_it_in_the_whole(length, block, rows, context, step):
    def noise(*shape):
        return rng.standard_normal(shape, np.float32)

    def probabilities(centre):
        offsets = (np.arange(context) - context // 2) * front_end.rows.stride
        around = np.concatenate([row_at(front_end, frames, centre + each) for each in offsets])
        return softmax(around @ layer.weights + layer.bias)

    rng, front_end = np.random.default_rng(length), LogMel(bands=6, context=context, **rows)
    frames, width = noise(length, 6), front_end.rows.width
    layer = Layer(noise(width * context, 3) / width, noise(3))
    network = Network(np.zeros(width, "f4"), np.ones(width, "f4"), context, (layer,), (3,))
    recipe, head = Recipe(front_end, [Stage("only", {LEAF: 1})]), Softmax(Taxonomy.flat("abc"))
    model = Model(recipe, head, predictor_of(network), 0, (), True, frozenset())
    parts = step_scores(model, CPU, np.split(frames, range(block, length, block)), step)
    steps = [part for part in parts if isinstance(part, Steps)]

    spans = [range(length)[at : at + (step or 25)] for at in range(0, length, step or 25)]
    assert np.concatenate([each.positions for each in steps]).tolist() == [s[0] for s in spans]
    if front_end.texture:
        spans = [[span[len(span) // 2]] for span in spans]
    expected = [np.mean([*map(probabilities, span)], axis=0) for span in spans]
    found = np.concatenate([each.scores.confidence for each in steps])
    np.testing.assert_allclose(found, expected, atol=1e-5)
