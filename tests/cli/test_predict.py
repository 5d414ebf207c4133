import csv
import inspect
import io
import json
import select
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc.cli.main import main
from tests.sounds import PARENTS, SMALL, tone, touch, write, write_classes

ODD_LABELS = ("=1+1", "@a$b$<", "-c\td", "+e\nf")
FASTASC = [sys.executable, "-c", "from fastasc.cli.main import main; main()"]


def run(arguments, status=0, stdin=None):
    command = ["predict", *shlex.split(arguments)]
    result = CliRunner().invoke(main, command, stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(text, delimiter=","):
    return [*csv.DictReader(io.StringIO(text), delimiter=delimiter)]


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    data = write_classes(tmp_path_factory.mktemp("data"))
    return fastasc.train(data, recipe="dnn", taxonomy=data / "taxonomy.csv", settings=SMALL)


@pytest.fixture(autouse=True)
def files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastasc.save(model, "m.npz")
    write(tmp_path / "hum.wav", tone(200))
    write(tmp_path / "quiet.wav", np.zeros(99))
    write(tmp_path / "long.wav", np.concatenate([tone(200, 5), tone(1500, 5), np.zeros(32000)]))


def test_the_table_ranks_labels_with_their_parents():
    header, *ranks, quiet = map(str.split, run("m.npz hum.wav quiet.wav").stdout.splitlines())
    assert header == ["File", "Label", "Parent", "Confidence"]
    assert ranks[0].pop(0) == "hum.wav" and ranks[0][0] == "hum" and len(ranks) == 3
    assert all(parent == PARENTS[label] for label, parent, _ in ranks)
    assert sorted(ranks, key=lambda rank: -float(rank[2])) == ranks
    assert quiet == ["quiet.wav", "(silent)"]


def test_columns_line_up_after_wide_characters(tmp_path):
    write(tmp_path / "公園の音.wav", tone(200))
    header, wide, narrow = run("m.npz 公園の音.wav hum.wav --top 1").stdout.splitlines()
    assert header.index("Label") == len("公園の音.wav  ") + 4
    assert wide.removeprefix("公園の音.wav  ") == narrow[header.index("Label") :]


def test_an_unknown_answer_is_followed_by_the_best_guess():
    (row,) = records(run("m.npz long.wav --format csv --unknown-below 0.9 --top 99").stdout)
    assert (row["label"], row["parent"]) == ("unknown", "")
    assert row["label_2"] in ("hum", "beep") and row["confidence_2"] == row["confidence"]


def test_good_files_are_finished_and_bad_ones_named(tmp_path):
    touch(tmp_path, "empty.wav")
    result = run("m.npz empty.wav hum.wav quiet.wav --json", status=1)
    assert result.stderr == "Error: empty.wav: The file is empty.\n"
    hum, quiet = map(json.loads, result.stdout.splitlines())
    assert (hum["path"], hum["label"], hum["parent"]) == ("hum.wav", "hum", "low")
    assert sum(hum["probabilities"].values()) == pytest.approx(1)
    assert hum["top"][0] == {"label": "hum", "parent": "low", "probability": hum["confidence"]}
    assert (quiet["label"], quiet["silent"]) == (None, True)
    result = run("m.npz empty.wav hum.wav --timeline -o out.csv", status=1)
    assert result.stderr == "Error: empty.wav: The file is empty.\n"
    assert [row["label"] for row in records(Path("out.csv").read_text())] == ["hum"]


def test_a_submission_has_a_probability_for_each_class(model):
    assert not run("m.npz hum.wav quiet.wav --format dcase -o out.csv").stdout
    hum, quiet = records(Path("out.csv").read_text(), "\t")
    assert [*hum] == ["filename", "scene_label", *model.labels]
    assert (hum["filename"], hum["scene_label"]) == ("hum.wav", "hum")
    for row in (hum, quiet):
        assert sum(float(row[label]) for label in model.labels) == pytest.approx(1, abs=1e-5)


def test_a_timeline_is_the_same_in_every_form():
    def lines(form):
        return run(f"m.npz long.wav --timeline --format {form}").stdout.splitlines()

    def read(rows, start, end, label):
        return [(float(row[start]), float(row[end]), row[label] or "(silent)") for row in rows]

    expected = [(0, 5, "hum"), (5, 10.02, "beep"), (10.02, 12, "(silent)")]
    assert read(map(json.loads, lines("json")), "start", "end", "label") == expected
    assert read(csv.DictReader(lines("csv")), "start", "end", "label") == expected
    submission = csv.DictReader(lines("dcase"), delimiter="\t")
    assert read(submission, "onset", "offset", "scene_label") == expected
    assert read(csv.reader(lines("audacity"), delimiter="\t"), 0, 1, 2) == expected
    assert lines("table")[2].split()[:4] == ["0:00:05.0", "0:00:10.0", "beep", "high"]


def test_odd_names_stay_text(model, tmp_path):
    fastasc.save(
        replace(model, head=replace(model.head, taxonomy=fastasc.Taxonomy.flat(ODD_LABELS))),
        "odd.npz",
    )
    name = "=$a\tb\n$.wav"
    write(tmp_path / name, np.concatenate([tone(hertz, 5) for hertz in (1500, 450, 200, 3000)]))
    command = f"odd.npz '{name}' --timeline --format"
    guarded = [f"'{label}" for label in ODD_LABELS]
    rows = records(run(f"{command} csv").stdout)
    assert [(row["path"], row["label"]) for row in rows] == [(f"'{name}", g) for g in guarded]
    rows = records(run(f"{command} dcase").stdout, "\t")
    assert [row["scene_label"] for row in rows] == [*rows[0]][4:] == guarded
    track = [line.split("\t")[2:] for line in run(f"{command} audacity").stdout.splitlines()]
    assert track == [["=1+1"], ["@a$b$<"], ["-c\\td"], ["+e\\nf"]]
    assert len(run(f"{command} table --plot odd.svg").stdout.splitlines()) == 5
    assert ">@a$b$&lt;</text>" in Path("odd.svg").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_name_that_is_not_unicode_is_spelt_out():
    Path("hum.wav").rename("caf\udce9.wav")
    assert records(run("m.npz . --format csv").stdout)[0]["path"] == "caf\\udce9.wav"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("hum.wav hum.wav", 1, "not a fastasc model"),
        ("m.npz hum.wav -o m.npz", 1, "one of the inputs"),
        ("m.npz . -o link.csv", 1, "one of the inputs"),
        ("m.npz -o quiet.wav hum.wav", 1, "named as a recording"),
        ("m.npz hum.wav -o .", 1, "is a folder"),
        ("m.npz hum.wav -o nowhere/a.csv", 1, "Cannot write nowhere/a.csv"),
        ("m.npz missing.wav -o earlier.csv --force", 1, "missing.wav: No such file"),
        ("m.npz hum.wav --timeline --plot a.doc -o earlier.csv --force", 1, "must end in"),
        ("m.npz - -o earlier.csv --force", 1, "give its --rate"),
        ("m.npz hum.wav --timeline --plot a.png -o a.png", 2, "different files"),
        ("m.npz . --timeline --format audacity", 2, "one recording"),
        ("m.npz hum.wav -", 2, "one recording"),
        ("m.npz hum.wav --format audacity", 2, "needs --timeline"),
        ("m.npz hum.wav --plot a.png", 2, "--plot needs --timeline"),
        ("m.npz hum.wav --rate 8000", 2, "standard input"),
        ("m.npz hum.wav --json --format csv", 2, "Choose --json or"),
    ],
)
def test_a_failure_is_one_message_and_harms_no_file(tmp_path, arguments, status, message):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    Path("earlier.csv").write_text("path,label,confidence\n")
    Path("link.csv").symlink_to("hum.wav")
    before, result = contents(), run(arguments, status, stdin=bytes(100))
    assert message in result.stderr and not result.stdout
    assert contents() == before


def test_escape_codes_in_a_name_reach_a_file_but_not_stdout():
    name = "a\x1b]0;b\x07\x1b[2J\x9b\r.wav"
    Path("hum.wav").rename(name)
    for form in ("table", "csv", "dcase"):
        assert r"a\x1b]0;b\x07\x1b[2J\x9b\r.wav" in run(f"m.npz '{name}' --format {form}").stdout
    run(f"m.npz '{name}' -o out.csv")
    assert name.encode() in Path("out.csv").read_bytes()
    assert r"b\x07" in run(f"m.npz 'lost{name}'", status=1).stderr


def test_a_narrow_encoding_spells_out_a_table_and_leaves_csv_in_utf8():
    Path("hum.wav").rename("é公.wav")
    for form, name in (("table", b"\xe9\\u516c.wav"), ("csv", "é公.wav".encode())):
        result = CliRunner("cp1252").invoke(main, ["predict", "m.npz", "é公.wav", "--format", form])
        assert result.exit_code == 0 and name in result.stdout_bytes


def test_standard_input_gives_the_timeline_of_the_file():
    expected, sound = run("m.npz long.wav --timeline").stdout, Path("long.wav").read_bytes()
    assert run("m.npz -", stdin=sound).stdout == expected
    assert run("m.npz - --rate 16000", stdin=sound[44:]).stdout == expected


def live(*options, **pipes):
    """A run that has heard a hum and then a beep, and whose input is still open."""
    command = [*FASTASC, "predict", "m.npz", "-", *options]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, **pipes)
    samples = pcm(np.concatenate([tone(200, 5), tone(1500, 9)]))
    endless_wav = Path("hum.wav").read_bytes()[:40] + b"\xff\xff\xff\x7f"
    process.stdin.write(endless_wav + samples)
    process.stdin.flush()
    return process


def test_live_lines_come_while_the_pipe_is_open_and_ctrl_c_keeps_the_last():
    with live("--json", stdout=subprocess.PIPE) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        assert json.loads(process.stdout.readline())["label"] == "hum"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert json.loads(process.stdout.readline())["label"] == "beep"


@pytest.mark.parametrize(
    ("signals", "status", "labels"),
    [
        ([signal.SIGTERM, signal.SIGHUP], 0, ["hum", "beep"]),
        ([signal.SIGHUP], 0, ["hum", "beep"]),
        ([signal.SIGKILL], -signal.SIGKILL, ["hum"]),
    ],
)
def test_a_live_run_keeps_its_rows_however_it_ends(tmp_path, signals, status, labels):
    before, output = {*tmp_path.iterdir()}, tmp_path / "live.csv"
    with live("-o", output) as process:
        while not output.exists() and process.poll() is None:
            time.sleep(0.01)
        for number in signals:
            process.send_signal(number)
        assert process.wait(60) == status
    assert [row["label"] for row in records(output.read_text())] == labels
    assert {*tmp_path.iterdir()} == {*before, output}


@pytest.mark.parametrize("function", [fastasc.predict, fastasc.timeline])
def test_the_command_and_the_functions_share_their_defaults(function):
    defaults = main.commands["predict"].make_context("predict", [], resilient_parsing=True).params
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and name not in (
            "progress",
            "on_result",
            "keep",
        ):
            assert defaults[name] == parameter.default


@pytest.mark.parametrize("options", [[], ["--timeline"]])
def test_predicting_one_clip_imports_nothing_heavy(options):
    code = "import sys, fastasc.cli.main as m; m.main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", "m.npz", "hum.wav", *options]
    words = {*subprocess.check_output(command, text=True).split()}
    assert "hum" in words
    libraries = {"scipy", "cupy", "matplotlib", "onnx", "distributed", "soundfile", "numpy.random"}
    ours = (
        "backend.cuda.backend",
        "benchmark",
        "data.layouts",
        "learning.examples",
        "learning.fit",
    )
    assert not {*libraries, "hashlib", *(f"fastasc.{module}" for module in ours)} & words


def test_a_class_named_unknown_stays_apart_from_the_answer(model):
    fastasc.save(
        replace(
            model, head=replace(model.head, taxonomy=fastasc.Taxonomy.flat(["unknown", *"abc"]))
        ),
        "u.npz",
    )
    rows = records(run("u.npz hum.wav --format csv --top 4 --unknown-below 0.99999").stdout)
    assert rows[0]["label"] == "(unknown)"
    rows = records(run("u.npz long.wav --format csv --timeline").stdout)
    assert [row["label"] for row in rows] == ["b", "unknown", "(silent)"]


@pytest.mark.parametrize("options", ["", "--timeline"])
def test_an_empty_folder_or_a_manifest_is_reported_and_passed_over(options):
    Path("empty").mkdir()
    Path("meta.csv").write_text("filename,label\nhum.wav,hum\n")
    result = run(f"m.npz empty meta.csv hum.wav --format csv {options}", status=1)
    assert [row["label"] for row in records(result.stdout)] == ["hum"]
    folder, manifest = result.stderr.splitlines()
    assert folder == "Error: empty: There is no audio under this folder."
    assert "name it alone" in manifest


def test_a_list_gives_its_test_rows_and_is_an_input():
    Path("lists").mkdir()
    Path("lists/a.csv").write_text("clip,split\nquiet.wav,train\nlost.wav,test\nhum.wav,test\n")
    command = "m.npz lists/a.csv --root . --path-column clip"
    result = run(f"{command} --format csv", status=1)
    assert [(row["path"], row["label"]) for row in records(result.stdout)] == [("hum.wav", "hum")]
    reading, lost = result.stderr.splitlines()
    assert reading.endswith("2 test files.") and lost.startswith("Error: lost.wav: No such file")
    assert "one of the inputs" in run(f"{command} -o lists/a.csv --force", status=1).stderr
    predictions = fastasc.predict("m.npz", "lists/a.csv", root=".", path_column="clip")
    assert [prediction.label for prediction in predictions] == [None, "hum"]


def test_the_outputs_name_chooses_a_submission_or_stdout():
    run("m.npz hum.wav -o sub.tsv")
    assert Path("sub.tsv").read_text() == run("m.npz hum.wav --format dcase -o -").stdout
    assert not Path("-").exists()
