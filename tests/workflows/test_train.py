import resource

import numpy as np
import pytest

import fastasc
from fastasc import InputError
from tests.sounds import SMALL, tone, touch, weights_of, write, write_classes


def train(data, **options):
    return fastasc.train(data, **{"settings": SMALL, "device": "cpu"} | options)


def test_only_a_model_is_replaced_without_force_and_never_an_input(classes, tmp_path):
    notes = tmp_path / "notes.npz"
    notes.write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        train(classes, output=notes, progress=lambda *_: pytest.fail("Work has begun."))
    assert notes.read_text() == "mine"
    train(classes, output=notes, epochs=1, force=True)
    train(classes, output=notes, epochs=1, seed=7)
    assert fastasc.load(notes).seed == 7
    for options in ({"output": classes / "hum/0.wav"}, {"output": notes, "source": notes}):
        with pytest.raises(InputError, match="one of the inputs"):
            train(classes, force=True, **options)


@pytest.mark.parametrize("verb", [fastasc.train, fastasc.crossval])
def test_a_plot_is_replaced_only_with_force(classes, tmp_path, verb):
    (plot := tmp_path / "plot.svg").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        verb(classes, plot=plot)
    verb(classes, plot=plot, force=True, settings=SMALL, epochs=1)
    assert "<svg" in plot.read_text("utf-8")


def test_rows_that_a_split_column_marks_as_test_are_not_learnt(tmp_path):
    clips = sorted(write_classes(tmp_path, clips=3, seconds=0.1).glob("*/*.wav"))
    rows = [f"{p},{p.parent.name},{'test' if p.stem == '0' else 'train'}\n" for p in clips]
    (tmp_path / "meta.csv").write_text("path,label,split\n" + "".join(rows))
    assert len(train(tmp_path / "meta.csv", epochs=1).trained_on) == 8


def test_weights_depend_on_the_seed_and_not_on_the_threads(classes):
    first = weights_of(train(classes, threads=1))
    np.testing.assert_array_equal(weights_of(train(classes, threads=2)), first)
    assert not np.array_equal(weights_of(train(classes, seed=1)), first)


def test_epochs_are_passes_over_all_frames_in_every_stage(classes):
    reports = []
    model = train(
        classes,
        recipe="hierarchical",
        taxonomy=classes / "taxonomy.csv",
        epochs=3,
        progress=lambda *r: reports.append(r),
    )
    steps = 3 * 16 * 26 // 32
    assert [(r.name, r.steps) for r in model.history] == [(f"dnn{n}", steps) for n in (1, 2, 3)]
    assert ("Reading", 16, 16) in reports and reports[-1] == ("Training", 3 * steps, 3 * steps)


def test_frame_files_train_as_their_audio_does(classes, tmp_path):
    fastasc.features(classes, tmp_path, device="cpu")
    model, plain = train(tmp_path), SMALL | {"augment": False, "exponent": 0, "dynamics": False}
    np.testing.assert_array_equal(weights_of(model), weights_of(train(classes, settings=plain)))
    assert fastasc.predict(model, tmp_path / "hum/0.npy")[0].label == "hum"
    with pytest.raises(InputError, match=r"trained on \.npy frames"):
        fastasc.predict(model, classes / "hum/0.wav")


def test_frame_files_set_the_number_of_bands(classes, tmp_path):
    fastasc.features(classes, tmp_path, settings={"bands": 13})
    assert train(tmp_path).front_end.bands == 13


def test_padding_with_zeros_does_not_train(tmp_path):
    for name, padding in (("short", 3200), ("long", 64000)):
        for label, hertz in (("a", 300), ("b", 900)):
            for clip in range(2):
                samples = np.pad(tone(hertz, seed=clip), padding)
                write(tmp_path / name / label / f"{clip}.wav", samples)
    np.testing.assert_array_equal(*(weights_of(train(tmp_path / n)) for n in ("short", "long")))


def test_rare_and_short_classes_are_still_learnt(tmp_path):
    """The classes overlap frame by frame, so the common one would win every frame."""
    rng = np.random.default_rng(0)
    means = {"common": (0, 0), "rare": (1, 0), "scarce": (0, 1)}
    for part, counts in (("learn", (100, 3, 3)), ("check", (5, 5, 5))):
        for (label, mean), count in zip(means.items(), counts, strict=True):
            (tmp_path / part / label).mkdir(parents=True)
            for clip in range(count):
                frames = 30000 if (part, label, clip) == ("learn", "common", 0) else 50
                np.save(tmp_path / part / label / f"{clip}.npy", rng.normal(mean, 1, (frames, 2)))
    model = train(tmp_path / "learn", recipe="dnn", settings={"hidden": (16,), "context": 3})
    assert fastasc.eval(model, tmp_path / "check").macro_accuracy == 1


def test_bad_files_are_all_listed_unless_skipped(tmp_path):
    data = write_classes(tmp_path / "data")
    touch(data, "hum/empty.wav")
    (data / "beep/text.wav").write_text("no audio here " * 9)
    with pytest.raises(InputError, match=r"(?s)2 files of 18.*text\.wav.*empty\.wav.*--skip-bad"):
        train(data, output=tmp_path / "m.npz")
    assert not (tmp_path / "m.npz").exists()
    with pytest.warns(UserWarning, match="2 files of 18"):
        model = train(data, skip_bad=True)
    assert len(model.trained_on) == 16


def test_silent_clips_are_left_out_but_not_a_whole_class(tmp_path):
    write(write_classes(tmp_path) / "hum/silent.wav", np.zeros(999))
    with pytest.warns(UserWarning, match=r"silent: .*silent\.wav"):
        assert len(train(tmp_path).trained_on) == 16
    for name in "ab":
        write(tmp_path / f"quiet/{name}.wav", np.zeros(999))
    with pytest.warns(UserWarning), pytest.raises(InputError, match="No clip of 'quiet'"):
        train(tmp_path)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ("a/1 a/2", {}, "two classes"),
        ("bus/1 ferry/1", {"taxonomy": "dcase2016"}, "lacks 'ferry'"),
        ("a/1 b/1", {"recipe": "hierarchical"}, "--taxonomy"),
        ("a/1 b/1", {"recipe": "hierarchy"}, "Did you mean 'hierarchical'"),
        ("a/1 b/1", {"output": "no/such/folder/m.npz"}, "Cannot write"),
        ("a/1 b/1", {"seed": -1}, "seed must be"),
    ],
)
def test_faults_of_the_plan_are_found_before_any_audio_is_read(tmp_path, files, options, message):
    touch(tmp_path, *(f"{name}.wav" for name in files.split()))
    with pytest.raises(InputError, match=message):
        train(tmp_path, **options)


def test_a_full_disk_for_the_frames_names_the_way_out(classes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(OSError, match="Set TMPDIR"):
            train(classes)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_class_of_one_clip_is_pointed_out(tmp_path):
    write(write_classes(tmp_path) / "hmu/0.wav", tone(200))
    with pytest.warns(UserWarning, match="only one clip of 'hmu'"):
        train(tmp_path)
