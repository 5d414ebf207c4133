import csv
import errno
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import fastasc
from fastasc import InputError
from fastasc.augment.writing import Writer
from fastasc.cli.main import main
from tests.sounds import PITCHES, tone, touch, write, write_classes

STEP = 2**-15


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    return write_classes(Path("data"), clips=2)


def rows_of(folder="out"):
    with Path(folder, "meta.csv").open(encoding="utf-8", newline="") as file:
        rows = [*csv.DictReader(file)]
    return [row | {"samples": soundfile.read(Path(folder, row["path"]))[0]} for row in rows]


def contents_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def pitch_of(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples)


def test_a_short_class_is_filled_with_copies_that_share_their_originals_group(data):
    summary = fastasc.corpus(data, "out", seconds=2.25)
    assert [(c.label, c.files, c.groups, c.seconds, c.copied_seconds) for c in summary] == [
        (label, 5, 2, 2.25, 1.25) for label in sorted(PITCHES)
    ]
    rows = rows_of()
    assert len({(row["origin"], row["group"]) for row in rows}) == 8
    assert len({row["group"] for row in rows}) == 8
    assert len({row["samples"].tobytes() for row in rows}) == 20
    assert Counter(row["origin"] for row in rows if not row["room"]) == Counter(
        map(str, data.glob("*/*.wav"))
    )
    for row in rows:
        original = soundfile.read(row["origin"])[0]
        assert row["samples"].std() == pytest.approx(original.std(), rel=0.02)
        assert np.array_equal(row["samples"], original) == (not row["room"])


def test_a_long_class_is_cut_at_random_from_all_its_clips():
    for clip, seconds in enumerate((100, 40, 10)):
        write(Path(f"data/hum/{clip}.wav"), tone(200, seconds, 8000, seed=clip), 8000)
    starts = []
    for seed in range(2):
        fastasc.corpus("data", f"out{seed}", seconds=33, sample_rate=8000, seed=seed)
        rows = rows_of(f"out{seed}")
        assert [len(row["samples"]) / 8000 for row in rows] == [10, 10, 10, 3]
        assert len({row["origin"] for row in rows[:3]}) == 3
        for row in rows:
            near = round(float(row["start"]) * 8000) + np.arange(-4, 5)
            original, size = soundfile.read(row["origin"])[0], len(row["samples"])
            assert any(np.array_equal(row["samples"], original[at:][:size]) for at in near)
        starts.append(sorted(row["start"] for row in rows))
    assert starts[0] != starts[1]


def test_the_file_that_is_shortened_to_fit_is_not_a_pause():
    write(
        Path("data/tick/0.wav"), np.concatenate([tone(900, 0.02), np.zeros(80000), tone(900, 0.02)])
    )
    fastasc.corpus("data", "out", seconds=0.5)
    assert abs(rows_of()[0]["samples"]).max() > 0.3


def test_the_seed_alone_decides_the_files():
    for clip in range(40):
        write(Path(f"data/many/{clip}.wav"), tone(200, 0.05, seed=clip))
    write(Path("data/few/0.wav"), tone(900, 0.3))
    for name, seed, threads in (("a", 1, 1), ("b", 1, 5), ("c", 2, 5)):
        fastasc.corpus("data", name, seconds=1, seed=seed, threads=threads)
    assert contents_of("a") == contents_of("b") != contents_of("c")


def test_any_audio_becomes_16_khz_mono_and_its_padding_does_not_count():
    padded = np.pad(tone(440, 1, 44100), 44100)
    write(Path("data/a/0.flac"), np.stack([padded, padded], axis=1), 44100)
    write(Path("data/a/1.wav"), tone(440, 1, 8000), 8000)
    fastasc.corpus("data", "out", seconds=2)
    for row in rows_of():
        info = soundfile.info(Path("out", row["path"]))
        assert (info.samplerate, info.channels, info.frames) == (16000, 1, 16000)
        assert pitch_of(row["samples"]) == 440 and not row["room"]
        assert float(row["start"]) == row["origin"].endswith("flac")


def test_loud_sound_is_turned_down_and_not_clipped():
    write(Path("data/a/0.wav"), loud := 10 * tone(300), subtype="FLOAT")
    fastasc.corpus("data", "out", seconds=2)
    first, *copies = (row["samples"] for row in rows_of())
    np.testing.assert_allclose(first, loud / abs(loud).max(), atol=3 * STEP)
    assert [np.sum(abs(copy) > 1 - 3 * STEP) for copy in copies] == [1, 1, 1]


def test_each_speed_makes_a_class_and_slowing_brings_high_sounds_into_hearing():
    write(Path("data/hum/0.wav"), tone(400, 3))
    write(Path("data/bat/0.wav"), tone(10000, 3, 48000), 48000)
    fastasc.corpus("data", "out", seconds=2, speeds=[0.5, 1.25])
    rows = {row["label"]: row for row in rows_of()}
    assert [len(row["samples"]) for row in rows.values()] == [32000] * 6
    pitches = {"hum": 400, "hum x0.5": 200, "hum x1.25": 500, "bat x0.5": 5000}
    assert {label: pitch_of(rows[label]["samples"]) for label in pitches} == pitches
    assert len({row["group"] for row in rows.values()}) == 2


def test_the_users_rooms_are_used_and_running_out_of_them_is_reported(data):
    write(Path("rooms/hall.wav"), np.array([0.5, 0, 0.25]))
    with pytest.warns(UserWarning, match="The rooms ran out for 'beep'"):
        summary = fastasc.corpus(data, "out", seconds=3, rooms="rooms")
    assert {row["room"] for row in rows_of()} == {"", "rooms/hall.wav"}
    assert summary[0].repeats == 2


def test_labels_stay_text_and_never_become_paths(data):
    labels = ["../../up", "=1+1", "'@a", 'a,"b";\tc', "雨", "風", "x" * 300, "CON"]
    with (data / "meta.csv").open("w", encoding="utf-8", newline="") as file:
        files = sorted(path.relative_to(data) for path in data.glob("*/*.wav"))
        cells = [f"'{label}" if label == "'@a" else label for label in labels]
        csv.writer(file).writerows([("path", "label"), *zip(files, cells, strict=True)])
    fastasc.corpus(data / "meta.csv", "out", seconds=0.5)
    clips = fastasc.open_dataset("out").clips
    assert [clip.label for clip in clips] == sorted(labels)
    assert {clip.path.parent.parent for clip in clips} == {Path("out/audio")}
    assert not any(row["label"].startswith(("=", "@")) for row in rows_of())


def test_bad_files_are_all_listed_and_stop_it_unless_skipped(data):
    for clip in range(40):  # far more than are needed
        touch(data, f"hum/bad{clip}.wav")
    write(data / "beep/quiet.wav", np.zeros(800))
    np.save(data / "whistle/frames.npy", np.zeros((9, 4)))
    with pytest.raises(InputError, match=r"(?s)41 files of 50 .* needs the audio.*--skip-bad"):
        fastasc.corpus(data, "out", seconds=0.2)
    assert not Path("out").exists()
    with pytest.warns(UserWarning) as caught:
        assert len(fastasc.corpus(data, "out", seconds=0.2, skip_bad=True)) == 4
    assert "41 files" in str(caught[0].message) and "quiet.wav" in str(caught[1].message)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_class_is_not_lost_in_silence(data):
    write(data / "still/0.wav", np.full(800, 0.1))
    with pytest.raises(InputError, match="No clip of 'still' is left"):
        fastasc.corpus(data, "out", seconds=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "data"}, "data is in use"),
        ({"output": "data/taxonomy.csv"}, "is in use"),
        ({"output": "data/more"}, "would become a part of data"),
        ({"output": "killed"}, "If it was killed"),
        ({"data": "frames"}, "holds only .npy files"),
        ({"data": fastasc.Dataset.from_arrays([tone(200)], ["a"], sample_rate=16000)}, "Save the"),
        ({"data": []}, "at least one data set"),
        ({"seconds": float("nan")}, "seconds must be"),
        ({"speeds": [3]}, "A speed must be from 0.5 to 2"),
        ({"speeds": [2], "classes": {"beep": "Hum x2"}}, "a second class 'Hum x2'"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_changes(data, options, cause):
    touch(Path(), "frames/a/0.npy", "killed/.unfinished/0.wav")
    before = contents_of(".")
    with pytest.raises(InputError, match=cause):
        fastasc.corpus(**{"data": data, "output": "out"} | options)
    assert contents_of(".") == before and not Path("out").exists()


def test_a_full_disk_leaves_the_folder_as_it_was(data, monkeypatch):
    def fail(writer, cut, path):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Writer, "_write_wav", fail)
    Path("out").mkdir()
    with pytest.raises(OSError, match="No space"):
        fastasc.corpus(data, "out", seconds=1)
    assert not any(Path("out").iterdir())


def test_memory_does_not_grow_with_a_recordings_length():
    write(Path("data/a/0.wav"), np.tile(tone(200, 10, 8000), 120), 8000)
    tracemalloc.start()
    fastasc.corpus("data", "out", seconds=20, sample_rate=8000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1200 * 8000 * 4 / 8


def test_the_command_makes_a_data_set_that_trains(data):
    write(Path("more/Hum/0.wav"), tone(205))
    Path("classes.csv").write_text("label,class\nwhistle,beep\n")
    command = "corpus data more -o out --classes classes.csv --exclude drone --seconds 2.5"
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert [line.split() for line in result.stdout.splitlines()[1:3]] == [
        ["Hum", "5", "3", "2.5", "40.0", "%"],
        ["beep", "5", "4", "2.5", "20.0", "%"],
    ]
    assert "Wrote 10 files" in result.output
    model = fastasc.train("out", fold=1, settings={"hidden": (16,), "calibrate": False})
    assert fastasc.evaluate(model, "out", fold=1).accuracy == 1
