import json
import sys
from xml.etree import ElementTree

import pytest

from fastasc.cli import console
from fastasc.workflows.progress import Meter
from tests.cli.test_commands import SMALL, run
from tests.sounds import PITCHES, tone, write

LABELS = {
    "hum": "$5 or $6 <hum>",
    "drone": "a drone " + "of great length " * 6 + "indeed",
    "beep": "=beep",
    "whistle": "_whistle",
}
TRAIN = f"train meta.csv -o m.npz --recipe hierarchical --taxonomy tree.csv {SMALL}"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """Ten folds and two devices. Device b recorded one hum, in fold 1, that is labelled a beep."""
    monkeypatch.chdir(tmp_path)
    rows = ["file,label,fold,Device", f"odd.wav,{LABELS['beep']},1,b"]
    write(tmp_path / "odd.wav", tone(PITCHES["hum"], 0.2, seed=99))
    for name, label in LABELS.items():
        for fold in range(1, 11):
            write(tmp_path / f"{name}{fold}.wav", tone(PITCHES[name], 0.2, seed=fold))
            rows.append(f"{name}{fold}.wav,{label},{fold},{'b' if name == 'beep' else 'a'}")
    (tmp_path / "meta.csv").write_text("\n".join(rows))
    parents = zip(LABELS.values(), ["low", "low", "high", "high"], strict=True)
    (tmp_path / "tree.csv").write_text("\n".join(map(",".join, parents)))


def texts_of(svg):
    return [text.text.strip() for text in ElementTree.parse(svg).iterfind(".//{*}text")]


def test_eval_finds_the_wrong_label_and_its_device():
    run(f"{TRAIN} --fold 1")
    report = json.loads(run("eval m.npz meta.csv --fold 1 --by device --json").stdout)
    (mistake,) = report["misclassified"]
    assert (mistake["path"], mistake["predicted"]) == ("odd.wav", LABELS["hum"])
    assert report["confused"] == [{"label": "=beep", "predicted": LABELS["hum"], "clips": 1}]
    assert report["level_accuracy"] == [0.8, 0.8]
    assert {value: (s["clips"], s["accuracy"]) for value, s in report["by"]["device"].items()} == {
        "a": (3, 1),
        "b": (2, 0.5),
    }


def test_crossval_fits_80_columns_with_long_names_and_ten_folds():
    text = run(f"crossval meta.csv --by device --taxonomy tree.csv {SMALL}").stdout
    assert max(map(len, text.splitlines())) <= 80
    for part in ("odd.wav", "By device", "Fold 10", "2 classes of level 1", "from 41 clips"):
        assert part in text


def test_wide_letters_keep_a_table_straight():
    assert console.table([("公园", 1), ("park", 2)]) == "公园  1\npark  2"


def test_plots_keep_names_as_text_and_group_them_by_parent():
    run(f"{TRAIN} --fold 1 --plot curves.svg")
    assert {"dnn1: 2 classes", "dnn3: 4 + 2 classes"} <= {*texts_of("curves.svg")}
    run("eval m.npz meta.csv --fold 1 --plot matrix.svg")
    texts = texts_of("matrix.svg")
    names = ["=beep", "_whistle", "$5 or $6 <hum>", "a drone of great…t length indeed"]
    assert [text for text in texts if text in names] == 2 * names
    assert {"low", "high", "80.0 % right, of 5 clips"} <= {*texts}


def test_letters_that_the_font_lacks_are_one_warning(tmp_path):
    manifest = tmp_path / "meta.csv"
    manifest.write_text(manifest.read_text().replace("=beep", "公园"), "utf-8")
    result = run(f"crossval meta.csv --epochs 1 {SMALL} --plot matrix.PNG")
    assert result.stderr.count("Warning") == 1 and "Use .svg" in result.stderr
    assert (tmp_path / "matrix.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("crossval meta.csv --by devise", "Did you mean 'Device'"),
        ("crossval meta.csv --plot meta.csv", "must end in one of .png"),
        ("train meta.csv -o m.npz --plot nowhere/a.png", "Cannot write"),
        ("train meta.csv -o m.png --plot m.png", "cannot both be"),
    ],
)
def test_a_bad_request_is_refused_before_any_audio_is_read(tmp_path, command, message):
    (tmp_path / "odd.wav").write_text("not audio")
    assert message in run(command, status=1).stderr


def test_without_matplotlib_only_a_plot_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "plot extra" in run(f"{TRAIN} --plot a.png", status=1).stderr
    assert "Wrote m.npz" in run(TRAIN).stdout


def test_ctrl_c_says_how_to_go_on(tmp_path, monkeypatch):
    def interrupt(meter, amount):
        if amount > 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Meter, "advance", interrupt)
        assert "kept in m.npz.checkpoint.\nTo go on" in run(TRAIN, status=130).stderr
    assert "Add --resume" in run(TRAIN, status=1).stderr
    run(f"{TRAIN} --resume")
    assert [path.name for path in tmp_path.glob("m.npz*")] == ["m.npz"]
