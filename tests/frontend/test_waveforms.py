import librosa
import numpy as np
import pytest

import fastasc
from fastasc.benchmark import plain
from fastasc.data.dataset import sounds_of
from fastasc.frontend.waveforms import mfcc, textures
from fastasc.learning.built_in import default
from fastasc.workflows.job import Job
from tests.sounds import tone


def test_logmel_is_librosas():
    samples = tone(440)
    options = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 64}
    power = librosa.feature.melspectrogram(y=samples.astype(np.float64), sr=16000, **options)
    frames = fastasc.logmel(samples, 16000, **options)
    assert (type(frames), frames.dtype) == (np.ndarray, np.float32)
    np.testing.assert_allclose(frames, np.log(power + 1e-10).T, atol=1e-3)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({}, {"n_fft": 1024, "win_length": 640}),
        ({"n_fft": 2048}, {"n_fft": 2048}),
        ({"n_fft": 512}, {"n_fft": 512}),
        ({"win_length": 400}, {"n_fft": 1024, "win_length": 400}),
    ],
)
def test_the_window_follows_n_fft_when_only_that_is_given(given, meant):
    samples = tone(440).astype(np.float64)
    power = librosa.feature.melspectrogram(y=samples, sr=16000, hop_length=320, n_mels=40, **meant)
    expected = np.log(power + 1e-10).T
    np.testing.assert_allclose(fastasc.logmel(samples, 16000, **given), expected, atol=1e-3)


@pytest.mark.parametrize("function", [fastasc.logmel, fastasc.mfcc])
def test_empty_mel_bands_get_a_warning(function):
    with pytest.warns(UserWarning, match="Empty filters"):
        filters = librosa.filters.mel(sr=16000, n_fft=128, n_mels=128)
    empty = np.sum(~filters.any(axis=1))
    with pytest.warns(UserWarning, match=f"{empty} of the 128 mel bands are empty"):
        function(tone(440), 16000, n_fft=128, n_mels=128)


def test_mfccs_are_librosas():
    samples = tone(440)
    options = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 30, "fmin": 50}
    power = librosa.feature.melspectrogram(y=samples.astype(np.float64), sr=16000, **options)
    static = librosa.feature.mfcc(S=librosa.power_to_db(power + 1e-10, top_db=None), n_mfcc=13)
    expected = np.vstack([static, *(librosa.feature.delta(static, order=n) for n in (1, 2))]).T
    for deltas, width in [(True, 39), (False, 13)]:
        rows = mfcc(samples, 16000, n_mfcc=13, deltas=deltas, **options)
        np.testing.assert_allclose(rows, expected[:, :width], atol=1e-3)


def test_more_mfccs_than_bands_are_refused():
    with pytest.raises(fastasc.InputError, match=r"With 12 bands, n_mfcc .* 1 to 12"):
        mfcc(tone(440), 16000, n_mels=12)


def test_resampling_keeps_a_tones_pitch_and_phase():
    def sine(rate):
        return np.sin(2 * np.pi * 1000 * np.arange(rate // 2) / rate)

    resampled = fastasc.resample(sine(44100), 44100, 16000)
    np.testing.assert_allclose(resampled[200:-200], sine(16000)[200:-200], atol=1e-3)


def test_any_float_type_or_stride_is_taken():
    samples = tone(440)
    strided = np.repeat(samples.astype(">f8"), 2)[::2]
    np.testing.assert_array_equal(fastasc.logmel(strided, 16000), fastasc.logmel(samples, 16000))


@pytest.mark.parametrize(
    ("samples", "message"),
    [(np.zeros(9, np.int16), "32768"), (np.zeros((9, 2)), "channels"), (np.zeros(0), "empty")],
)
def test_what_is_not_a_mono_waveform_is_refused(samples, message):
    with pytest.raises(fastasc.InputError, match=message):
        fastasc.logmel(samples, 16000)


def test_textures_are_the_rows_that_the_default_recipe_reads():
    samples, front_end = tone(440, 7, 44100), default().front_end
    job = Job.open("cpu", None, "auto", None, None)
    (rows,) = job.rows(front_end, sounds_of([samples], 44100))
    np.testing.assert_array_equal(textures(samples, 44100), rows.values)


def test_textures_are_of_windows_that_overlap_by_half_and_keep_silence():
    samples, front_end = tone(440, 1), fastasc.LogMel(texture=20, dynamic_range=0)
    samples[:8000] = 0
    frames = fastasc.logmel(samples, 16000)
    expected = [plain.texture(frames[first : first + 20]) for first in (0, 10, 20, 30, 31)]
    np.testing.assert_allclose(textures(samples, 16000, front_end=front_end), expected, atol=1e-3)
    with pytest.raises(fastasc.InputError, match="with a texture"):
        textures(samples, 16000, front_end=fastasc.LogMel())


BATCHED = [
    lambda samples: fastasc.logmel(samples, 16000),
    lambda samples: mfcc(samples, 16000),
    lambda samples: mfcc(samples, 16000, deltas=False),
    lambda samples: fastasc.resample(samples, 16000, 11025),
    lambda samples: textures(samples, 16000),
    lambda samples: textures(samples, 22050, front_end=fastasc.LogMel(texture=6)),
]


@pytest.mark.parametrize("function", BATCHED)
def test_a_batch_gives_what_each_clip_gives_alone(function):
    clips = np.random.default_rng(0).normal(0, 0.1, (3, 5000))
    np.testing.assert_array_equal(function(clips), [function(clip) for clip in clips])
    unequal = [clips[0], clips[1, :1], clips[2, :777]]
    for together, clip in zip(function(unequal), unequal, strict=True):
        np.testing.assert_array_equal(together, function(clip))


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((900, 2)).tolist(), "channels"),
        ([np.zeros(900), np.zeros(0)], "clip 1"),
        ([np.zeros(900), np.zeros((900, 2))], "channels"),
        (np.zeros((0, 900)), "empty"),
        (["a.wav", "b.wav"], "not a path"),
    ],
)
def test_what_is_not_a_batch_of_waveforms_is_refused(samples, message):
    with pytest.raises(fastasc.InputError, match=message):
        fastasc.logmel(samples, 16000)
