import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc import LEAF, LogMel, Recipe, Stage
from fastasc.cli.main import main
from tests.batches import rows_of
from tests.sounds import tone, touch, write, write_classes


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def info(*arguments):
    """The cells of each line of the result, and the lines of problems."""
    result = CliRunner().invoke(main, ["info", *arguments], catch_exceptions=False)
    assert result.exit_code == ("Problem: " in result.stderr), result.output
    return [re.split(r"  +", line) for line in result.stdout.splitlines()], result.stderr


def train(data, front_end, **options):
    recipe = Recipe(front_end, [Stage("only", {LEAF: 1}, hidden=(10,), epochs=1)])
    return fastasc.train(data, "m.npz", recipe=recipe, device="cpu", **options)


def test_a_data_set_shows_its_classes_rates_folds_and_columns(tmp_path):
    write(tmp_path / "a.wav", tone(200, 1.5, 8000), 8000)
    write(tmp_path / "b.flac", tone(200, 0.5))
    write(tmp_path / "c.wav", tone(900, 0.2))
    write(tmp_path / "d.wav", tone(900, 0.1))
    (tmp_path / "meta.csv").write_text(
        "file,kind,part,site\na.wav,hum,1,x\nb.flac,hum,2,y\nc.wav,beep,1,x\nd.wav,beep,2,z\n"
    )
    lines, problems = info(".", "--label-column=kind", "--fold-column=part", "--group-column=site")
    assert [line for line in lines if line != [""]] == [
        ["Class", "Clips", "Groups", "Seconds"],
        ["beep", "2", "2", "0.3"],
        ["hum", "2", "2", "2.0"],
        ["Format", "Files"],
        ["16000 Hz", "3"],
        ["8000 Hz", "1"],
        ["Given fold", "Train", "Test"],
        ["1", "2", "2"],
        ["2", "2", "2"],
        ["Columns: file, kind, part, site"],
        ["4 clips, no problems."],
    ]
    assert problems == (
        "Data: meta.csv: a manifest, with path in 'file', label in 'kind', fold in 'part', "
        "group in 'site'; 4 clips, 2 classes, 3 groups, 2 given folds.\n"
    )


def test_every_problem_is_listed_at_once(tmp_path):
    sound = tone(200)
    shutil.copy(write(tmp_path / "good.wav", sound), tmp_path / "copy.wav")
    write(tmp_path / "nan.wav", np.append(sound, np.nan), subtype="FLOAT")
    write(tmp_path / "inverted.wav", np.stack([sound, -sound], axis=1))
    write(tmp_path / "silent.wav", np.zeros(99))
    np.save("wide.npy", np.ones((2, 5)))
    np.save("narrow.npy", np.ones((2, 3)))
    touch(tmp_path, "empty.wav")
    (tmp_path / "meta.csv").write_text(
        "file,label,fold\ngood.wav,hum,1\ncopy.wav,bus,2\nnan.wav,Hum,2\ninverted.wav,hum,1\n"
        "silent.wav,hum,1\nempty.wav,hum,1\nlost.wav,hum,1\nx.wav,,1\n"
        "wide.npy,hum,1\nnarrow.npy,hum,1\n"
    )
    lines, problems = info(".")
    expected = [
        "line 9: the label is missing",
        "line 8: lost.wav does not exist",
        "'Hum' and 'hum' differ only in case",
        "nan.wav: The sample at 0.500 s",
        "inverted.wav: Its channels cancel",
        "silent.wav: It is silent",
        "empty.wav: The file is empty",
        "wide.npy has frames of 5 values, narrow.npy has frames of 3",
        "different labels: good.wav, copy.wav",
        "Fold 1 has a copy in training and test",
        "Fold 2 tests 'bus' but has no such clip",
        "Fold 2 has a copy in training and test",
    ]
    for problem, words in zip(problems.split("Problem: ")[1:], expected, strict=True):
        assert words in problem
    assert lines[-1] == ["8 clips, 12 problems."]
    assert "inverted.wav" not in info(".", "--channel=1")[1]


def test_a_file_that_is_cut_off_is_a_problem(tmp_path):
    clip = write_classes(tmp_path / "data") / "hum/0.wav"
    clip.write_bytes(clip.read_bytes()[:5000])
    with pytest.warns(UserWarning, match="cut off"):
        (problem,) = fastasc.info("data").problems
    assert problem.startswith("data/hum/0.wav: It is cut off")


def test_one_class_of_one_clip_is_two_problems(tmp_path):
    write(tmp_path / "hum/a.wav", tone(200))
    _, problems = info(".")
    assert "Training needs two classes" in problems and "only one clip" in problems


def test_a_model_shows_its_labels_and_cost(tmp_path):
    data = write_classes(tmp_path / "data", clips=2)
    train(data, LogMel(bands=20, context=3, hop_length=160), taxonomy=data / "taxonomy.csv")
    lines, _ = info("m.npz")
    # 60 × 10 + 10 × 4 weights and 14 biases, for each of 100 frames a second.
    assert ["Parameters", "654"] in lines
    assert ["Multiply-accumulates", "64,000 a second of audio, 640 a row"] in lines
    on_disk = len((tmp_path / "m.npz").read_bytes())
    assert ["Bytes", f"2,616 as float32, {on_disk:,} on disk"] in lines
    assert ["hop_length", "160"] in lines and ["whistle", "high"] in lines


@pytest.mark.parametrize("texture", [1, 9, 50])
def test_the_cost_of_a_texture_counts_the_rows_that_are_made(tmp_path, texture):
    front_end = LogMel(bands=8, context=1, texture=texture)
    train(write_classes(tmp_path / "data", clips=2), front_end)
    summary = fastasc.info("m.npz")
    frames = np.ones((50 * 200, 8), np.float32)  # 200 seconds
    rows = len(rows_of(front_end, frames))
    assert summary.macs_per_row == front_end.rows.width * 10 + 10 * 4
    assert summary.macs_per_second / summary.macs_per_row == pytest.approx(rows / 200, abs=0.01)


def test_a_model_of_frames_claims_no_cost_a_second(tmp_path):
    for index in range(4):
        (tmp_path / f"data/{index % 2}").mkdir(parents=True, exist_ok=True)
        np.save(f"data/{index % 2}/{index}.npy", np.random.default_rng(index).random((9, 6)))
    train("data", LogMel(bands=6, context=1))
    assert ["Multiply-accumulates", "80 a row"] in info("m.npz")[0]


def test_a_checkpoint_is_named_with_the_way_on(tmp_path):
    touch(tmp_path, "m.npz.checkpoint")
    with pytest.raises(fastasc.InputError, match=r"is the checkpoint.*--resume"):
        fastasc.info("m.npz.checkpoint")
