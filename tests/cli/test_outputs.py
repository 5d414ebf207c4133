"""No command loses a file of the user's, and an interrupted run goes on where it stopped."""

import os
import shutil
import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import fastasc
from fastasc.data.resume_log import ResumeLog
from tests.cli.test_commands import run
from tests.sounds import SMALL, tone, touch, write, write_classes

QUICK = "--recipe dnn --epochs 1 --set hidden=8 --set context=1"
WRITERS = {
    f"train data -o out.npz {QUICK}": "out.npz",
    f"train data -o out.npz --plot out.svg {QUICK}": "out.svg",
    f"crossval data --plot out.svg {QUICK}": "out.svg",
    "eval m.npz data --plot out.svg": "out.svg",
    "predict m.npz data/hum -o out.csv": "out.csv",
    "predict m.npz data/hum/0.wav --timeline --plot out.svg": "out.svg",
    "features data/hum -o out": "out/2.npy",
    "features data/hum -o out --model m.npz": "out/2.npy",
    "export m.npz -o out.onnx": "out.onnx",
}
PREDICT, FEATURES = "predict m.npz data/hum -o out.csv", "features data/hum -o out"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    data = write_classes(folder / "data")
    for seed, name in enumerate(("m.npz", "other.npz")):
        fastasc.train(data, folder / name, recipe="dnn", settings=SMALL, seed=seed)
    return folder


@pytest.fixture(autouse=True)
def files(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize(("command", "output"), WRITERS.items())
def test_an_output_is_replaced_only_by_force_and_keeps_its_permissions(command, output):
    if "onnx" in command:
        pytest.importorskip("onnx")
    output = Path(output)
    output.parent.mkdir(exist_ok=True)
    output.write_text("corrected")
    output.chmod(0o640)
    before, refusal = contents(), run(command, status=1)
    assert f"{output} exists" in refusal.stderr and "--force" in refusal.stderr
    assert contents() == before and not refusal.stdout
    run(f"{command} --force")
    assert output.read_bytes() != b"corrected" and output.stat().st_mode & 0o777 == 0o640
    assert not [*Path().rglob(".fastasc*")]


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(("command", "output"), WRITERS.items())
def test_not_even_force_replaces_an_input_under_another_name(command, output, link):
    Path(output).parent.mkdir(exist_ok=True)
    link(Path(output), Path("m.npz" if "m.npz" in command else "data/hum/0.wav").absolute())
    before = contents()
    assert "one of the inputs" in run(f"{command} --force", status=1).stderr
    assert contents() == before


def interrupt(command, number=signal.SIGTERM):
    """Send the signal once two files are finished."""

    appending, calls = ResumeLog.appending, count(1)

    @contextmanager
    def signalling(log):
        with appending(log) as append:
            yield lambda *entry: signal.raise_signal(number) if next(calls) == 3 else append(*entry)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ResumeLog, "appending", signalling)
        assert "same command again" in run(command, status=128 + number).stderr
    assert not [*Path().rglob("*.part")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("options", ["", "--timeline", "--format table"])
def test_predict_goes_on_where_it_stopped(options, number):
    before = contents()
    interrupt(f"{PREDICT} {options}", number)
    assert not Path("out.csv").exists()
    assert "Resuming: 2 of 4 files" in run(f"{PREDICT} {options} --threads 1").stderr
    resumed = contents()
    assert {*resumed} == {*before, Path("out.csv")}
    run(f"{PREDICT} {options} --force")
    assert contents() == resumed


def change_a_clip_but_not_its_size_or_date():
    clip = Path("data/hum/0.wav")
    status = clip.stat()
    clip.write_bytes(Path("data/beep/0.wav").read_bytes())
    os.utime(clip, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert clip.stat().st_size == status.st_size


CHANGES = {
    "clip": change_a_clip_but_not_its_size_or_date,
    "model": lambda: shutil.copy("other.npz", "m.npz"),
    "fewer files": lambda: Path("data/hum/0.wav").unlink(),
    "more files": lambda: write(Path("data/hum/0a.wav"), tone(3000)),
    "torn log": lambda: [os.truncate(p, p.stat().st_size - 5) for p in Path().glob(".fastasc*")],
}


@pytest.mark.parametrize("change", [*CHANGES, "--decision votes", "--top 1", "--json"])
def test_predict_keeps_no_stale_row(change):
    interrupt(PREDICT)
    command = PREDICT if change in CHANGES else f"{PREDICT} {change}"
    CHANGES.get(change, list)()
    run(command)
    resumed = Path("out.csv").read_text()
    run(f"{command} --force")
    assert Path("out.csv").read_text() == resumed


def test_predict_keeps_a_file_that_was_made_since_it_stopped():
    interrupt(PREDICT)
    Path("out.csv").write_text("corrected")
    run(PREDICT, status=1)
    assert Path("out.csv").read_text() == "corrected"


@pytest.mark.parametrize("options", ["", "--model m.npz"])
def test_features_go_on_and_write_again_only_what_has_changed(options):
    interrupt(f"{FEATURES} {options}")
    finished = Path("out/1.npy").stat()
    change_a_clip_but_not_its_size_or_date()
    run(f"{FEATURES} {options}")
    assert Path("out/1.npy").stat().st_ino == finished.st_ino
    run(f"features data/hum -o fresh {options}")
    assert contents("out") == contents("fresh")


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("--model m.npz", lambda: np.save("out/0.npy", np.ones((2, 3)))),
        ("--model m.npz", CHANGES["model"]),
        ("--model m.npz --by-clip", list),
        ("", list),
    ],
)
def test_features_mix_in_no_other_run_and_keep_a_corrected_file(options, change):
    interrupt(f"{FEATURES} --model m.npz")
    change()
    before = contents()
    assert "out/0.npy" in run(f"{FEATURES} {options}", status=1).stderr
    assert contents() == before


def test_features_go_on_once_a_bad_file_is_mended_and_do_not_read_their_own_output():
    touch(Path(), "data/hum/bad.wav")
    command = "features data/hum -o data/hum/out --model m.npz"
    run(command, status=1)
    write(Path("data/hum/bad.wav"), tone(200))
    run(command)
    assert {*contents("data/hum/out")} == {Path(f"{name}.npy") for name in (*"0123", "bad")}


def test_force_replaces_a_corpus_and_nothing_else():
    run("corpus data -o out --seconds 1")
    Path("out/notes.txt").write_text("mine")
    before, again = contents(), "corpus data -o out --seconds 0.5 --exclude beep"
    assert "--force" in run(again, status=1).stderr
    assert "one of the inputs" in run(f"{again} --force --rooms out/audio", status=1).stderr
    assert "one of the inputs" in run("corpus out/meta.csv -o out --force", status=1).stderr
    assert "is in use" in run("corpus out -o data --force", status=1).stderr
    added = write(Path("out/audio/mine.wav"), tone(200))
    assert "mine.wav" in run(f"{again} --force", status=1).stderr
    added.unlink()
    assert contents() == before
    run(f"{again} --force")
    run(again.replace("-o out", "-o fresh"))
    assert contents("out") == contents("fresh") | {Path("notes.txt"): b"mine"}
