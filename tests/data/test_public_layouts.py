"""Made-up rows, laid out as the public data sets are when they have been unpacked."""

import pytest

from fastasc import InputError, open_dataset
from tests.sounds import touch


def put(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows))


def labels_and_groups(dataset):
    return [(clip.label, clip.group) for clip in dataset.clips]


def held_out(dataset):
    return {fold.number: [clip.path.stem for clip in fold.test] for fold in dataset.given_folds}


@pytest.mark.parametrize("recordings", [("", ""), ("\tx001", "\ty002")], ids=["2016", "2017"])
def test_tut(tmp_path, recordings):
    rows = "audio/x001_0_30.wav\tcafe/restaurant", "audio/y002_30_60.wav\ttram"
    touch(tmp_path, "audio/x001_0_30.wav", "audio/y002_30_60.wav", "README.md")
    put(tmp_path / "error.txt", "audio/x001_0_30.wav\t1.5\t2.5\tinterference")
    put(tmp_path / "meta.txt", *map(str.__add__, rows, recordings))
    for number, (train, test) in enumerate([rows, rows[::-1]], start=1):
        put(tmp_path / f"evaluation_setup/fold{number}_train.txt", train)
        put(tmp_path / f"evaluation_setup/fold{number}_evaluate.txt", test)
        put(tmp_path / f"evaluation_setup/fold{number}_test.txt", test.split()[0])
    dataset = open_dataset(tmp_path)
    assert labels_and_groups(dataset) == [("cafe/restaurant", "x001"), ("tram", "y002")]
    assert held_out(dataset) == {1: ["y002_30_60"], 2: ["x001_0_30"]}


def test_tau(tmp_path):
    files = [f"audio/bus-{name}.wav" for name in ("oslo-7-70-a", "oslo-7-71-0-s1", "rome-8-80-b")]
    touch(tmp_path, *files)
    put(
        tmp_path / "meta.csv",
        "filename\tscene_label\tidentifier\tsource_label",
        *map("{}\tbus\t{}".format, files, ("oslo-7\ta", "oslo-7\ts1", "rome-8\tb")),
    )
    put(tmp_path / "evaluation_setup/fold1_train.csv", "filename\tscene_label", f"{files[0]}\tbus")
    put(tmp_path / "evaluation_setup/fold1_test.csv", "filename", files[2])
    dataset = open_dataset(tmp_path)
    assert [clip.group for clip in dataset.clips] == ["oslo-7", "oslo-7", "rome-8"]
    assert [(fold.train, fold.test) for fold in dataset.given_folds] == [
        (dataset.clips[:1], dataset.clips[2:])
    ]
    assert dataset.clips[1].columns == {
        "filename": files[1],
        "scene_label": "bus",
        "identifier": "oslo-7",
        "source_label": "s1",
        "city": "oslo",
        "device": "s1",
    }


def test_a_manifests_column_outranks_the_files_name(tmp_path):
    touch(tmp_path, "bus-oslo-7-70-a.wav")
    put(tmp_path / "meta.csv", "file,label,City", "bus-oslo-7-70-a.wav,bus,Bergen")
    (clip,) = open_dataset(tmp_path).clips
    assert clip.columns["City"] == "Bergen" and "city" not in clip.columns


@pytest.mark.parametrize(
    ("folder", "given"), [(".", "."), (".", "meta/esc50.csv"), (".", "meta"), ("meta", "esc50.csv")]
)
def test_esc_50(tmp_path, monkeypatch, folder, given):
    touch(tmp_path, "audio/1-11-A-0.wav", "audio/2-22-B-9.wav", "meta/esc50-human.xlsx")
    put(
        tmp_path / "meta/esc50.csv",
        "filename,fold,target,category,esc10,src_file,take",
        "1-11-A-0.wav,1,0,dog,True,11,A",
        "2-22-B-9.wav,2,9,crow,False,22,B",
    )
    monkeypatch.chdir(tmp_path / folder)
    dataset = open_dataset(given)
    assert labels_and_groups(dataset) == [("dog", "11"), ("crow", "22")]
    assert held_out(dataset) == {1: ["1-11-A-0"], 2: ["2-22-B-9"]}


@pytest.fixture
def urbansound(tmp_path):
    touch(tmp_path, "audio/fold1/11-3-0-0.wav", "audio/fold10/22-8-0-4.wav", "audio/.DS_Store")
    put(
        tmp_path / "metadata/UrbanSound8K.csv",
        "slice_file_name,fsID,start,end,salience,fold,classID,class",
        "11-3-0-0.wav,11,0.0,0.5,1,1,3,dog_bark",
        "22-8-0-4.wav,22,2.0,6.0,2,10,8,siren",
    )
    return tmp_path


def test_urbansound8k(urbansound):
    dataset = open_dataset(urbansound)
    assert labels_and_groups(dataset) == [("dog_bark", "11"), ("siren", "22")]
    assert held_out(dataset) == {1: ["11-3-0-0"], 10: ["22-8-0-4"]}


def test_a_name_that_fits_two_files_is_not_guessed(urbansound):
    touch(urbansound, "denoised/11-3-0-0.wav")
    with pytest.raises(InputError, match=r"any of .*fold1/11.*denoised/11.*--root"):
        open_dataset(urbansound)
    assert len(open_dataset(urbansound, root=urbansound / "audio").clips) == 2


def test_a_lost_file_is_not_replaced_by_a_namesake(tmp_path):
    touch(tmp_path, "a.wav", "old/b.wav")
    put(tmp_path / "meta.csv", "a.wav,bus", "b.wav,car")
    with pytest.raises(InputError, match=r"line 2: b\.wav does not exist"):
        open_dataset(tmp_path)
