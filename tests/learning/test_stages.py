from pathlib import Path

import numpy as np
import pytest

from fastasc import LEAF, PARENT, InputError, LogMel, Recipe, Stage, Taxonomy
from fastasc.backend import select_backend
from fastasc.data.dataset import Clip
from fastasc.learning.examples import example_writer
from fastasc.learning.stages import Course
from fastasc.learning.weights import Weights

TAXONOMY = Taxonomy((("a", "x"), ("b", "x"), ("c", "y")))
RNG = np.random.default_rng(0)
FRAMES = [RNG.normal(clip % 3, 1, (20 + clip, 4)).astype(np.float32) for clip in range(6)]


def examples_of(frames):
    with example_writer(4) as writer:
        for index, clip in enumerate(frames):
            writer.add(Clip(Path(str(index)), "abc"[index % 3]), np.split(clip, [7]))
        return writer.examples()


def networks(*stages):
    recipe, cpu = Recipe(LogMel(bands=4, context=3), stages), select_backend("cpu", threads=1)
    results = Course.of(recipe, TAXONOMY, examples_of(FRAMES), 0).run(cpu, lambda steps: None)
    return [judge.network for _, judge in results]


def test_the_normaliser_sees_only_the_chosen_clips():
    examples = examples_of(FRAMES)
    mean, scale = examples.take(examples.clips[1:3]).normaliser()
    np.testing.assert_allclose(mean, np.concatenate(FRAMES[1:3]).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(1 / scale, np.concatenate(FRAMES[1:3]).std(axis=0), rtol=1e-5)


def test_a_band_that_never_changes_is_not_blown_up():
    _, scale = examples_of([clip * np.float32([1, 1, 1, 0]) - 23 for clip in FRAMES]).normaliser()
    assert scale.max() < 200 * scale.min()


def test_dnn2_gets_a_new_head_and_dnn3_keeps_it():
    empty = Weights(np.zeros(4, np.float32), np.ones(4, np.float32), 3, (), {})
    dnn1 = empty.for_stage(Stage("dnn1", {PARENT: 1}, hidden=(8,)), TAXONOMY, RNG)
    dnn2 = dnn1.for_stage(Stage("dnn2", {LEAF: 1}, hidden=(8,)), TAXONOMY, RNG)
    dnn3 = dnn2.for_stage(Stage("dnn3", {LEAF: 0.6, PARENT: 0.4}, hidden=(8,)), TAXONOMY, RNG)
    assert dnn1.hidden == dnn2.hidden == dnn3.hidden
    assert dnn3.heads[LEAF] is dnn2.heads[LEAF]
    assert not np.array_equal(dnn3.heads[PARENT].weights, dnn1.heads[PARENT].weights)

    again = Weights.of(dnn3.network([LEAF, PARENT]), [LEAF, PARENT])
    for level, head in dnn3.heads.items():
        np.testing.assert_array_equal(again.heads[level].weights, head.weights)


def test_a_stage_can_freeze_layers_and_add_others():
    first, second = networks(
        Stage("source", {PARENT: 1}, hidden=(8, 6)),
        Stage("target", {LEAF: 1}, hidden=(8, 6, 5), frozen=1),
    )
    assert [layer.outputs for layer in second.layers] == [8, 6, 5, 3]
    np.testing.assert_array_equal(second.layers[0].weights, first.layers[0].weights)
    assert not np.array_equal(second.layers[1].weights, first.layers[1].weights)


@pytest.mark.parametrize("rate", [30, 1e9])
def test_divergence_is_an_error(rate):
    with pytest.raises(InputError, match=r"diverged in stage wild.*learning_rate="):
        networks(Stage("wild", {LEAF: 1}, hidden=(8, 8), learning_rate=rate))
