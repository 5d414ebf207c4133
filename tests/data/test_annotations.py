"""Tables with times, and clips with several labels, are read as they are saved."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from fastasc import Dataset, Event, InputError, open_dataset
from fastasc.data.folds import folds_of

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\t"
MARKED = {"a.wav": [(0.5, 1.25, "owl"), (1.0, 2.0, "fox")], "b.wav": [(2.5, 3.0, "owl")]}


@pytest.fixture
def folder(tmp_path):
    """Three recordings of 3 s."""
    for seed, name in enumerate("abc"):
        sound = np.random.default_rng(seed).uniform(-0.1, 0.1, 24000)
        soundfile.write(tmp_path / f"{name}.wav", sound, 8000)
    return tmp_path


def written(folder, text, name="events.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def events_in(dataset):
    return {c.path.name: [(e.start, e.end, e.label) for e in c.events] for c in dataset.clips}


def tags_in(dataset):
    return {clip.path.name: clip.tags for clip in dataset.clips}


TABLES = {
    "DESED": "filename\tonset\toffset\tevent_label\n"
    "a.wav\t0.500\t1.250\towl\na.wav\t1.0\t2.0\tfox\nb.wav\t2.5\t3.0\towl\n",
    "TUT": "a.wav\tpark\t1\t2\tfox\tm\na.wav\tpark\t.5\t1.25\towl\tm\nb.wav\tbus\t2.5\t3\towl\tm\n",
    "no header": "a.wav,0.5,1.25,owl\na.wav,1.0,2.0,fox\nb.wav,2.5,3.0,owl\n",
    "a spreadsheet": "Night 1\n\nFile;Start;End;Animal\n"
    "a.wav;0,5;1,25;owl\na.wav;0:01;0:00:02;fox\nb.wav;2500 ms;3 s;owl\n",
    "NumPy's numbers, and an unused column": "file,start,end,annotation,species\n"
    "a.wav,5.0e-01,1.25e+00,,owl\na.wav,1E+00,2E+00,,fox\nb.wav,2.5,3,,owl\n",
    "lengths": "file,start_ms,duration_ms,label\n"
    "a.wav,500,750,owl\na.wav,1000,1000,fox\nb.wav,2500,500,owl\n",
    "Raven, combined": f"{RAVEN}Begin Path\tFile Offset (s)\tAnnotation\tNotes\n"
    "1\tWaveform 1\t1\t0.5\t1.25\t0\tC:\\owls\\a.wav\t0.5\n"
    "1\tSpectrogram 1\t1\t0.5\t1.25\t0\tC:\\owls\\a.wav\t0.5\towl\tfaint\n"
    "2\tWaveform 1\t1\t1\t2\t0\tC:\\owls\\a.wav\t1\tfox\n"
    "2\tSpectrogram 1\t1\t1\t2\t0\tC:\\owls\\a.wav\t1\tfox\n"
    "3\tSpectrogram 1\t1\t5.5\t6\t0\tC:\\owls\\b.wav\t2.5\towl\n",
}


@pytest.mark.parametrize("style", TABLES)
def test_a_list_of_events_is_read_and_other_recordings_are_not_used(folder, style):
    assert events_in(open_dataset(written(folder, TABLES[style]))) == MARKED
    assert events_in(open_dataset(folder)) == MARKED


def test_json_lines_are_read(folder):
    keys = ("path", "start", "end", "label")
    rows = [(name, *event) for name, events in MARKED.items() for event in events]
    text = "\n".join(json.dumps(dict(zip(keys, row, strict=True))) for row in rows)
    assert events_in(open_dataset(written(folder, text, "events.jsonl"))) == MARKED


@pytest.mark.parametrize(("style", "row"), [("DESED", "c.wav\t\t\t"), ("TUT", "c.wav\tbus")])
def test_a_row_with_no_event_is_all_background(folder, style, row):
    dataset = open_dataset(written(folder, TABLES[style] + row))
    assert events_in(dataset) == MARKED | {"c.wav": []}
    assert "3 events in 3 recordings, 2 classes" in dataset.description


def test_tables_beside_their_recordings_are_found_by_name(folder):
    written(folder, "0,5\t1,25\towl\n\\\t300.0\t900.0\n1,0\t2,0\tfox\n", "a_labels.txt")
    raven = f"{RAVEN}Bird\r\n1\tSpectrogram 1\t1\t2.5\t3\t0\towl\r\n"
    written(folder, raven, "b.Table.1.selections.txt")
    written(folder, "Recorded in May.", "README.txt")
    assert events_in(open_dataset(folder)) == MARKED
    assert events_in(open_dataset(folder / "a_labels.txt")) == {"a.wav": MARKED["a.wav"]}
    for empty in ("", f"{RAVEN}Bird\n"):
        written(folder, empty, "c.txt")
        assert events_in(open_dataset(folder)) == MARKED | {"c.wav": []}


def test_ravens_tables_of_several_files_are_not_of_the_one_that_names_them(folder):
    written(folder, TABLES["Raven, combined"], "a.Table.1.selections.txt")
    assert events_in(open_dataset(folder)) == MARKED
    header = TABLES["Raven, combined"].splitlines()[0]
    written(folder, f"{header}\n1\tS\t1\t1\t2\t0\tc.wav\t1\towl\n", "May.selections.txt")
    assert events_in(open_dataset(folder)) == MARKED | {"c.wav": [(1, 2, "owl")]}


def test_a_list_may_be_a_text_file_and_a_track_may_have_spaces(folder):
    table = written(folder, TABLES["DESED"], "list.txt")
    assert events_in(open_dataset(folder)) == MARKED
    table.unlink()
    written(folder, "0.5 1.25  barn owl\n", "a.txt")
    assert events_in(open_dataset(folder)) == {"a.wav": [(0.5, 1.25, "barn owl")]}


def test_annotated_test_recordings_do_not_join_the_training_ones(folder):
    for name, part in (("a", "train"), ("b", "test")):
        (folder / part).mkdir()
        shutil.move(folder / f"{name}.wav", folder / part)
        written(folder / part, "1\t2\towl\n", f"{name}.txt")
    with pytest.raises(InputError, match="parts of a split"):
        open_dataset(folder)


def test_points_and_nameless_events_are_kept(folder):
    track = written(folder, "1.5\t1.5\t\n2\t2.5\n", "a.txt")
    assert events_in(open_dataset(track)) == {"a.wav": [(1.5, 1.5, "event"), (2, 2.5, "event")]}


def test_a_damaged_table_among_others_is_reported(folder):
    written(folder, "0.5\t1.25\towl\n", "a.txt")
    written(folder, "owl at dusk\n", "b.txt")
    with pytest.raises(InputError, match=r"b\.txt has the name of .*b\.wav, but no events"):
        open_dataset(folder)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.wav,2.5,3.5,owl", r"the event ends at 3.5 s, but .*b\.wav lasts 3 s"),
        ("b.wav,2,1,owl", "the event ends at 1 s, before its start at 2 s"),
        ("b.wav,-1,1,owl", "the start '-1' is not a time"),
        ("b.wav,1,soon,owl", "the end 'soon' is not a time"),
        ("b.wav,1,2,", "the label is missing"),
        ("b.wav,,,owl", "'owl' has no times"),
    ],
)
def test_a_bad_event_is_named_by_its_line(folder, row, message):
    with pytest.raises(InputError, match=f"line 5: {message}"):
        open_dataset(written(folder, TABLES["no header"] + "\n" + row))


def test_a_bad_time_in_a_tracks_first_row_is_no_title(folder):
    with pytest.raises(InputError, match="line 1: the end 'n/a' is not a time"):
        open_dataset(written(folder, "0.5\tn/a\towl\n1\t2\tfox\n", "a.txt"))


def test_an_event_may_outlast_its_file_by_a_hair(folder):
    soundfile.write(folder / "d.wav", np.zeros(80000), 8000)
    assert events_in(open_dataset(written(folder, "d.wav,9.5,10.115,owl")))["d.wav"]
    with pytest.raises(InputError, match="lasts 10 s"):
        open_dataset(written(folder, "d.wav,10.1,10.115,owl"))


def test_a_table_without_its_recording_is_named(folder):
    written(folder, "0.5\t1.25\towl\n", "a.txt")
    written(folder, "0.5\t1.25\tfox\n", "d.txt")
    with pytest.warns(UserWarning, match=r"no recording has their name: .*d\.txt"):
        open_dataset(folder)


@pytest.mark.parametrize("row", ["{} {} {} {}", "{} park {} {} {}"])
def test_whole_seconds_without_a_header_are_times(folder, row):
    marked = {"a.wav": [(1, 2, "owl")], "b.wav": [(2, 3, "fox")], "c.wav": [(1, 3, "fox")]}
    text = "\n".join(row.format(name, *events[0]) for name, events in marked.items())
    assert events_in(open_dataset(written(folder, text.replace(" ", "\t")))) == marked


@pytest.mark.parametrize("onsets", ["123", "122", "012"])
def test_whole_onsets_without_ends_do_not_become_labels(folder, onsets):
    text = "a.wav,{},owl\nb.wav,{},fox\nc.wav,{},owl".format(*onsets)
    with pytest.raises(InputError, match=r"column 2 seems to hold times.*--task label"):
        open_dataset(written(folder, text))


@pytest.mark.parametrize("texts", [("owl", "fox", "owl"), ("train", "train", "test"), "xyz"])
def test_classes_may_be_numbered_without_a_header(folder, texts):
    dataset = open_dataset(written(folder, "a.wav,1,{}\nb.wav,2,{}\nc.wav,1,{}".format(*texts)))
    assert [clip.label for clip in dataset.clips] == ["1", "2", "1"]


def test_raven_times_that_run_through_files_need_their_offsets(folder):
    rows = "1\tS\t1\t1\t2\t0\ta.wav\towl\n2\tS\t1\t4\t5\t0\tb.wav\towl\n"
    with pytest.raises(InputError, match=r"add the measurement File Offset"):
        open_dataset(written(folder, f"{RAVEN}Begin File\tClass\n{rows}"))
    rows = (
        "1\tS\t1\t0\t1\t0\ta.wav\towl\n2\tS\t1\t2\t3\t0\ta.wav\towl\n3\tS\t1\t1\t2\t0\tb.wav\towl"
    )
    stacked = open_dataset(written(folder, f"{RAVEN}Begin File\tClass\n{rows}"))
    assert events_in(stacked)["b.wav"] == [(1, 2, "owl")]


@pytest.mark.parametrize("times", [("06:30:00", "07:00:00"), ("0", "0")])
def test_a_time_of_day_or_a_constant_marks_no_event(folder, times):
    text = "file,label,start_time\na.wav,owl,{}\nb.wav,fox,{}".format(*times)
    assert open_dataset(written(folder, text)).task == "label"


def test_a_task_overrules_the_times(folder):
    table = written(folder, "file,start,end,label\na.wav,30,40,owl\nb.wav,50,60,fox\n")
    assert [clip.label for clip in open_dataset(table, task="label").clips] == ["owl", "fox"]
    tagged = open_dataset(written(folder, TABLES["DESED"]), task="tags")
    assert tags_in(tagged) == {"a.wav": ("fox", "owl"), "b.wav": ("owl",)}


def test_folds_keep_a_recording_whole(folder):
    folds = folds_of(open_dataset(written(folder, TABLES["DESED"] + "c.wav")))
    tested = [clip.path.name for fold in folds for clip in fold.test]
    assert sorted(tested) == ["a.wav", "b.wav", "c.wav"]
    assert all(len({*fold.train, *fold.test}) == len(fold.train + fold.test) == 3 for fold in folds)


@pytest.mark.parametrize(
    "text",
    [
        'file,labels\na.wav,"owl,fox"\nb.wav,owl\nc.wav,',
        "file\tlabel\na.wav\tfox|owl\nb.wav\towl\nc.wav",
        "file\ttags\na.wav\t['fox', 'owl']\nb.wav\t['owl']\nc.wav\t[]",
        "file,label\na.wav,owl\nb.wav,owl\na.wav,fox\nc.wav,",
        "file,site,owl,fox\na.wav,x,1,1\nb.wav,y,1,0\nc.wav,z,0,0",
        "file,owl,fox,is_test\na.wav,1.0E+00,x,0\nb.wav,TRUE,,0\nc.wav,0.00,no,1",
    ],
)
def test_a_clip_may_have_several_labels_or_none(folder, text):
    expected = {"a.wav": ("fox", "owl"), "b.wav": ("owl",), "c.wav": ()}
    assert tags_in(open_dataset(written(folder, text))) == expected


def test_a_stray_word_among_0_and_1_drops_no_tag(folder):
    text = "file,owl,fox,jay\na.wav,1,1,0\nb.wav,maybe,0,1\nc.wav,0,0,1"
    with pytest.raises(InputError, match="line 3: 'owl' is 'maybe'"):
        open_dataset(written(folder, text))


def test_folders_may_join_labels_or_deny_one(folder):
    for name, labels in zip("abc", ("owl,fox", "owl", "-owl"), strict=True):
        (folder / labels).mkdir()
        shutil.move(folder / f"{name}.wav", folder / labels)
    assert tags_in(open_dataset(folder)) == {
        "a.wav": ("fox", "owl"),
        "b.wav": ("owl",),
        "c.wav": (),
    }
    assert {c.label for c in open_dataset(folder, task="label").clips} == {"owl,fox", "owl", "-owl"}


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("file\tlabel\na.wav\tBus, city\nb.wav\tBus\nc.wav\tC+", ["Bus, city", "Bus", "C+"]),
        ("file,owl,fox\na.wav,1,0\nb.wav,0,1", ["owl", "fox"]),
    ],
)
def test_a_name_with_a_comma_or_one_mark_a_row_is_one_label(folder, text, labels):
    dataset = open_dataset(written(folder, text))
    assert (dataset.task, [clip.label for clip in dataset.clips]) == ("label", labels)


def test_arrays_may_have_tags_or_events():
    sounds = np.zeros((2, 8000))
    assert Dataset.from_arrays(sounds, [["b", "a"], []], 8000).clips[0].tags == ("a", "b")
    assert Dataset.from_arrays(sounds, [[Event(0.1, 0.2, "a")], []], 8000).task == "events"
    with pytest.raises(InputError, match="within its 1 s"):
        Dataset.from_arrays(sounds, [[Event(0.1, 2, "a")], []], 8000)
