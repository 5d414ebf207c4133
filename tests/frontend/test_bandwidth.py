"""The default recipe's rate and bands follow the training audio."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal

import fastasc
from fastasc.cli.main import main
from fastasc.frontend.bandwidth import fitted_to
from fastasc.frontend.logmel import DEFAULT_FRONT_END
from tests.sounds import write


def noise(rate, seed, low=0, high=np.inf, level=0.05):
    """Half a second, with nothing outside a band."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(0, level, rate // 2))
    hertz = 2 * np.arange(len(spectrum))
    return np.fft.irfft(spectrum * ((hertz >= low) & (hertz <= high)))


def whine(rate, hertz, level=0.1):
    return level * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def written(folder, **classes):
    """Each class is a rate, and a function from a seed to samples."""
    return {
        label: [write(folder / label / f"{n}.wav", make(9 * place + n), rate) for n in range(6)]
        for place, (label, (rate, make)) in enumerate(classes.items())
    }


def chosen(folder, **classes):
    front_end, _ = fitted_to(DEFAULT_FRONT_END, written(folder, **classes))
    return front_end


def test_classes_that_differ_below_8_khz_keep_the_default(tmp_path):
    hiss = 44100, lambda seed: noise(44100, seed)
    hum = (
        44100,
        lambda seed: whine(44100, 200) + whine(44100, 15700, 0.01) + noise(44100, seed) / 50,
    )
    assert chosen(tmp_path, hiss=hiss, hum=hum) == DEFAULT_FRONT_END


def test_a_faint_whine_over_the_same_loud_noise_widens_the_band_just_enough(tmp_path):
    def machine(level):
        return (
            96000,
            lambda seed: (
                noise(96000, seed, high=2000, level=0.5)
                + noise(96000, seed, level=0.002)
                + whine(96000, 12000, level)
            ),
        )

    front_end = chosen(tmp_path, worn=machine(0.005), new=machine(0))
    assert (front_end.sample_rate, front_end.frame_rate) == (32000, 50)


@pytest.mark.parametrize("upsampled", [False, True])
def test_a_class_from_narrower_recordings_narrows_the_band(tmp_path, upsampled):
    narrow = 8000, lambda seed: noise(8000, seed)
    if upsampled:
        narrow = 16000, lambda seed: signal.resample_poly(noise(8000, seed), 2, 1)
    wide = 16000, lambda seed: noise(16000, seed)
    assert 3000 < chosen(tmp_path, phone=narrow, studio=wide).fmax < 4000


def test_a_class_from_telephone_calls_takes_the_bass_out_too(tmp_path):
    line = signal.butter(4, [300, 3400], "band", fs=16000, output="sos")
    phone = 16000, lambda seed: signal.sosfilt(line, noise(16000, seed))
    front_end = chosen(tmp_path, phone=phone, studio=(16000, lambda seed: noise(16000, seed)))
    assert 300 <= front_end.fmin < 500 and 2500 < front_end.fmax <= 3400


def test_the_band_stays_if_a_class_lies_wholly_above_the_edge(tmp_path):
    low = 16000, lambda seed: noise(16000, seed, high=4000)
    high = 16000, lambda seed: noise(16000, seed, low=5000)
    assert chosen(tmp_path, low=low, high=high) == DEFAULT_FRONT_END


def test_a_merged_corpus_does_not_teach_the_bandwidth_as_the_class(tmp_path):
    def rattle(rate, seed):
        return noise(rate, seed) * (1 + 0.5 * np.sin(2 * np.pi * 8 * np.arange(rate // 2) / rate))

    upsampled = 16000, lambda seed: signal.resample(rattle(8000, seed), 8000)
    written(tmp_path, rattle=upsampled, hiss=(16000, lambda seed: noise(16000, seed)))
    swapped = [rattle(16000, 99), signal.resample(noise(8000, 99), 8000)]
    answers = fastasc.predict(fastasc.train(tmp_path, device="cpu"), swapped, 16000)
    assert [answer.label for answer in answers] == ["rattle", "hiss"]


def test_ultrasound_is_learnt_and_the_choice_is_said_unless_it_was_made_for_it(tmp_path):
    def bat(low):
        return 192000, lambda seed: noise(192000, seed, low, low + 9000) + noise(192000, seed) / 99

    written(tmp_path / "bats", low=bat(25000), high=bat(55000))
    command = ["train", str(tmp_path / "bats"), "-o", str(tmp_path / "m.npz"), "--epochs", "20"]
    assert "up to 96 kHz" in CliRunner().invoke(main, command).stderr
    answers = fastasc.predict(tmp_path / "m.npz", [bat(25000)[1](99), bat(55000)[1](99)], 192000)
    assert [answer.label for answer in answers] == ["low", "high"]
    assert "Bandwidth" not in CliRunner().invoke(main, [*command, "--set", "fmax=7000"]).stderr
    assert fastasc.load(tmp_path / "m.npz").front_end.sample_rate == 16000
