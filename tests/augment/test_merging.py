import pytest

from fastasc import InputError, open_dataset
from fastasc.augment.merging import merged, read_classes
from tests.sounds import touch

CLASSES = {"dog": "animal", "Café": "place", "rain": None}


@pytest.mark.parametrize(
    "text",
    [
        "label,class\ndog,animal\nCafé,place\nrain,\n",
        "dog\tanimal\nCafe\u0301 \tplace\nrain\n",
        "\ufeffMy classes\r\n\r\nTo;From;Notes\r\nanimal;dog;loud\r\nplace;Café\r\n-;rain\r\n",
        "dog,animal\nCafé,place\nrain,Exclude\ndog,animal\n",
        ",dog,,animal\n,Café,,place\n,rain,,\n",
    ],
)
def test_a_table_of_classes_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    assert read_classes(tmp_path / "classes.csv") == CLASSES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dog,animal\nDog,pet\n", "line 2: 'Dog' has another class in line 1"),
        (",pet", "missing"),
        ("label,class\n", "no rows"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, text, cause):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_classes(tmp_path / "classes.csv")


@pytest.fixture
def datasets(tmp_path):
    touch(tmp_path / "a", "dog/1.wav", "cat/1.wav", "rain/1.wav")
    touch(tmp_path / "b", "Dog/1.wav", "wind/1.wav")
    return [open_dataset(tmp_path / name) for name in "ab"]


@pytest.mark.parametrize(
    ("classes", "exclude", "labels"),
    [
        ({}, [], ["cat", "Dog", "rain", "Dog", "wind"]),
        ({"DOG": "pet", "cat": "Pet", "rain": None}, [], ["pet", "pet", "pet", "wind"]),
        ({"dog": "pet", "cat": "pet"}, ["pet"], ["rain", "wind"]),
        ({"dog": "pet", "cat": "pet"}, ["dog ", "WIND"], ["pet", "rain"]),
        ({"rain": "wind", "wind": "rain"}, ["dog", "cat"], ["wind", "rain"]),
    ],
)
def test_classes_merge_and_are_excluded_whatever_their_case(datasets, classes, exclude, labels):
    assert [clip.label for clip in merged(datasets, classes, exclude)] == labels


def test_a_misspelt_class_does_not_stay_in_unnoticed(datasets):
    with pytest.raises(InputError, match=r"no class 'rian' to exclude\. Did you mean 'rain'"):
        merged(datasets, {}, ["rian"])
    with pytest.warns(UserWarning, match=r"'rian', which the data lacks\. Did you mean 'rain'"):
        merged(datasets, {"rian": None}, [])
    with pytest.raises(InputError, match="Every class is excluded"):
        merged(datasets, {}, ["dog", "cat", "rain", "wind"])


def test_groups_of_two_data_sets_are_joined_only_by_a_copy(tmp_path):
    for name, contents in (("a", "pqr"), ("b", "stp")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "meta.csv").write_text(
            "path,label,group\n0.wav,x,g\n1.wav,y,g\n2.wav,y,h\n"
        )
        for number, content in enumerate(contents):
            (tmp_path / name / f"{number}.wav").write_text(content)
    clips = merged([open_dataset(tmp_path / name) for name in "ab"], {}, [])
    assert "".join(clip.group for clip in clips) == "112331"


def test_a_file_in_two_data_sets_counts_once_and_has_one_class(tmp_path, datasets):
    assert len(merged([datasets[0], datasets[0]], {}, [])) == 3
    (tmp_path / "more.csv").write_text("a/cat/1.wav,kitten\n")
    with pytest.raises(InputError, match="as 'cat' and as 'kitten'"):
        merged([datasets[0], open_dataset(tmp_path / "more.csv")], {}, [])


def test_rows_that_are_marked_for_testing_stay_out(tmp_path):
    touch(tmp_path, "a.wav", "b.wav")
    (tmp_path / "meta.csv").write_text("file,label,split\na.wav,dog,train\nb.wav,dog,test\n")
    assert [clip.path.name for clip in merged([open_dataset(tmp_path)], {}, ())] == ["a.wav"]
