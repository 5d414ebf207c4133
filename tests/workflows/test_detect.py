"""A detector is trained from annotations or isolated clips, and finds the events in new sound."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from numpy.testing import assert_allclose

import fastasc
from fastasc import Dataset, Event, InputError
from fastasc.cli.main import main
from fastasc.learning import checkpoint, fit_detector
from tests.backend.cases import assert_identical

RATE, PITCHES = 16000, {"hum": 300, "=whistle": 2500}
pytestmark = pytest.mark.filterwarnings("ignore:There is only one")
QUICK = {"epochs": 3, "settings": {"hidden": [32]}}
MARKED = [Event(1, 1.6, "hum"), Event(3, 3.5, "=whistle"), Event(3.2, 4, "hum")]


def tone(hertz, seconds, rate=RATE):
    return 0.1 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def recording(events, seconds=8, seed=0, rate=RATE, pitches=PITCHES):
    sound = np.random.default_rng(seed).normal(0, 0.02, seconds * rate)
    for event in events:
        part = tone(pitches[event.label], event.seconds, rate)
        sound[round(event.start * rate) :][: len(part)] += part
    return sound.astype(np.float32)


def annotated(count=4, **sound):
    marked = [
        [Event(1 + n / 3, 1.5 + n / 2, "hum"), Event(5, 5.4 + n / 5, "=whistle")]
        for n in range(count)
    ]
    sounds = [recording(events, seed=n, **sound) for n, events in enumerate(marked)]
    return Dataset.from_arrays(sounds, marked, sound.get("rate", RATE))


def assert_finds(events, expected):
    assert [event.label for event in events] == [event.label for event in expected]
    assert_allclose(
        [(e.start, e.end) for e in events], [(e.start, e.end) for e in expected], atol=0.12
    )


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="module")
def model():
    return fastasc.train(annotated(), **QUICK)


@pytest.fixture
def files(model, tmp_path, monkeypatch):
    """The model, and a folder with a recording of ``MARKED`` and one of its first event."""
    monkeypatch.chdir(tmp_path)
    fastasc.save(model, "m.npz")
    (tmp_path / "night").mkdir()
    soundfile.write("night/20240514_233000.wav", recording(MARKED, seed=9), RATE)
    soundfile.write("night/b.wav", recording(MARKED[:1], seed=8, rate=44100), 44100)
    return tmp_path


def test_overlapping_events_are_found_and_noise_holds_none(model):
    assert_finds(fastasc.detect(model, recording(MARKED, seed=9), RATE), MARKED)
    assert fastasc.detect(model, [recording([], seed=7), np.zeros(9000), np.zeros(1)], RATE) == []


def test_neither_gain_nor_digital_silence_moves_an_event(model):
    sound = np.concatenate([np.zeros(5 * RATE), recording(MARKED, seed=9) / 30])
    later = [replace(e, start=e.start + 5, end=e.end + 5) for e in MARKED]
    assert_finds(fastasc.detect(model, sound, RATE), later)


@pytest.mark.parametrize("chunk", [700, 10**6])
def test_a_stream_gives_the_events_of_the_whole_before_it_ends(model, chunk):
    sound = recording(MARKED, seconds=15, seed=9, rate=22050)
    stream = fastasc.EventStream(model, 22050)
    events = [e for at in range(0, len(sound), chunk) for e in stream.push(sound[at : at + chunk])]
    assert sorted(events) == fastasc.detect(model, sound, 22050)
    assert stream.finish() == []
    assert sorted(
        fastasc.detect(model, io.BytesIO(sound.tobytes()), 22050, sample_format="f32")
    ) == sorted(events)


def test_events_on_the_cuts_of_a_long_recording_are_whole(model):
    marked = [Event(start, start + 0.7, "hum") for start in np.arange(1, 219, 1.3).tolist()]
    assert_finds(fastasc.detect(model, recording(marked, seconds=220), RATE), marked)


def test_every_backend_detects_alike(model, backend):
    from fastasc.frontend.blocks import Batch
    from fastasc.learning.detection import EventFinder

    frames = model.front_end.frames(
        backend, fastasc.ops.Clips.single(recording(MARKED[:1], 3)), RATE
    )
    finder = EventFinder(model, backend, in_order=True)
    assert_finds(finder.add(Batch.single(frames.values)), MARKED[:1])


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json", "a.selections.txt", "night/b.txt"])
def test_what_detect_writes_is_read_back(files, name):
    recordings = "night/b.wav" if name.startswith("night") else "night"
    run("detect", "m.npz", recordings, "-o", name)
    found = [(e.path.name, e.start, e.end, e.label) for e in fastasc.detect("m.npz", recordings)]
    clips = fastasc.open_dataset(name).clips
    read = [(c.path.name, e.start, round(e.end, 6), e.label) for c in clips for e in c.events]
    assert read == found


def test_raven_counts_selections_and_time_through_the_files(files):
    *_, last = run("detect", "m.npz", "night", "--format", "raven").stdout.splitlines()
    number, _, _, begin, *_, offset, label, _ = last.rstrip().split("\t")
    assert (number, label, float(begin) - float(offset)) == ("4", "hum", pytest.approx(8, abs=0.01))


def test_json_has_clock_times_and_a_bad_file_stops_no_other(files):
    (files / "night/a.wav").write_text("no sound")
    result = run("detect", "m.npz", "night", "--json", code=1)
    first, *_, last = map(json.loads, result.stdout.splitlines())
    assert first["time"] == f"2024-05-14T23:30:{first['start']:06.3f}"
    assert (last["path"], last["label"], last["time"]) == ("night/b.wav", "hum", None)
    assert "night/a.wav" in result.stderr
    with pytest.raises(InputError, match=r"night/a\.wav"):
        fastasc.detect("m.npz", "night")


def test_standard_input_is_read(files):
    result = run("detect", "m.npz", "-", "--json", input=(files / "night/b.wav").read_bytes())
    assert json.loads(result.stdout)["start"] == fastasc.detect("m.npz", "night/b.wav")[0].start


def test_an_interrupted_run_goes_on(files, monkeypatch):
    from fastasc.cli.detect import Raven

    whole, lines, read = (
        run("detect", "m.npz", "night", "--format", "raven").stdout,
        Raven.lines,
        [],
    )

    def stop_once(self, recording):
        read.append(recording.path.name)
        if len(read) == 2:
            raise KeyboardInterrupt
        return lines(self, recording)

    monkeypatch.setattr(Raven, "lines", stop_once)
    run("detect", "m.npz", "night", "-o", "all.txt", code=130)
    run("detect", "m.npz", "night", "-o", "all.txt")
    assert read[1:] == ["b.wav", "b.wav"]
    assert (files / "all.txt").read_text() == whole


def test_events_are_cut_out_as_clips(files):
    event = fastasc.detect("m.npz", "night", clips="cut")[-1]
    assert sorted(path.parent.name for path in files.glob("cut/*/*")) == ["=whistle", *["hum"] * 3]
    clip, rate = soundfile.read(f"cut/hum/b_{event.start:.3f}-{event.end:.3f}.wav")
    assert len(clip) / rate == pytest.approx(event.seconds, abs=1e-4)
    assert_allclose(clip, soundfile.read("night/b.wav")[0][int(event.start * rate) :][: len(clip)])
    with pytest.raises(InputError, match="cut exists"):
        fastasc.detect("m.npz", "night", clips="cut")


def test_recordings_of_one_name_keep_their_own_clips(model, tmp_path):
    for name in ("a/b.flac", "a/b.wav", "a_b.wav"):
        (path := tmp_path / "night" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, recording(MARKED[:1], seconds=3), RATE)
    fastasc.detect(model, tmp_path / "night", clips=tmp_path / "cut")
    names = {path.name.rpartition("_")[0] for path in tmp_path.glob("cut/hum/*")}
    assert names == {"a_b", "a_b~2", "a_b~3"}


def test_raven_has_the_channel_that_was_searched(files):
    soundfile.write("two.wav", np.c_[recording([]), recording(MARKED)], RATE)
    _, *rows = run(
        "detect", "m.npz", "two.wav", "--channel=2", "--format=raven"
    ).stdout.splitlines()
    assert [row.split("\t")[2] for row in rows] == ["2"] * len(MARKED)


def test_no_classifier_recipe_is_printed_for_a_detector(model):
    for options in ({"task": "events"}, {"source": model}):
        with pytest.raises(InputError, match="A detector's recipe follows"):
            fastasc.info(recipe="default", **options)


def test_a_plot_shows_the_events_of_a_stretch(files):
    pytest.importorskip("matplotlib")
    run("detect", "m.npz", "night/20240514_233000.wav", "--plot", "a.svg", "--between", 0.5, 2.5)
    picture = (files / "a.svg").read_text()
    assert "hum" in picture and "whistle" not in picture


def test_eval_scores_what_detect_finds(files):
    rows = "night/b.wav,1,1.6,hum\nnight/b.wav,6,7,hum\n"
    (files / "t.csv").write_text(f"filename,onset,offset,label\n{rows}")
    scores = json.loads(run("eval", "m.npz", "t.csv", "--json").stdout)
    assert (scores["event_f1"], scores["false_alarms_per_hour"]) == (2 / 3, 0)
    assert "Event F1 66.7 %" in run("eval", "m.npz", "t.csv").stdout


def test_crossval_tests_each_recording_once():
    result = fastasc.crossval(annotated(2), **QUICK)
    assert (result.folds, result.pooled.overall.events.marked) == ((1, 2), 4)
    assert result.to_dict()["event_f1"] == result.pooled.event_f1 > 0.7


def test_isolated_clips_and_a_background_make_a_detector(files):
    for label, hertz in PITCHES.items():
        (files / "clips" / label).mkdir(parents=True)
        for n in range(3):
            padded = np.pad(tone(hertz, 0.5 + n / 7), 4000)
            soundfile.write(f"clips/{label}/{n}.wav", padded, RATE)
    with pytest.raises(InputError, match="--background"):
        fastasc.train("clips", task="events")
    (files / "clips/quiet").mkdir()
    soundfile.write("clips/quiet/a.wav", recording([]), RATE)
    model = fastasc.train("clips", background="clips/quiet", **QUICK)
    assert_finds(fastasc.detect(model, recording(MARKED, seed=9), RATE), MARKED)


def test_one_long_recording_is_cut_to_fit_the_thresholds():
    from fastasc.learning.remix import Scene, Span
    from fastasc.learning.splits import Split

    spans = [Span(100 * n + 20, 100 * n + 60, 0) for n in range(10)]
    (heard,), (held_out,) = fit_detector._parted(
        [Scene(np.zeros((1000, 8)), spans)], Split(np.arange(1))
    )
    assert (len(heard.frames), heard.spans) == (790, spans[:8])
    assert (len(held_out.frames), held_out.spans) == (210, [(30, 70, 0), (130, 170, 0)])


def test_the_front_end_follows_the_events():
    from fastasc.workflows.recipes import configure

    def front_end(dataset):
        return configure(dataset.clips, "default", None, None, None)[0].front_end

    bats = annotated(1, rate=192000, pitches={"hum": 300, "=whistle": 45000})
    assert [front_end(d).sample_rate for d in (bats, annotated(1, rate=48000))] == [192000, 16000]
    clicks = Dataset.from_arrays([recording([])], [[Event(1, 1.02, "click")]], RATE)
    assert front_end(clicks).hop_length * 5 < front_end(annotated(1)).hop_length
    padded = Dataset.from_arrays([np.pad(tone(900, 0.02), RATE)], ["click"], RATE)
    assert front_end(padded.for_task("events")) == front_end(clicks)


def test_a_long_steady_sound_among_short_ones_does_not_become_background():
    def marked(seconds):
        short = [Event(start, start + 0.5, "=whistle") for start in (1, 3, 5, 25, 27)]
        return sorted([*short, Event(8, 8 + seconds, "hum")])

    sounds = [recording(marked(seconds), 30, seconds) for seconds in (9, 12, 14)]
    model = fastasc.train(Dataset.from_arrays(sounds, map(marked, (9, 12, 14)), RATE), **QUICK)
    assert_finds(fastasc.detect(model, recording(marked(11), 30), RATE), marked(11))


def test_a_detector_takes_over_another_and_learns_a_taxonomy(model):
    taxonomy = fastasc.Taxonomy([("hum", "low"), ("=whistle", "high")])
    options = {"source": model, "recipe": "hierarchical", "taxonomy": taxonomy, "epochs": 2}
    taken = fastasc.train(annotated(1), **options)
    assert taken.recipe.stages[0].levels == [0, 1]
    assert_finds(fastasc.detect(taken, recording(MARKED, seed=9), RATE), MARKED)


def test_a_resumed_run_ends_on_the_same_detector(model, tmp_path, monkeypatch):
    def interrupt(task, done, total):
        if task == "Training" and done > 70:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 1e-9)
    with pytest.raises(KeyboardInterrupt):
        fastasc.train(annotated(), tmp_path / "m.npz", progress=interrupt, **QUICK)
    fastasc.train(annotated(), tmp_path / "m.npz", resume=True, **QUICK)
    resumed = fastasc.load(tmp_path / "m.npz")
    assert_identical(resumed.network, model.network)
    assert resumed.head == model.head


def test_onnx_gives_each_rows_probabilities(model, files):
    pytest.importorskip("onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(fastasc.export(model, "m.onnx"))
    for sound in (recording(MARKED)[:-123], recording([])[:50]):
        logits = model.features(sound, RATE, layer=2)
        assert_allclose(
            session.run(None, {"waveform": sound})[0], 1 / (1 + np.exp(-logits)), atol=2e-4
        )


def test_a_model_is_asked_only_what_it_can_answer(model):
    with pytest.raises(InputError, match="Use `fastasc detect`"):
        fastasc.predict(model, [recording([])], RATE)
    clips = Dataset.from_arrays([tone(300, 1), tone(900, 1)], ["a", "b"], RATE)
    with pytest.raises(InputError, match="scored on annotated recordings"):
        fastasc.evaluate(model, clips)
    with pytest.raises(InputError, match="multiscale rows"):
        fastasc.train(annotated(1), recipe="dnn")
