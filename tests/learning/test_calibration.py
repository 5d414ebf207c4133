from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.data.dataset import Clip, labels_of
from fastasc.learning.head import fit_inverse_temperature, tempered
from fastasc.learning.splits import calibration_folds, validation_split


def clips_of(labels_and_groups):
    """An array of them, so that a split's positions can index it, and all their positions."""
    clips = [Clip(Path(str(index)), *each) for index, each in enumerate(labels_and_groups)]
    return np.array(clips), np.arange(len(clips))


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_the_power_that_distorted_true_probabilities_is_undone(power):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(4), 5000)
    truth = rng.multinomial(1, chances).argmax(axis=1)
    assert fit_inverse_temperature(tempered(chances, 1 / power), truth) == pytest.approx(
        power, rel=0.06
    )


def test_eight_right_answers_give_nine_chances_in_ten():
    probabilities = np.tile([0.6, 0.2, 0.2], (8, 1))
    power = fit_inverse_temperature(probabilities, np.zeros(8, int))
    assert tempered(probabilities, power)[0, 0] == pytest.approx(0.9, abs=0.005)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([None, *"pqrs"])), min_size=1))
def test_held_out_clips_share_no_group_with_training_and_take_no_class_from_it(clips):
    clips, everything = clips_of(clips)
    for fold in calibration_folds(clips, everything):
        train, test = clips[fold.train], clips[fold.test]
        assert not {c.group or c for c in train} & {c.group or c for c in test}
        assert labels_of(train) == labels_of(clips) and len(train) + len(test) == len(clips)


def test_a_class_of_one_clip_does_not_stop_the_others_being_held_out():
    folds = calibration_folds(*clips_of([("a", None), ("b", None), ("b", None)]))
    assert [fold.test.tolist() for fold in folds] == [[1], [2]]


def test_only_training_clips_are_held_out():
    clips, everything = clips_of([(label, None) for label in "ab" * 10])
    folds = calibration_folds(clips, everything[6:])
    assert [sorted([*fold.train, *fold.test]) for fold in folds] == [[*range(6, 20)]] * 3


def test_validation_takes_a_fifth_of_each_class_in_whole_groups():
    pairs = [(label, f"{label}{clip // 2}") for label in "ab" for clip in range(20)]
    clips, everything = clips_of([*pairs, ("c", None), ("c", None)])
    split = validation_split(clips, everything)
    train, test = clips[split.train], clips[split.test]
    assert sorted(clip.label for clip in test) == [*"aaaabbbb"] and len(train) == 34
    assert not {clip.group for clip in train} & {clip.group for clip in test}


def test_classes_that_are_mostly_too_small_are_not_validated():
    assert validation_split(*clips_of([(label, None) for label in "a" * 50 + "bbbbcc"])) is None
