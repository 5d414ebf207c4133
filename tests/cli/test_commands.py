import inspect
import json
import shlex

import click
import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc.cli.main import main
from tests.sounds import touch, write_classes

SMALL = "--set hidden=16 --set context=3 --batch-size 32"
HIERARCHICAL = "--recipe hierarchical --taxonomy data/taxonomy.csv"


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "data")
    return run(f"train data -o m.npz --fold 1 {HIERARCHICAL} {SMALL}")


def test_the_demo_learns_and_its_suggestions_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run("demo").stdout
    assert "synthetic" in output
    assert "--force" in run("demo", status=1).stderr
    assert 0.6 < fastasc.eval("demo/model.npz", "demo", fold=1).accuracy < 1
    for command in output.split("Try next:")[1].split("  fastasc ")[1:]:
        assert "park" in run(command).stdout


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path):
    touch(tmp_path, "meta.csv")
    assert "holds other files" in run(f"demo {tmp_path}", status=1).stderr


def test_train_shows_its_stages(trained):
    assert "dnn3     4 + 2" in trained.stdout
    assert "Wrote m.npz: 4 classes, learnt from 12 clips." in trained.stdout
    assert trained.stderr.startswith("Data: data: ") and trained.stderr.count("\n") == 1
    assert "16 clips, 4 classes" in trained.stderr


def test_eval_prints_a_table_or_one_object(trained):
    assert "Accuracy 100.0 % on 4 clips" in run("eval m.npz data --fold 1").stdout
    result = run("eval m.npz data --json")
    report = json.loads(result.stdout)
    assert (report["accuracy"], report["macro_accuracy"], report["clips"]) == (1, 1, 16)
    assert report["confusion"] == (4 * np.eye(4)).tolist()
    assert report["per_class"]["hum"]["recall"] == 1 and report["log_loss"] > 0
    assert "Warning: The model was trained on 12 of these 16" in result.stderr


def test_crossval_adds_folds_and_stages(trained):
    report = json.loads(run(f"crossval data --json --recipe dnn --epochs 1 {SMALL}").stdout)
    assert report["accuracy"] == np.mean([fold["accuracy"] for fold in report["folds"]])
    assert [(stage["name"], stage["fold_steps"]) for stage in report["stages"]] == [
        ("dnn", [10] * 4)
    ]


def test_crossval_says_when_it_knows_of_no_groups(trained):
    assert "a recording of its own" in run(f"crossval data --epochs 1 {SMALL}").stdout


def test_features_and_info(trained, tmp_path):
    run("features data/hum -o out --set bands=20")
    assert np.load("out/0.npy").shape == (26, 20)
    assert "120 > 16 > 4" in run("info m.npz").stdout
    assert "Instruction sets" in run("info").stdout
    touch(tmp_path, "data/hum/empty.wav")
    result = run("info data", status=1)
    assert "hum          5       5      2.0" in result.stdout
    assert "empty.wav: The file is empty." in result.stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("train nowhere -o x.npz", 1, "nowhere does not exist"),
        ("train data -o data/taxonomy.csv", 1, "exists already"),
        ("train data -o m.npz --set learning_rate=1e6", 1, "diverged"),
        ("features data -o m.npz", 1, "m.npz/beep: Not a directory"),
        ("train data -o x.npz --set epochs", 2, "KEY=VALUE"),
        ("train data -o x.npz --recipe dnn --recipe=gmm", 2, "--recipe takes one value"),
        ("train data -ox.npz --output y.npz", 2, "--output takes one value"),
        ("features data -o f --set bands=20 --set bands=40", 2, "'bands' is given two values"),
        ("predict m.npz data --threads 99999999999", 2, "--threads"),
        ("export m.npz -o x.onnx a\x1b]0;b", 2, r"a\x1b]0;b"),
        pytest.param(f"train data -o x.npz --set gain={'9' * 400}", 1, "gain must be", id="huge"),
        ("train data", 2, "--output"),
    ],
)
def test_a_failure_is_one_message_and_harms_no_file(trained, tmp_path, command, status, message):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, result = contents(), run(command, status)
    assert message in result.stderr and not result.stdout
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "predict m.npz data/hum/0.wav --timeline",
        "predict m.npz - --rate=16000",
        "features data/hum/0.wav -o out --force --model m.npz",
        "eval m.npz data",
        "corpus data -o out --force --seconds=0.5",
        "train data -o x.npz --set context=1 --set hidden=4 --epochs=1",
    ],
)
def test_no_number_ends_in_a_traceback(trained, command):
    extremes = {"integer": ("9" * 400, -1), "float": ("1e308", "1e-320", "nan", "inf")}
    words = command.split()
    for option in main.commands[words[0]].params:
        flag = f"{option.opts[-1]}="
        for value in extremes.get(option.type.name.removesuffix(" range"), ()):
            arguments = [*(word for word in words if not word.startswith(flag)), f"{flag}{value}"]
            result = CliRunner().invoke(main, arguments, bytes(2000), catch_exceptions=False)
            assert result.exit_code == 0 or "Error: " in result.stderr, arguments


@pytest.mark.parametrize("name", sorted({*main.commands} - {"predict", "detect"}))
def test_commands_and_functions_share_their_defaults(name):
    command = main.commands[name]
    defaults = command.make_context(name, [], resilient_parsing=True).params
    parameters = inspect.signature(getattr(fastasc, name)).parameters
    for option in command.params:
        if isinstance(option, click.Option) and not option.required:
            function = inspect.signature(fastasc.open_dataset).parameters | parameters
            if option.name != "as_json":
                assert (defaults[option.name] or None) == (function[option.name].default or None)
