from pathlib import Path

import numpy as np
import pytest

from fastasc import LEAF, PARENT, Gmm, InputError, LogMel, Recipe, Stage, Taxonomy
from fastasc.backend import select_backend
from fastasc.data.dataset import Clip
from fastasc.learning.callbacks import Callback, LearningCurves
from fastasc.learning.fit import fit_recipe, total_steps
from fastasc.learning.head import Softmax
from fastasc.learning.splits import Split
from fastasc.learning.weights import Weights
from tests import batches

TAXONOMY = Taxonomy((("a", "x"), ("b", "x"), ("c", "y")))
RNG = np.random.default_rng(0)
FRAMES = [RNG.normal(clip % 3, 1, (20 + clip, 4)).astype(np.float32) for clip in range(6)]


def examples_of(frames):
    clips = [Clip(Path(str(index)), "abc"[index % 3]) for index in range(len(frames))]
    return batches.examples_of(clips, frames)


def fitted(stages, *callbacks):
    recipe, cpu = Recipe(LogMel(bands=4, context=3), stages), select_backend("cpu", threads=1)
    head, examples, split = Softmax(TAXONOMY), examples_of(FRAMES), Split(np.arange(6))
    stages, _ = fit_recipe(cpu, recipe, head, examples, split, seed=0, callbacks=callbacks)
    return stages, total_steps(recipe, head, examples, split)


def networks(*stages):
    return [stage.predictor.network for stage in fitted(stages)[0]]


def test_the_normaliser_sees_only_the_chosen_clips():
    examples = examples_of(FRAMES)
    mean, scale = examples.at(np.arange(1, 3)).normaliser()
    np.testing.assert_allclose(mean, np.concatenate(FRAMES[1:3]).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(1 / scale, np.concatenate(FRAMES[1:3]).std(axis=0), rtol=1e-5)


def test_a_band_that_never_changes_is_not_blown_up():
    _, scale = examples_of([clip * np.float32([1, 1, 1, 0]) - 23 for clip in FRAMES]).normaliser()
    assert scale.max() < 200 * scale.min()


def test_dnn2_gets_a_new_head_and_dnn3_keeps_it():
    empty = Weights(np.zeros(4, np.float32), np.ones(4, np.float32), 3)
    dnn1 = empty.for_stage(Stage("dnn1", {PARENT: 1}, hidden=(8,)), Softmax(TAXONOMY), RNG)
    dnn2 = dnn1.for_stage(Stage("dnn2", {LEAF: 1}, hidden=(8,)), Softmax(TAXONOMY), RNG)
    dnn3 = dnn2.for_stage(
        Stage("dnn3", {LEAF: 0.6, PARENT: 0.4}, hidden=(8,)), Softmax(TAXONOMY), RNG
    )
    assert dnn1.hidden == dnn2.hidden == dnn3.hidden
    assert dnn3.outputs[LEAF] is dnn2.outputs[LEAF]
    assert not np.array_equal(dnn3.outputs[PARENT].weights, dnn1.outputs[PARENT].weights)

    again = dnn3.with_layers(dnn3.network([LEAF, PARENT]).layers, [LEAF, PARENT])
    for level, head in dnn3.outputs.items():
        np.testing.assert_array_equal(again.outputs[level].weights, head.weights)


def test_a_stage_can_freeze_layers_and_add_others():
    first, second = networks(
        Stage("source", {PARENT: 1}, hidden=(8, 6)),
        Stage("target", {LEAF: 1}, hidden=(8, 6, 5), frozen=1),
    )
    assert [layer.outputs for layer in second.layers] == [8, 6, 5, 3]
    np.testing.assert_array_equal(second.layers[0].weights, first.layers[0].weights)
    assert not np.array_equal(second.layers[1].weights, first.layers[1].weights)


def test_a_callback_can_stop_a_stage_and_progress_still_adds_up():
    class StopAfterAnEpoch(Callback):
        done = 0

        def on_epoch_end(self, state):
            state.rate_share = 0

        def on_progress(self, steps):
            self.done += steps

    stage, callback = (
        Stage("a", {LEAF: 1}, hidden=(8,), epochs=50, batch_size=2),
        StopAfterAnEpoch(),
    )
    (network, _), total = fitted([stage, Gmm("g", components=1, epochs=2)], callback)
    assert 68 <= network.record.steps < 1000  # 135 rows are 68 steps, and a slice may be longer
    assert callback.done == total == 50 * 68 + 2 * 3


def test_a_learning_curve_has_fifty_points_and_falls():
    curves = LearningCurves(stages=1)
    fitted([Stage(name, {LEAF: 1}, hidden=(8,), epochs=200) for name in "ab"], curves)
    ((stage, steps, middles, losses),) = curves.curves
    assert (stage.name, steps, middles) == ("a", 200, [*range(2, 200, 4)])
    assert losses[0] == pytest.approx(np.log(3), abs=0.05) and losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("rate", [30, 1e9])
def test_divergence_is_an_error(rate):
    with pytest.raises(InputError, match=r"diverged in stage wild.*learning_rate="):
        networks(Stage("wild", {LEAF: 1}, hidden=(8, 8), learning_rate=rate))
