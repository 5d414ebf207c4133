from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.data.dataset import Clip, Dataset, Fold
from fastasc.data.folds import check_fold, fold_of, folds_of
from fastasc.errors import InputError


def dataset_of(*pairs):
    clips = (Clip(Path(f"{i}.wav"), label, group) for i, (label, group) in enumerate(pairs))
    return Dataset(Path("data"), tuple(clips))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=8), min_size=2, max_size=4))
def test_made_folds_test_each_clip_once_and_keep_groups_whole(sizes):
    dataset = dataset_of(
        *(
            (f"class{label}", f"{label}/{group}")
            for label, groups in enumerate(sizes)
            for group, size in enumerate(groups)
            for _ in range(size)
        )
    )
    folds = folds_of(dataset)
    assert Counter(clip for fold in folds for clip in fold.test) == Counter(dataset.clips)
    for fold in folds:
        assert fold.test and {*fold.train} == {*dataset.clips} - {*fold.test}
        assert not {clip.group for clip in fold.train} & {clip.group for clip in fold.test}
        assert len({clip.label for clip in fold.train}) == len(sizes)


def test_made_folds_are_stratified():
    folds = folds_of(dataset_of(*[("a", None)] * 20, *[("b", None)] * 5))
    assert [Counter(clip.label for clip in fold.test) for fold in folds] == [{"a": 4, "b": 1}] * 5


def test_a_group_that_holds_several_classes_stays_whole():
    folds = folds_of(dataset_of(*((label, room) for room in "xyz" for label in "ab")))
    assert [{clip.group for clip in fold.test} for fold in folds] == [{"x"}, {"y"}, {"z"}]


def test_copies_of_a_file_share_a_fold_and_bring_their_groups(tmp_path):
    # Alike in size and in the middle, so that only their whole content tells them apart.
    contents = [bytes([start]) + bytes(999) for start in (0, 1, 2, 0, 3, 4, 3, 5)]
    groups = [None, None, "x", "x", None, None, None, None]
    clips = [Clip(tmp_path / f"{i}.wav", "a", group) for i, group in enumerate(groups)]
    for clip, content in zip(clips, contents, strict=True):
        clip.path.write_bytes(content)
    with pytest.warns(UserWarning, match="share a fold"):
        folds = folds_of(Dataset(tmp_path, tuple(clips)))
    parts = sorted([clips.index(clip) for clip in fold.test] for fold in folds)
    assert parts == [[0, 2, 3], [1], [4, 6], [5], [7]]


def test_a_class_of_one_recording_cannot_be_split():
    with pytest.raises(InputError, match="only one clip or group of 'b'"):
        folds_of(dataset_of(("a", None), ("a", None), ("b", "r"), ("b", "r")))


def test_a_missing_fold_lists_those_there_are():
    with pytest.raises(InputError, match="no fold 3, only 1, 2"):
        fold_of(dataset_of(*[("a", None), ("b", None)] * 2), 3)


def test_given_folds_are_checked():
    a, b, c = dataset_of(("a", "r"), ("a", "r"), ("b", None)).clips
    with pytest.warns(UserWarning, match="1 group in both"):
        check_fold(Fold(1, (a, c), (b,)))
    with pytest.raises(InputError, match="tests 'b' but has no such clip"):
        check_fold(Fold(1, (a, b), (c,)))
