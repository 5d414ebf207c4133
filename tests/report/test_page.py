"""The page in a real browser, from opening it to training on the table that it saves."""

import csv
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc import Event
from fastasc.cli.main import main
from fastasc.report import page
from tests.report.browser import CHROMIUM, Browser
from tests.sounds import PITCHES, SMALL, tone, weights_of, write, write_classes
from tests.workflows.test_detect import recording

QUICK = {"recipe": "dnn", "settings": SMALL}
DETECTOR = {"epochs": 3, "settings": {"hidden": [32]}}
HTML = Path("report.html")
ODD = '=<img src=x onerror=alert(1)></script> "$é'


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed.")
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def facts_of(dataset):
    """By each clip's place: its label, group, folds and part of the split."""
    split = dataset.split
    return {
        clip.place: (
            clip.label,
            clip.group,
            [fold.number for fold in dataset.given_folds if clip in fold.test],
            split and (clip in split.train, clip in split.test),
        )
        for clip in dataset.clips
    }


def write_manifest():
    """Eight clips of each class in two folds. One hum is wrongly labelled as a whistle."""
    rows = [("file", "class", "fold", "recording", "device")]
    for name, hertz in PITCHES.items():
        for n in range(8):
            file = write(Path(f"data/{name} <b>{n}, é.wav"), tone(hertz + n, seed=hertz + n)).name
            label = "whistle" if (name, n) == ("hum", 5) else ODD if name == "beep" else name
            rows.append((file, label, n // 4 + 1, f"{name}{n // 2}", "-a"))
    with Path("data/list.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return fastasc.open_dataset("data/list.csv")


def test_a_wrong_label_is_heard_first_corrected_by_keyboard_and_trained_on(browser):
    expected = facts_of(write_manifest())
    run("crossval data/list.csv --report report.html")
    browser.open(HTML, width=360)
    assert browser.value("document.documentElement.scrollWidth") <= 360
    assert browser.texts("#scores .value")[0] == "96.9 %"
    assert browser.texts("#classes tbody th") == [ODD, "drone", "hum", "whistle"]
    assert [len(browser.texts(f"polyline.{kind}")) for kind in ("training", "validation")] == [2, 2]
    assert browser.texts(".card .place")[0] == "hum <b>5, é.wav"

    browser.press("j", " ")
    browser.wait_until(lambda: browser.value("player.currentTime"))
    assert browser.value("player.duration") == pytest.approx(0.5, abs=0.02)
    assert browser.value("document.querySelector('.card img').naturalHeight") == 80
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="ф", code="KeyA")  # in Russian

    browser.focus("#confusion [title='8 clips: drone taken for drone']")
    browser.press("Enter")
    drones = browser.texts(".card .place")
    assert len(drones) == 8 and all(name.startswith("drone") for name in drones)
    browser.press("x", "l", *"HUM ", "Enter", "l", *'+b"uzz', "Enter", "c", "x", "u")
    browser.press("l", *"xc", "Escape")

    browser.open(HTML)  # nothing is lost on a reload, nor by a report on a part of the clips
    assert browser.texts(".decision")[0] == "Now hum"
    fastasc.eval(
        fastasc.train("data/list.csv", fold=1, **QUICK),
        "data/list.csv",
        fold=1,
        report=HTML,
        force=True,
    )
    browser.open(HTML)
    assert browser.texts("#progress") == ["5 reviewed, 4 changed"]
    table = browser.save()
    assert not browser.errors

    places = [str(Path("data", name).resolve()) for name in ("hum <b>5, é.wav", *drones)]
    del expected[places[1]]
    for place, label in ((places[0], "hum"), (places[2], "hum"), (places[3], '+b"uzz')):
        expected[place] = label, *expected[place][1:]
    saved = fastasc.open_dataset(table)
    assert facts_of(saved) == expected
    reviews = sorted(filter(None, (row["review"] for row in rows_of(table))))
    assert reviews == ["confirmed", *["relabelled"] * 3]
    assert not any(cell.startswith(tuple("=+-")) for row in rows_of(table) for cell in row.values())
    with pytest.warns(UserWarning, match="only one clip"):
        assert fastasc.train(table, **QUICK).labels == ('+b"uzz', ODD, "drone", "hum", "whistle")


def test_a_full_page_says_what_it_left_out_and_saves_it_all(browser, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", 150_000)
    dataset = write_manifest()
    model = fastasc.train(dataset, "m.npz", fold=2, **QUICK)
    run("eval m.npz data/list.csv --fold 2 --report report.html")
    assert 120_000 < HTML.stat().st_size <= 150_000
    browser.open(HTML)
    names = browser.texts(".card .place")
    assert names[0] == "hum <b>5, é.wav" and {name.split()[0] for name in names} == {*PITCHES}
    assert f"holds {len(names)} of the 16 clips" in browser.texts("#left-out")[0]
    assert len(browser.texts("polyline.training")) == 1
    again = fastasc.train(browser.save(), fold=2, **QUICK)
    np.testing.assert_array_equal(weights_of(again), weights_of(model))


def test_a_list_too_large_for_the_page_lies_beside_it(browser, monkeypatch):
    dataset = write_manifest()
    rng = np.random.default_rng(0)
    for clip in dataset.clips:
        clip.columns = {"note": rng.bytes(4000).hex()}
    monkeypatch.setattr(page, "MOST_BYTES", 150_000)
    with pytest.warns(UserWarning, match="Keep the two together"):
        fastasc.crossval(dataset, report=HTML, epochs=1, **QUICK)
    assert HTML.stat().st_size <= 150_000
    browser.open(HTML)
    assert facts_of(fastasc.open_dataset(browser.save())) == facts_of(dataset)


@pytest.mark.parametrize("layout", ["folders", "split", "fold lists"])
@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_the_table_keeps_the_parts_of_each_layout(browser, layout):
    model = fastasc.train(write_classes(Path("data")), epochs=1, **QUICK)
    rows = [(f"{label}/{n}.wav\t{label}", n) for label in PITCHES for n in range(4)]
    data = Path("data" if layout == "folders" else "data/meta.txt")
    if layout == "split":
        parts = ("train", "train", "val", "test")
        data.write_text("file\tlabel\tsubset\n" + "".join(f"{r}\t{parts[n]}\n" for r, n in rows))
    if layout == "fold lists":
        data.write_text("".join(f"{row}\n" for row, _ in rows))
        Path("data/evaluation_setup").mkdir()
        for fold, part in ((1, "train"), (1, "evaluate"), (2, "train"), (2, "evaluate")):
            own = (f"{row}\n" for row, n in rows if (n % 2 + 1 == fold) == (part == "evaluate"))
            Path(f"data/evaluation_setup/fold{fold}_{part}.txt").write_text("".join(own))
    fastasc.eval(model, data, report=HTML)
    browser.open(HTML)
    assert facts_of(fastasc.open_dataset(browser.save())) == facts_of(fastasc.open_dataset(data))


def test_the_report_changes_no_score_and_replaces_no_file_unasked():
    write_classes(Path("data"))
    command = "crossval data --json --recipe dnn --set hidden=16 --epochs 1"
    assert run(f"{command} --report report.html").stdout == run(command).stdout
    HTML.write_text("mine")
    assert "--force" in run(f"{command} --report report.html", 1).stderr
    assert "must end in .html" in run(f"{command} --report m.npz --force", 1).stderr
    assert HTML.read_text() == "mine"
    run(f"{command} --report report.html --force")
    assert HTML.read_text("utf-8").startswith("<!doctype html>")


def events_of(table):
    clips = fastasc.open_dataset(table).clips
    return {clip.path.name: [(e.start, e.end, e.label) for e in clip.events] for clip in clips}


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """A detector, and four recordings in two folds with a hum and a whistle each."""
    folder, rows = tmp_path_factory.mktemp("annotated"), ["file,start,end,label,fold"]
    for n, name in enumerate("abcd"):
        events = [Event(1 + n / 4, 1.5 + n / 2, "hum"), Event(5, 5.5 + n / 4, "=whistle")]
        write(folder / f"{name}.wav", recording(events, seed=n))
        rows += [f"{name}.wav,{e.start},{e.end},{e.label},{n % 2 + 1}" for e in events]
    (folder / "events.csv").write_text("\n".join(rows))
    fastasc.train(folder / "events.csv", folder / "m.npz", **DETECTOR)
    return folder


def test_detections_are_filtered_corrected_and_trained_on(browser, annotated):
    for n, labels in enumerate([("hum", "=whistle", "hum"), ("hum",), ()]):
        events = [Event(1 + 2 * at, 1.6 + 2 * at, label) for at, label in enumerate(labels)]
        write(Path(f"night/{n}.wav"), recording(events, seed=10 + n))
    Path("night/bad.wav").touch()
    run(f"detect {annotated}/m.npz night -o found.csv --report report.html", 1)
    found = events_of("found.csv")
    browser.open(HTML)
    assert browser.texts("#scores .value") == ["4", "3"]

    browser.focus("[name=least]")
    browser.press(*"100.1")
    assert browser.texts("#count") == ["0 events"]
    browser.focus("#classes tr:last-child button")
    browser.press("Enter")
    assert browser.texts(".card .answer") == ["hum"] * 3
    browser.focus("[name=order]")
    browser.press("B")  # By file and time
    browser.focus("#listen")
    browser.press("j", " ")
    browser.wait_until(lambda: browser.value("player.currentTime"))
    browser.press("c", "l", *"owl", "Enter", "x")
    table = browser.save()
    assert not browser.errors

    *kept, (start, end, _) = found["0.wav"]
    assert events_of(table) == {"0.wav": [*kept, (start, end, "owl")], "1.wav": [], "2.wav": []}
    with pytest.warns(UserWarning, match="only one"):
        assert fastasc.train(table, **DETECTOR).labels == ("=whistle", "hum", "owl")
    assert "stream" in run(f"detect {annotated}/m.npz - --report new.html", 1).stderr


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_a_detectors_mistakes_mend_the_annotations(browser, annotated):
    right, table = annotated / "events.csv", annotated / "faulty.csv"
    text = right.read_text().replace("a.wav,1.0,1.5,hum", "a.wav,3.0,3.5,hum")
    table.write_text(text.replace("c.wav,1.5,2.5,hum", "c.wav,1.5,2.5,=whistle"))
    scores = run(f"eval {annotated}/m.npz {table} --fold 1 --report report.html --json").stdout
    browser.open(HTML)
    assert browser.value("[...byId('confusion').querySelectorAll('button')].map(b => b.title)") == [
        "2 events: =whistle taken for =whistle",
        "1 event: =whistle taken for hum",
        "1 event: hum taken for nothing",
        "1 event: nothing taken for hum",
    ]
    assert events_of(browser.save()) == events_of(table)  # a false alarm is not saved unasked
    for cell, key in (
        ("=whistle taken for hum", "a"),
        ("for nothing", "x"),
        ("nothing taken", "c"),
    ):
        browser.focus(f"#confusion [title*='{cell}']")
        browser.press("Enter", key)
    mended = browser.save()
    for name, events in events_of(right).items():
        assert events_of(mended)[name] == [pytest.approx(event, abs=0.12) for event in events]
    assert [len(fold.test) for fold in fastasc.open_dataset(mended).given_folds] == [2, 2]

    Path("a.json").write_text(scores)
    result = fastasc.eval(annotated / "m.npz", table, fold=1)
    deaf = replace(result, recordings=[replace(each, detected=()) for each in result.recordings])
    comparison = fastasc.compare("a.json", deaf)
    assert (comparison.metric, comparison.a, comparison.b) == ("event_f1", 0.5, 0)
    with pytest.raises(fastasc.InputError, match="same --collar"):
        fastasc.compare("a.json", replace(result, collar=1))


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_a_detection_with_a_late_start_is_not_saved_beside_its_marked_event(browser, annotated):
    table = annotated / "early.csv"
    table.write_text((annotated / "events.csv").read_text().replace("c.wav,1.5,", "c.wav,1.1,"))
    fastasc.eval(annotated / "m.npz", table, fold=1, report=HTML)
    browser.open(HTML)
    false_alarm, miss = browser.texts(".overlaps")
    assert false_alarm == "Marked here: hum at 00:01.10" and miss.startswith("Detected here: hum")
    browser.focus("[name=kind]")
    browser.press("M", "Enter", "c", "c")  # Mistakes
    assert browser.texts(".decision") == ["Confirmed"] * 2
    assert events_of(browser.save()) == events_of(table)


@pytest.mark.parametrize(
    ("labels", "answers", "cells"),
    [
        ("a", "b", ["ab"]),
        ("", "", [""]),
        ("ab", "ab", ["aa", "bb"]),
        ("ab", "acd", ["bc", "bd", "aa"]),
        ("a", "ab", ["b", "aa"]),
    ],
)
def test_the_cells_of_a_clip_with_tags(labels, answers, cells):
    item = page.Item(Path("a.wav"), 0, (*labels,), (*answers,), 1.0)
    assert [*map("".join, item.cells)] == cells


def test_the_curves_of_a_model_include_a_calibration_folds_validation(browser):
    model = fastasc.train(write_manifest(), "m.npz", fold=1)
    (record,) = fastasc.load("m.npz").history
    steps, losses = zip(*record.validation_curve, strict=True)
    assert steps == tuple(step for step, _ in record.training_curve) and losses[-1] < np.log(4)
    fastasc.eval(model, "data/list.csv", fold=1, report=HTML)
    browser.open(HTML)
    assert len(browser.texts("polyline.validation")) == 1


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_a_tag_with_a_comma_stays_one_tag(browser):
    write_classes(Path("data"))
    names = {"hum": "Hum, low", "beep": "Beep", "drone": "Beep;Hum, low", "whistle": ""}
    rows = [f"data/{label}/{n}.wav\t{names[label]}\n" for label in PITCHES for n in range(4)]
    Path("tags.tsv").write_text("".join(["file\ttags\n", *rows]))
    fastasc.eval(fastasc.train("tags.tsv", epochs=1, **QUICK), "tags.tsv", report=HTML)
    browser.open(HTML)
    for n in range(4):  # which leaves no clip with two tags
        browser.focus(f"[aria-label='drone/{n}.wav']")
        browser.press("x")
    saved = fastasc.open_dataset(browser.save())
    assert {clip.labels for clip in saved.clips} == {("Hum, low",), ("Beep",), ()}


@pytest.mark.parametrize("tags", [("hum", "beep", "beep;hum", ""), ("hum", "beep", "")])
def test_tags_are_corrected_and_trained_on(browser, tags):
    rows = ["file,label,fold"]
    for n in range(4 * len(tags)):
        own = tags[n % len(tags)]
        parts = [tone(PITCHES[tag] + n, seed=n) for tag in own.split(";") if tag]
        write(Path(f"{n}.wav"), sum(parts, tone(0, seed=n)))
        rows.append(f"{n}.wav,{own},{n // len(tags) % 2 + 1}")
    Path("tags.csv").write_text("\n".join(rows))
    expected = facts_of(fastasc.open_dataset("tags.csv", task="tags"))
    command = "crossval tags.csv --task tags --set hidden=16 --json"
    Path("a.json").write_text(run(f"{command} --report report.html").stdout)
    comparison = fastasc.compare("a.json", "a.json")
    assert (comparison.metric, comparison.a) == (
        "tag_f1",
        json.loads(Path("a.json").read_text())["f1"],
    )

    browser.open(HTML)
    assert [len(browser.texts(f"#curves .{kind}")) for kind in ("training", "validation")] == [2, 2]
    browser.focus("#confusion [title$='hum taken for hum']")
    browser.press("Enter")
    assert len(browser.texts(".card")) == 4 * sum("hum" in own for own in tags)
    browser.focus("[aria-label='0.wav']")
    browser.press("l", *"hu", "Enter", *"be", "Enter", "Enter")
    place = str(Path("0.wav").resolve())
    expected[place] = "beep", *expected[place][1:]
    assert facts_of(fastasc.open_dataset(table := browser.save())) == expected
    assert fastasc.train(table, epochs=1, **QUICK).task == "tags" and not browser.errors
