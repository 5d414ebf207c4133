import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastasc
from fastasc.cli.main import main
from tests.sounds import SMALL, tone, write, write_classes

QUICK = {"recipe": "dnn", "settings": SMALL, "epochs": 1}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answers(wrong=(), clips_a_group=1, labels="ab"):
    """Of 120 clips, whose labels take turns."""
    return [
        {"path": f"{n}.wav", "fingerprint": f"{n:016x}", "group": n // clips_a_group}
        | {"label": labels[n % len(labels)], "predicted": labels[(n + (n in wrong)) % len(labels)]}
        for n in range(120)
    ]


def saved(name, answers, encoding="utf-8", **others):
    Path(name).write_text(json.dumps({"accuracy": 0, "answers": answers, **others}), encoding)
    return name


def test_the_same_gain_is_real_on_separate_clips_but_not_within_two_recordings():
    apart = fastasc.compare(saved("a", answers(range(20))), saved("b", answers()))
    assert (apart.a, apart.b, apart.better, apart.worse) == (100 / 120, 1, 20, 0)
    assert apart.verdict == "b is 16.7 points better than a, which is more than chance (p < 0.001)."

    # It is enough that one of the results knows the groups.
    grouped = fastasc.compare("a", saved("b", answers(clips_a_group=10)))
    assert (grouped.difference, grouped.groups) == (apart.difference, 12)
    assert grouped.p_value == pytest.approx(0.5, abs=0.02) and "may be chance" in grouped.verdict
    assert "at least 6" in fastasc.compare("a", saved("b", answers(clips_a_group=40))).verdict


def test_the_command_names_the_classes_that_moved():
    labels = ["\x1b[2Jhum", "drone", "beep", "whistle"]
    saved("a.json", answers(labels=labels), "utf-16")  # as PowerShell redirects
    saved("b.json", answers([*range(0, 80, 4), 1], labels=labels)[::-1])
    text = CliRunner().invoke(main, "compare a.json b.json").stdout
    assert [line.split() for line in text.splitlines()[1:4]] == [
        ["\\x1b[2Jhum", "100.0", "%", "50.0", "%", "-50.0", "yes"],
        ["drone", "100.0", "%", "73.4", "%", "-26.6", "yes"],
        ["beep", "100.0", "%", "98.4", "%", "-1.6", "no"],
    ]
    assert "whistle" not in text and "b.json is 17.5 points worse than a.json" in text
    described = json.loads(CliRunner().invoke(main, "compare a.json b.json --json").stdout)
    assert described["significant"] and described["interval"][0] < -0.175 < described["interval"][1]


def test_seeds_are_averaged():
    seeds = [{"answers": answers(range(12))}, {"answers": answers()}]
    result = fastasc.compare(saved("a", answers(range(12)), seeds=seeds), saved("b", answers()))
    assert result.a == 114 / 120 and result.better == 12


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_results_hold_what_repeats_them_and_are_compared_wherever_the_clips_lay():
    write_classes(Path("data"))
    shutil.copytree("data", "moved")
    first = fastasc.crossval("data", seed=3, **QUICK)
    described = json.loads(json.dumps(first.to_dict()))
    run = described["run"]
    assert (run["seed"], run["data"], run["recipe"]["stages"][0]["hidden"]) == (3, "data", [16])
    assert f"version {run['version']}\n" in CliRunner().invoke(main, "--version").stdout
    assert run["device"][:3] in ("CPU", "GPU")

    second = fastasc.eval(fastasc.train("data", **QUICK), "moved")
    assert second.to_dict()["run"]["data_hash"] == run["data_hash"]
    comparison = fastasc.compare(saved("a", described["answers"]), second)
    assert (comparison.a, comparison.b) == (first.pooled.accuracy, second.accuracy)

    write(Path("moved/hum/0.wav"), tone(201))  # another clip, under the same name
    third = fastasc.crossval("moved", **QUICK)
    assert third.to_dict()["run"]["data_hash"] != run["data_hash"]
    with pytest.raises(fastasc.InputError, match=r"(?s)different clips.*B has 1 clip: moved/hum/0"):
        fastasc.compare(first, third)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"answers": answers()[1:]}), "Only a has 1 clip: 0.wav"),
        (json.dumps({"answers": answers(labels="ba")}), "different true labels to 120 clips"),
        ('{"accuracy": 0.9}', "from before fastasc 0.4"),
        *((text, "not the whole JSON") for text in ("", "Accuracy 90 %", "[]", "3", '{"answers"')),
        *((f'{{"answers": {text}}}', "not the whole JSON") for text in ("[]", "[{}]", "null")),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_compared_is_refused(content, message):
    Path("b").write_text(content)
    result = CliRunner().invoke(main, ["compare", saved("a", answers()), "b"])
    assert result.exit_code == 1 and message in result.stderr and not result.stdout
