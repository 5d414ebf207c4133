import csv
import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc import InputError, open_dataset
from fastasc.data.folds import clips_to_test, clips_to_train
from fastasc.data.manifest import listed_files, read_manifest
from tests.sounds import touch

CLEAN = "filename,label,fold,group\nx/a.wav,park,1,g1\nx/b.wav,bus,2,g2\nx/c.wav,bus,1,g3\n"
ROWS = CLEAN.split("\n", 1)[1]


@pytest.fixture
def opened(tmp_path):
    touch(tmp_path, "x/a.wav", "x/b.wav", "x/c.wav")

    def open_text(text, encoding="utf-8", **options):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return open_dataset(tmp_path, **options)

    return open_text


def names(clips):
    return [clip.path.name for clip in clips]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
        "File Name,LABEL,Fold,Group\n" + ROWS,
        ROWS,
        "My recordings\n" + ROWS,
        "Recordings, spring,,\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",1,", ",1.0,").replace(",2,", ",fold2,"),
        CLEAN.replace("\n", ",,\n") + "filename,label,fold,group\n",
        ",group,fold,label,path\n0,g1,1,park,x/a.wav\n1,g2,2,bus,x/b.wav\n2,g3,1,bus,x/c.wav",
    ],
)
def test_a_manifest_means_the_same_however_it_is_saved(opened, text):
    dataset = opened(text)
    assert [(clip.path.name, clip.label, clip.group) for clip in dataset.clips] == [
        ("a.wav", "park", "g1"),
        ("b.wav", "bus", "g2"),
        ("c.wav", "bus", "g3"),
    ]
    assert [(fold.number, names(fold.train), names(fold.test)) for fold in dataset.given_folds] == [
        (1, ["b.wav"], ["a.wav", "c.wav"]),
        (2, ["a.wav", "c.wav"], ["b.wav"]),
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    labels=st.lists(st.from_regex(r"[=+@$<0N-][a1 ,;/\"\t]{0,5}[A1é]", fullmatch=True), min_size=1),
    delimiter=st.sampled_from(",;\t"),
)
def test_labels_stay_the_text_that_was_written(tmp_path_factory, labels, delimiter):
    text = io.StringIO()
    rows = [(f"{index}.wav", label) for index, label in enumerate(labels)]
    csv.writer(text, delimiter=delimiter).writerows([("file", "label"), *rows])
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    path.write_bytes(text.getvalue().encode())
    manifest = read_manifest(path, {}, [])
    assert [*map(manifest.label, manifest.rows)] == labels


def test_both_unicode_forms_are_one_label_and_one_file(tmp_path, opened):
    composed, decomposed = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))
    touch(tmp_path, f"{decomposed}.wav")
    dataset = opened(f"x/a.wav,{decomposed}\n{composed}.wav,{composed} \n")
    assert [clip.label for clip in dataset.clips] == [composed, composed]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("bus,2", "Park,2"), "'Park' and 'park'"),
        (CLEAN.replace("x/", "y/"), r"line 2: y/a.wav does not .*2 more: lines 3, 4\).\n.*--root"),
        (CLEAN.replace("park", ""), "line 2: the label is missing"),
        (CLEAN.replace("park", "park, big"), "line 2: there are 5 cells, not 4"),
        (CLEAN.replace("g1", '"g1'), "line 2: a quote is not closed"),
        (CLEAN.replace(",2,", ",2.5,"), "line 3: the fold '2.5'"),
        (CLEAN.replace("label", "kind"), "--label-column .* 'kind'"),
        (CLEAN.replace("group", "label"), "two columns"),
        (CLEAN + "x/../x/a.wav,park,2,g1\n", "in folds 1 and 2"),
        ("x/a.wav\nx/b.wav\n", "no labels"),
        ("filename\tonset\tevent_label\nx/a.wav\t1.5\tbus\nx/b.wav\t2\tcar\n", "times"),
        ("x/a.wav,1.0,bus\nx/b.wav,2.0,car\n", "times"),
        ("x/a.wav,3,bus\nx/b.wav,17,car\n", "times"),
        ("file,label,split\nx/a.wav,bus,train\nx/b.wav,bus,tset\n", "line 3: the split 'tset'"),
        ("file,label,is_test\nx/a.wav,bus,1\nx/b.wav,bus,n/a\n", "line 3: the split 'n/a'"),
        (
            "file,label,set\n" + "x/a.wav,bus,train\nx/b.wav,bus,test\n" * 3 + "x/c.wav,bus,tset",
            "line 8: the split 'tset'",
        ),
        ("file,label,split\nx/a.wav,bus,train\nx/a.wav,bus,test\n", "splits train and test"),
        ("dry,wet,label\nx/a.wav,x/b.wav,bus\n", "several columns name clips.*--path-column"),
    ],
)
@pytest.mark.filterwarnings("ignore:Listed more than once")
def test_a_faulty_manifest_is_refused_with_its_cause(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_told_how_to_save(opened, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        opened(CLEAN.replace("park", "café"), encoding)


def test_options_name_the_root_and_the_label_column(tmp_path, opened):
    dataset = opened(
        "file,label,Room type\na.wav,1,hall\n", root=tmp_path / "x", label_column="room type"
    )
    assert [(clip.path, clip.label) for clip in dataset.clips] == [(tmp_path / "x/a.wav", "hall")]


def test_options_name_every_column(opened):
    dataset = opened(
        "file,wet,kind,fold,Part,group,site\nx/a.wav,x/b.wav,bus,1,7,g1,Oslo\n",
        path_column="wet",
        label_column="kind",
        fold_column="part",
        group_column="site",
    )
    (clip,), (fold,) = dataset.clips, dataset.given_folds
    assert (clip.path.name, clip.label, fold.number, clip.group) == ("b.wav", "bus", 7, "oslo")


@pytest.mark.parametrize("role", ["path", "label", "fold", "group"])
def test_a_column_that_is_named_must_exist(opened, role):
    with pytest.raises(InputError, match=f"headed 'site'. Use --{role}-column .* 'group'"):
        opened(CLEAN, **{f"{role}_column": "site"})
    with pytest.raises(InputError, match="no header"):
        opened(ROWS, **{f"{role}_column": "site"})


def test_a_clip_keeps_its_row(opened):
    first, second = opened("File,Label,,Mic \nx/a.wav,bus,?, 01\nx/b.wav,bus\n").clips
    assert first.columns == {"File": "x/a.wav", "Label": "bus", "Mic": "01"}
    assert second.columns["Mic"] == ""
    assert opened(ROWS).clips[0].columns == opened(CLEAN).clips[0].columns


def test_the_faults_of_a_manifest_are_reported_together(opened):
    with pytest.raises(InputError, match=r"(?s)line 5: the fold.*lost.wav.*'Bus' and 'bus'"):
        opened(CLEAN.replace("park", "Bus") + "x/d.wav,bus,?,g4\nlost.wav,bus,1,g5\n")
    with pytest.raises(InputError, match=r"line 14: .*\nThat leaves 20 more problems\.$"):
        opened(CLEAN + "x/d.wav,bus,?,g4\n" * 30)


def test_a_repeated_row_counts_once(opened):
    with pytest.warns(UserWarning, match="more than once"):
        assert len(opened(CLEAN + "./x/a.wav,park,1,g1\n").clips) == 3


def test_only_visible_folders_with_audio_are_classes(tmp_path):
    touch(
        tmp_path, "park/B.WAV", "park/._B.WAV", "park/.DS_Store", "park/day 2/ä.flac", "README.md"
    )
    touch(tmp_path, "bus/a.ogg", "__MACOSX/park/B.WAV", ".cache/a.wav", "docs/notes.txt")
    (tmp_path / "park/loop").symlink_to(tmp_path / "park")
    assert [(clip.label, clip.path.name) for clip in open_dataset(tmp_path).clips] == [
        ("bus", "a.ogg"),
        ("park", "B.WAV"),
        ("park", "ä.flac"),
    ]


def test_audio_outside_the_class_folders_is_pointed_out(tmp_path):
    touch(tmp_path, "park/a.wav", "stray.wav")
    with pytest.warns(UserWarning, match="stray.wav"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "folders",
    [
        "train test",
        "fold1 fold2",
        "Fold_02 Fold_10 noise",
        "train_set Eval noise",
        "split-1 split-2",
        "fold_one fold_two",
        "fold01_audio fold02_audio",
        "train_wavs test_wavs",
        "FSD50K.dev_audio FSD50K.eval_audio",
        "dog cat test",
    ],
)
def test_parts_of_a_split_are_not_classes(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/a.wav" for folder in folders.split()))
    with pytest.raises(InputError, match="parts of a split"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "folders",
    ["bus train tram", "test_tone train_horn", "invalid valid", "control test", "folder1 folder2"],
)
def test_classes_may_be_named_much_like_parts_of_a_split(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/a.wav" for folder in folders.split()))
    assert [clip.label for clip in open_dataset(tmp_path).clips] == folders.split()


@pytest.mark.parametrize("folders", ["wav mp3", "original 16kHz", "audio audio_16k"])
def test_versions_of_the_data_are_not_classes(tmp_path, folders):
    touch(tmp_path, *(f"{name}/{c}/a.wav" for name in folders.split() for c in ("bus", "car")))
    with pytest.raises(InputError, match="versions of the data"):
        open_dataset(tmp_path)


@pytest.fixture
def classes(tmp_path):
    touch(tmp_path, "bus/a.wav", "bus/b.wav", "car/c.wav")
    return tmp_path


@pytest.mark.parametrize("name", ["to_check.csv", "meta.csv"])
@pytest.mark.parametrize(
    "rows",
    [
        "bus/a.wav,bus\ncar/c.wav,car\n",
        "bus/a.wav,bus\nbus/b.wav,car\ncar/c.wav,car\n",
        "file,species\nbus/a.wav,wren\n",
        "file,split\nbus/a.wav,test\n",
        "file,label,truth\nbus/a.wav,bus,bus\nbus/b.wav,car,bus\ncar/c.wav,car,car\n",
    ],
)
def test_a_table_that_disagrees_with_the_folders_is_refused(classes, name, rows):
    (classes / name).write_text(rows)
    with pytest.raises(InputError, match=rf"(?s)folders: 3 clips.*{name}.*--label-column folders"):
        open_dataset(classes)
    clips = open_dataset(classes, label_column="folders").clips
    assert [clip.label for clip in clips] == ["bus", "bus", "car"]


@pytest.mark.parametrize("other", ["sounds/z.wav", "old/bus/z.wav", "test/z.wav"])
def test_a_further_folder_does_not_let_a_stray_table_through(classes, other):
    touch(classes, other)
    (classes / "to_check.csv").write_text("bus/a.wav,ok\ncar/c.wav,unsure\n")
    with pytest.raises(InputError, match=r"To use (a|the) table"):
        open_dataset(classes)


def test_a_manifest_of_the_audio_folder_passes_over_other_folders(classes):
    touch(classes, "audio/y.wav", "audio/z.wav")
    (classes / "meta.csv").write_text("audio/y.wav,wren\naudio/z.wav,owl\n")
    assert names(open_dataset(classes).clips) == ["y.wav", "z.wav"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CREDITS.csv", "bus/a.wav,CC0\n"),
        ("sources.csv", "file,License,author,url\nbus/a.wav,CC0,x,y\n"),
        ("meta.csv", "filename,duration (s)\nbus/a.wav,2.5\n"),
        ("files.csv", "bus/a.wav\n"),
        ("meta.txt", "Recorded in spring.\n"),
    ],
)
def test_a_table_that_gives_no_labels_leaves_the_folders(classes, name, text):
    (classes / name).write_text(text)
    assert [clip.label for clip in open_dataset(classes).clips] == ["bus", "bus", "car"]


@pytest.mark.parametrize(
    "tables",
    [
        {"out.csv": "path,start,end,label\nbus/a.wav,0,1,bus\nbus/b.wav,0,1,x\ncar/c.wav,0,1,car"},
        dict.fromkeys(("bus/a.txt", "bus/b.txt", "car/c.txt"), "0.0\t1.0\tbus\n"),
        dict.fromkeys(("bus/a.txt", "bus/b.txt", "car/c.txt"), "0.0\t1.0\n"),
    ],
)
def test_times_beside_class_folders_are_events_only_if_that_is_asked_for(classes, tables):
    for name, text in tables.items():
        (classes / name).write_text(text)
    with pytest.raises(InputError, match=r"(?s)more than one way.*events.*--label-column folders"):
        open_dataset(classes)
    assert open_dataset(classes, task="events").task == "events"
    assert open_dataset(classes, label_column="folders").task == "label"


def test_a_table_whose_other_column_names_the_folders_gives_the_labels(classes):
    rows = "file,label,site\nbus/a.wav,talk,bus\nbus/b.wav,music,bus\ncar/c.wav,talk,car\n"
    (classes / "meta.csv").write_text(rows)
    assert [clip.label for clip in open_dataset(classes).clips] == ["talk", "music", "talk"]


def test_a_table_that_agrees_with_the_folders_adds_its_columns(classes):
    (classes / "list.csv").write_text("bus/a.wav,bus,x\nbus/b.wav,bus,x\ncar/c.wav,car,y\n")
    assert [clip.group for clip in open_dataset(classes).clips] == ["x", "x", "y"]


def test_a_table_of_other_files_leaves_the_folders(classes):
    (classes / "answers.csv").write_text("path,label\nelsewhere/z.wav,bus\n")
    with pytest.warns(UserWarning, match="answers.csv is ignored"):
        assert len(open_dataset(classes).clips) == 3


def test_features_beside_their_audio_are_no_class(classes):
    touch(classes, "out/bus/a.npy", "out/car/c.npy")
    with pytest.warns(UserWarning, match="as features of the other folders: out"):
        assert names(open_dataset(classes).clips) == ["a.wav", "b.wav", "c.wav"]


@pytest.mark.parametrize("file", ["out/a.npy", "out/z.npy", "out/bus/a.mp3", "out/car/new.wav"])
def test_a_folder_that_may_be_made_of_the_others_is_refused(classes, file):
    touch(classes, file)
    with pytest.raises(InputError, match=r"out (is no class|seems to hold features)"):
        open_dataset(classes)


@pytest.mark.parametrize("link", ["tram", "St.Paul", "bus/day 2"])
def test_a_broken_link_to_a_folder_is_refused(classes, link):
    (classes / "README.md").symlink_to("nowhere.md")
    (classes / link).symlink_to("unplugged")
    with pytest.raises(InputError, match=rf"^\S*{link} is a link to unplugged[^\n]*$"):
        open_dataset(classes)


def test_a_name_in_both_unicode_forms_is_one_file_if_the_bytes_are_equal(tmp_path):
    touch(tmp_path, "bus/a.wav")
    first, second = (tmp_path / "bus" / unicodedata.normalize(f, "é.wav") for f in ("NFC", "NFD"))
    first.write_bytes(b"one")
    if second.exists():
        pytest.skip("this file system has one form")
    second.write_bytes(b"one")
    with pytest.warns(UserWarning, match="used once"):
        assert len(open_dataset(tmp_path).clips) == 2
    second.write_bytes(b"two")
    assert len(open_dataset(tmp_path).clips) == 3


def test_each_part_of_a_path_may_have_its_own_unicode_form(tmp_path, opened):
    touch(tmp_path, path := "x/caf\u00e9/the\u0301.wav")
    assert opened("x/cafe\u0301/th\u00e9.wav,bus\n").clips[0].path == tmp_path / path


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x/a.wav,0\nx/b.wav,7\n", ["0", "7"]),
        ("x/a.wav,0,1,g\nx/b.wav,1,1,h\nx/c.wav,0,2,i\n", ["0", "1", "0"]),
        ("x/a.wav,bus,1,4711\nx/b.wav,car,2,4712\n", ["bus", "car"]),
        ("file,label,duration,source_start\nx/a.wav,bus,2.5,7\n", ["bus"]),
        (
            'x/a.wav,"Chirp, tweet"\nx/b.wav,bus/tram\nx/c.wav,bus\n',
            ["Chirp, tweet", "bus/tram", "bus"],
        ),
    ],
)
def test_numbers_and_commas_alone_are_no_times_and_no_lists(opened, text, labels):
    assert [clip.label for clip in opened(text).clips] == labels


@pytest.mark.parametrize(
    ("stem", "group"),
    [
        ("a001_30_60", "a001"),
        ("street_pedestrian-lyon-1162-44093-a", "lyon-1162"),
        ("1-19898-B", "19898"),
        ("100263-2-0-117", "100263"),
        ("dog_01", None),
    ],
)
def test_public_corpora_are_grouped_by_the_recording_in_the_name(tmp_path, stem, group):
    touch(tmp_path, f"park/{stem}.wav")
    assert open_dataset(tmp_path).clips[0].group == group


@pytest.fixture
def dcase(tmp_path):
    touch(tmp_path, "audio/a.wav", "audio/b.wav", "audio/c.wav", "evaluation_setup/fold1_test.txt")
    (tmp_path / "meta.txt").write_text("audio/a.wav\tbus\naudio/b.wav\tbus\naudio/c.wav\tcar\n")
    (tmp_path / "evaluation_setup/fold1_train.txt").write_text("audio/b.wav\tbus\n")
    return tmp_path


def test_a_dcase_folder_brings_its_official_lists(dcase):
    (dcase / "evaluation_setup/fold1_test.txt").write_text("audio/a.wav\n")
    (fold,) = open_dataset(dcase).given_folds
    assert (names(fold.train), names(fold.test)) == (["b.wav"], ["a.wav"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("audio/a.wav\tbus\naudio/b.wav\tbus\n", r"share 1 file.*b\.wav"),
        ("audio/a.wav\tcar\n", "'car' here but 'bus'"),
        ("audio/d.wav\tbus\n", "not in the data set's manifest"),
    ],
)
def test_lists_that_leak_or_disagree_are_refused(dcase, rows, message):
    (dcase / "evaluation_setup/fold1_evaluate.txt").write_text(rows)
    with pytest.raises(InputError, match=message):
        open_dataset(dcase)


@pytest.mark.parametrize(
    ("header", "parts", "train", "test"),
    [
        ("file,label,Split", "train Test train", "ac", "b"),
        ("file,label,split", "training val testing", "a", "c"),
        ("file,label,subset", "train val train", "ac", "b"),
        ("file,label,set", "dev eval dev", "ac", "b"),
        ("file,label,fold", "train test train", "ac", "b"),
        ("file,label,mode", "train test train", "ac", "b"),
        ("file,label,is_test", "0.0 1 0", "ac", "b"),
        ("file,label,is_train", "True False True", "ac", "b"),
        ("", "train test train", "ac", "b"),
    ],
)
def test_a_split_column_says_what_trains_and_what_is_tested(opened, header, parts, train, test):
    dataset = opened("\n".join([header, *map("x/{}.wav,bus,{}".format, "abc", parts.split())]))
    for fold in (None, 1):
        assert "".join(clip.path.stem for clip in clips_to_train(dataset, fold)) == train
        assert "".join(clip.path.stem for clip in clips_to_test(dataset, fold)) == test
    assert [file.stem for file in listed_files(dataset.source)[0]] == [*test]


def test_test_rows_are_in_none_of_the_numbered_folds(opened):
    text = "file,label,fold,split\nx/a.wav,bus,1,train\nx/b.wav,bus,2,train\nx/c.wav,bus,,test\n"
    dataset = opened(text)
    assert [names(fold.train) for fold in dataset.given_folds] == [["b.wav"], ["a.wav"]]
    assert dataset.description.endswith("2 given folds, split into 2 to train and 1 to test.")


def test_a_list_of_test_rows_alone_is_not_trained_on(opened):
    with pytest.raises(InputError, match="marks no labelled row as train"):
        clips_to_train(opened("file,label,split\nx/a.wav,bus,test\n"), None)


def test_test_rows_without_labels_are_for_predict_alone(opened):
    with pytest.warns(UserWarning, match="1 test row with no label"):
        dataset = opened("file,label,split\nx/a.wav,bus,train\nx/b.wav,,test\n")
    assert names(clips_to_train(dataset, None)) == ["a.wav"]
    assert [file.name for file in listed_files(dataset.source)[0]] == ["b.wav"]


def test_a_list_to_predict_needs_no_labels_and_keeps_its_lost_files(tmp_path):
    touch(tmp_path, "a.wav")
    (tmp_path / "list.csv").write_text("file,label,site\na.wav,,x\nlost.wav\na.wav\n")
    files, line = listed_files(tmp_path / "list.csv")
    assert files == [tmp_path / "a.wav", tmp_path / "lost.wav"] and line.endswith("2 files.")
