"""Degraded copies of training rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import signal

import fastasc
from fastasc.augment.copies import Augmentation
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.values import Clips
from fastasc.data.dataset import Clip
from fastasc.frontend.blocks import Batch
from fastasc.frontend.logmel import DEFAULT_FRONT_END
from fastasc.learning.examples import collect_examples

LENGTHS = 30, 0, 950, 3


def examples_of(backend, lengths, most, size=9):
    """Of clips in blocks of ``most`` frames. A clip's frames follow from its length."""
    frames = [np.random.default_rng(n).normal(-8, 2, (n, 60)).astype(np.float32) for n in lengths]
    batches = Batch(np.concatenate(frames), np.array(lengths)).split(most)
    halo, make = DEFAULT_FRONT_END.rows.halo(), Augmentation.of(DEFAULT_FRONT_END, size).rows_of
    rows = (DEFAULT_FRONT_END.rows_of(backend, batch, halo, make) for batch in batches)
    clips = [Clip(f"{length}.wav", "a") for length in lengths]
    return collect_examples(backend, clips, rows)[0]


def test_a_clips_copies_depend_on_neither_its_neighbours_nor_its_blocks(backend):
    together, in_blocks = (examples_of(backend, LENGTHS, most) for most in (9999, 170))
    assert together.copies.lengths.tolist() == [16, 16 + 2 * 7, 8]
    for place, length in enumerate(filter(None, LENGTHS)):
        alone = examples_of(backend, [length], 9999)
        for other in together, in_blocks:
            for kind in "frames", "copies":
                ours, theirs = getattr(alone, kind)[0], getattr(other, kind)[place]
                assert_array_equal(backend.to_host(ours), backend.to_host(theirs))


def test_a_short_window_always_holds_some_of_its_sound():
    augmentation = Augmentation.of(replace(DEFAULT_FRONT_END, texture=20), 9)
    windows = Clips.single(np.zeros((3, 60), np.float32)).take([0] * 500)
    kept, changes = augmentation.drawn(windows, np.arange(500, dtype=np.uint64))
    assert kept.lengths.min() == 1 and changes.lengths.max() == 20


def test_copies_differ_from_each_other_and_stay_with_their_clip():
    examples = examples_of(CpuBackend(), LENGTHS, 9999)
    assert len(np.unique(examples.copies[1], axis=0)) == 30
    assert_array_equal(examples.at(np.array([2, 1])).copies[1], examples.copies[1])


def test_half_the_clips_of_a_very_large_set_have_a_copy_however_they_are_batched():
    together, apart = (examples_of(CpuBackend(), range(20, 120), n, 50_000) for n in (9999, 120))
    assert 35 < np.count_nonzero(together.copies.starts != together.frames.starts) < 65
    for clip in range(100):
        assert_array_equal(together.copies[clip], apart.copies[clip])


@pytest.mark.parametrize("window", [1, 2, 5, 25, 200])
def test_every_copy_holds_some_of_its_sound(window):
    augmentation = Augmentation.of(replace(DEFAULT_FRONT_END, texture=window), 9)
    lengths = np.random.default_rng(0).integers(1, window + 1, 3000)
    windows = Clips(np.zeros((window, 60), np.float32), 0 * lengths, lengths)
    parts, changes = augmentation.drawn(windows, np.arange(3000, dtype=np.uint64))
    changes.check(parts)
    assert parts.lengths.min() >= 1 and changes.lengths.max() <= window


def test_some_copies_are_excerpts_and_some_repeat_their_sound():
    windows = Clips.single(np.zeros((40, 60), np.float32)).take([0] * 1000)
    augmentation = Augmentation.of(DEFAULT_FRONT_END, 9)
    parts, changes = augmentation.drawn(windows, np.arange(1000, dtype=np.uint64))
    assert 0.1 < np.mean(changes.lengths < 40) < 0.25
    assert 0.1 < np.mean(changes.delays + changes.periods < changes.lengths) < 0.25
    assert (parts.starts + parts.lengths <= 40).all()


def test_classes_that_differ_only_in_a_slight_colour_are_not_blurred():
    def sound(label, seed):
        """Less apart than the microphones of the copies are."""
        noise = np.random.default_rng([label, seed]).normal(0, 0.05, 16000)
        return signal.lfilter([1, 0, 0.1 * label], [1], noise)

    waveforms = [sound(label, seed) for label in range(4) for seed in range(10)]
    data = fastasc.Dataset.from_arrays(waveforms, np.repeat([*"abcd"], 10), sample_rate=16000)
    tests = [sound(label, seed) for label in range(4) for seed in range(50, 60)]
    answers = fastasc.predict(fastasc.train(data, device="cpu"), tests, 16000, max_novelty=None)
    right = [answer.label for answer in answers] == np.repeat([*"abcd"], 10)
    assert right.mean() > 0.8  # the network alone gets half


@pytest.fixture(scope="module")
def pulsing():
    """Noise that pulses slowly or quickly, and is a little brighter if quickly."""

    def sound(quick, seed):
        rng = np.random.default_rng([quick, seed])
        noise = signal.lfilter([1], [1, -0.4 if quick else -0.7], rng.normal(0, 0.03, 16000))
        hertz = (9 if quick else 4) * rng.uniform(0.9, 1.1)
        return noise * (1.2 + np.sin(2 * np.pi * hertz * np.arange(16000) / 16000))

    waveforms = [sound(quick, seed) for quick in (0, 1) for seed in range(10)]
    data = fastasc.Dataset.from_arrays(waveforms, ["slow"] * 10 + ["quick"] * 10, sample_rate=16000)
    return sound, fastasc.train(data, device="cpu")


@pytest.mark.parametrize(
    "change",
    [
        lambda x: signal.resample(signal.resample(x, 8000), 16000),
        lambda x: signal.sosfilt(signal.butter(4, [300, 3400], "band", fs=16000, output="sos"), x),
        lambda x: x + np.random.default_rng(0).normal(0, x.std() / 3, len(x)),
        lambda x: np.pad(x, 16000) + np.random.default_rng(0).normal(0, 3e-4, 48000),
    ],
    ids=["upsampled", "telephone", "noise", "padded"],
)
def test_the_default_model_keeps_its_answers_on_another_channel(pulsing, change):
    sound, model = pulsing
    tests = [change(sound(quick, seed)) for quick in (0, 1) for seed in (50, 51)]
    answers = fastasc.predict(model, tests, 16000, max_novelty=None)
    assert [answer.label for answer in answers] == ["slow", "slow", "quick", "quick"]
