from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.data.dataset import Clip
from fastasc.learning.calibration import fit_sharpness, sharpened
from fastasc.learning.examples import example_writer
from fastasc.learning.splits import calibration_splits, validation_split


def examples_of(labels_and_groups):
    with example_writer(1) as writer:
        for index, (label, group) in enumerate(labels_and_groups):
            writer.add(Clip(Path(str(index)), label, group), [np.ones((1, 1), np.float32)])
        return writer.examples()


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_the_power_that_distorted_true_probabilities_is_undone(power):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(4), 5000)
    truth = rng.multinomial(1, chances).argmax(axis=1)
    assert fit_sharpness(sharpened(chances, 1 / power), truth) == pytest.approx(power, rel=0.06)


def test_eight_right_answers_give_nine_chances_in_ten():
    probabilities = np.tile([0.6, 0.2, 0.2], (8, 1))
    sharpness = fit_sharpness(probabilities, np.zeros(8, int))
    assert sharpened(probabilities, sharpness)[0, 0] == pytest.approx(0.9, abs=0.005)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([None, *"pqrs"])), min_size=1))
def test_held_out_clips_share_no_group_with_training_and_take_no_class_from_it(clips):
    examples = examples_of(clips)
    for train, held_out in calibration_splits(examples):
        assert not {c.group or c for c in train.clips} & {c.group or c for c in held_out.clips}
        assert {*train.labels} == {*examples.labels}


def test_a_class_of_one_clip_does_not_stop_the_others_being_held_out():
    splits = calibration_splits(examples_of([("a", None), ("b", None), ("b", None)]))
    assert [held_out.labels for _, held_out in splits] == [["b"], ["b"]]


def test_validation_takes_a_fifth_of_each_class_in_whole_groups():
    clips = [(label, f"{label}{clip // 2}") for label in "ab" for clip in range(20)]
    train, held_out = validation_split(examples_of([*clips, ("c", None), ("c", None)]))
    assert sorted(held_out.labels) == [*"aaaabbbb"] and len(train.clips) == 34
    assert not {clip.group for clip in train.clips} & {clip.group for clip in held_out.clips}


def test_classes_that_are_mostly_too_small_are_not_validated():
    assert validation_split(examples_of([(label, None) for label in "a" * 50 + "bbbbcc"])) is None
