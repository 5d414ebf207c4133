import shutil

import numpy as np
import pytest
import soundfile

import fastasc
from fastasc import InputError
from fastasc.data.dataset import Clip
from tests.sounds import SMALL, tone, touch, write


def test_one_sound_in_many_forms_has_one_label(classes, tmp_path):
    for name, rate, channels, subtype in [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("b.WAV", 192000, 8, "PCM_24"),
        ("c.wav", 22050, 2, "IMA_ADPCM"),
        ("d.aiff", 48000, 2, "PCM_16"),
        ("e.flac", 96000, 1, "PCM_24"),
        ("f.ogg", 44100, 2, "VORBIS"),
        ("g.mp3", 32000, 1, "MPEG_LAYER_III"),
    ]:
        samples = np.stack([tone(1500, rate=rate)] * channels, axis=1)
        write(tmp_path / name, samples, rate, subtype=subtype)
    model = fastasc.train(classes, device="cpu")
    assert [each.label for each in fastasc.predict(model, tmp_path)] == ["beep"] * 7


@pytest.mark.parametrize("decision", ["confidence", "votes"])
@pytest.mark.parametrize("length", [1, 100, 900, 70 * 44100])
def test_a_file_of_any_length_scores_as_its_waveform(model, tmp_path, length, decision):
    sweep = np.cos(np.arange(1, length + 1) ** 1.5 / 9000)
    path = write(tmp_path / "a.wav", sweep, 44100, subtype="FLOAT")
    (prediction,) = fastasc.predict(model, path, decision=decision, device="cpu")
    expected = model.probabilities(*soundfile.read(path), decision=decision)
    assert list(prediction.probabilities) == list(model.labels)
    np.testing.assert_allclose(list(prediction.probabilities.values()), expected, atol=1e-5)


def test_votes_count_frames(classes):
    model = fastasc.train(classes, recipe="dnn", settings=SMALL, device="cpu")
    samples = np.concatenate([tone(200, seconds=3), tone(3000, seconds=1)])
    votes = dict(
        zip(model.labels, model.probabilities(samples, 16000, decision="votes"), strict=True)
    )
    assert votes == pytest.approx({"hum": 0.75, "whistle": 0.25, "beep": 0, "drone": 0}, abs=0.015)


def test_silence_has_no_label_and_does_not_outvote_a_sound(model, tmp_path):
    write(tmp_path / "0.wav", np.zeros(16000))
    write(tmp_path / "1.wav", np.pad(tone(450, seconds=0.3), 3200))
    write(tmp_path / "2.wav", np.pad(tone(450, seconds=0.3), 160000))
    silent, short, padded = fastasc.predict(model, tmp_path)
    assert (silent.silent, silent.label, silent.probabilities) == (True, None, {})
    assert padded.label == "drone"
    assert padded.probabilities == pytest.approx(short.probabilities)


@pytest.mark.parametrize(("value", "message"), [(0, "silent"), (np.nan, "NaN")])
def test_a_waveform_without_a_label_is_an_error(model, value, message):
    with pytest.raises(InputError, match=message):
        model.probabilities(np.pad([float(value)], 5000), 16000)


def test_bad_files_do_not_stop_the_good_ones(model, classes, tmp_path):
    touch(tmp_path, "empty.wav")
    paths = [tmp_path / "empty.wav", classes / "hum/0.wav", tmp_path / "missing.wav"]
    assert [(each.label, each.problem) for each in fastasc.predict(model, paths)] == [
        (None, "The file is empty."),
        ("hum", None),
        (None, "No such file or directory."),
    ]


def test_eval_counts_what_predict_says(model, tmp_path):
    for name, hertz in {"hum/a": 200, "hum/b": 1500, "hum/c": 200, "beep/a": 1500}.items():
        write(tmp_path / f"{name}.wav", tone(hertz))
    report = fastasc.eval(model, tmp_path)
    assert (report.clips, report.accuracy) == (4, 0.75)
    assert report.macro_accuracy == pytest.approx((2 / 3 + 1) / 2)
    truths = [p.probabilities[p.path.parent.name] for p in fastasc.predict(model, tmp_path)]
    assert report.log_loss == pytest.approx(-np.log(truths).mean())


def test_eval_stops_at_bad_files_and_unknown_labels(model, tmp_path):
    touch(tmp_path, "hum/empty.wav")
    with pytest.raises(InputError, match="--skip-bad"):
        fastasc.eval(model, tmp_path)
    touch(tmp_path, "humm/empty.wav")
    with pytest.raises(InputError, match=r"does not know 'humm'.*mean 'hum'"):
        fastasc.eval(model, tmp_path)


def test_eval_on_training_clips_is_pointed_out_wherever_they_lie(model, classes, tmp_path):
    with pytest.warns(UserWarning, match="trained on 4 of these 4 clips"):
        fastasc.eval(model, shutil.copytree(classes, tmp_path / "copy"), fold=1)


def test_short_sounds_in_long_silences_have_their_own_fingerprints(tmp_path):
    sounds = [np.pad(tone(hertz, seconds=0.01), (33000, 127000)) for hertz in (200, 450, 200)]
    paths = [write(tmp_path / f"{index}.wav", sound) for index, sound in enumerate(sounds)]
    first, other, copy = (Clip(path, "a").fingerprint for path in paths)
    assert first == copy != other


def test_features_keep_folders_and_finish_the_good_files(tmp_path):
    write(tmp_path / "in/a/x.1.wav", tone(200), subtype="FLOAT")
    touch(tmp_path, "in/a/bad.wav")
    with pytest.raises(InputError, match=r"(?s)Wrote 1 file.*bad\.wav"):
        fastasc.features(tmp_path / "in", tmp_path / "out", device="cpu")
    assert [path.name for path in (tmp_path / "out/a").iterdir()] == ["x.1.npy"]
    frames = np.load(tmp_path / "out/a/x.1.npy")
    np.testing.assert_array_equal(frames, fastasc.logmel(tone(200), 16000, n_mels=60))


def test_features_never_write_two_files_to_one_name(tmp_path):
    touch(tmp_path, "x.wav", "x.flac")
    with pytest.raises(InputError, match="would both be written"):
        fastasc.features(tmp_path, tmp_path / "out")


def test_a_sample_rate_may_be_a_whole_float(model):
    samples = tone(200, rate=44100)
    for function in (model.probabilities, lambda x, rate: fastasc.resample(x, rate, 16e3)):
        np.testing.assert_array_equal(function(samples, 44100.0), function(samples, 44100))
        for rate in (44100.5, np.nan, 0.0, "44100"):
            with pytest.raises(InputError, match="sample_rate must be a whole number"):
                function(samples, rate)


def test_a_file_that_vanishes_before_a_device_is_chosen_is_only_a_bad_file(model, tmp_path):
    (prediction,) = fastasc.predict(model, tmp_path / "gone.wav", device="auto")
    assert "No such file" in prediction.problem


def test_evaluation_takes_only_the_test_split(model, classes, tmp_path):
    first, second, third = sorted((classes / "hum").iterdir())[:3]
    table = tmp_path / "meta.csv"
    table.write_text(f"path,label,split\n{first},hum,train\n{second},hum,train\n{third},hum,test\n")
    with pytest.warns(UserWarning, match="trained"):
        report = fastasc.evaluate(model, table, device="cpu")
    assert report.clips == 1
