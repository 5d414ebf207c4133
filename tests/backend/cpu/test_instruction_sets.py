"""Each build of the kernels agrees with the reference, across its tiles."""

import numpy as np
import pytest

from fastasc.backend.cpu.backend import CpuBackend, instruction_sets
from fastasc.backend.filters import MelBank, Polyphase
from fastasc.backend.values import Clips
from fastasc.errors import DeviceError
from fastasc.frontend.filters import mel_bank, polyphase
from tests.backend import test_logmel, test_scores, test_texture, test_training
from tests.backend.cases import (
    assert_clips_score_as_if_alone,
    assert_close,
    assert_logmel_like_reference,
    assert_resamples_like_reference,
    assert_scores_like_reference,
    assert_textures_like_reference,
    assert_trains_like_reference,
    noise,
    random_clips,
    random_network,
    random_training,
)


def test_the_fastest_build_is_the_default():
    assert instruction_sets()[-1] == "baseline"
    description = CpuBackend(threads=1, fp32=True).description
    assert description == f"CPU ({instruction_sets()[0]}, 1 thread, fp32)"


def test_an_unknown_build_is_refused():
    with pytest.raises(DeviceError, match=r"cannot run mmx: use .*baseline"):
        CpuBackend(instruction_set="mmx")


@pytest.mark.parametrize("case", test_training.CASES)
def test_conformance_steps(build, case):
    assert_trains_like_reference(build, random_training(**test_training.CASES[case]))


@pytest.mark.parametrize("case", test_scores.CASES)
def test_conformance_scores(build, case):
    assert_scores_like_reference(build, *test_scores.network_and_frames(case))


@pytest.mark.parametrize("case", test_logmel.CASES)
def test_conformance_frames(build, case):
    bank = mel_bank(test_logmel.RATE, **test_logmel.settings(case))
    assert_logmel_like_reference(build, random_clips((37 * bank.hop + 3, 1, bank.n_fft)), bank)


@pytest.mark.parametrize("case", test_texture.CASES)
def test_conformance_textures(build, case):
    assert_textures_like_reference(build, test_texture.wandering(*test_texture.CASES[case]))


def test_textures_of_every_width_up_to_two_panels(build):
    for bands in range(1, 66):
        assert_textures_like_reference(build, test_texture.wandering((9, 2), bands))


def test_every_way_to_cut_rows_into_tiles(build):
    for rows in range(1, 50):
        assert_trains_like_reference(build, random_training(batch_size=rows), steps=1)


def test_widths_on_both_sides_of_a_panel(build):
    for width in (7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65):
        shape = {"bands": width, "context": 1, "hidden": (width, width), "heads": (width,)}
        assert_trains_like_reference(build, random_training(**shape), steps=2)


def test_every_way_to_cut_panels_into_groups(build):
    for width in range(24, 560, 24):
        network = random_network(hidden=(70, width))
        assert_scores_like_reference(build, network, random_clips((1, 3), network.bands))


@pytest.mark.parametrize("batch_size", [100, 300])
def test_a_network_of_many_blocks(build, batch_size):
    shape = {"lengths": (250, 180), "bands": 40, "context": 11, "hidden": (500, 290)}
    # With this seed no unit is so near ReLU's kink that float32 and float64 take different sides.
    training = random_training(**shape, heads=(15, 3), batch_size=batch_size, seed=9)
    assert_trains_like_reference(build, training, steps=2, rate=0.005)


@pytest.mark.parametrize("bias", [-10, 0, 10], ids=["none", "half", "all"])
@pytest.mark.parametrize("batch_size", [31, 33, 64, 65])
def test_zeros_are_skipped_whatever_share_of_units_is_active(build, bias, batch_size):
    shape = {"lengths": (70,), "bands": 43, "hidden": (129, 161), "dropout": (0.0,) * 3}
    training = random_training(**shape, batch_size=batch_size)
    for layer in training.network.layers[:-1]:
        layer.bias[:] += bias
        layer.weights[:] /= 10
    assert_trains_like_reference(build, training, steps=1)


def test_clips_that_span_batches(build):
    network = random_network(hidden=(40,), heads=(37,))
    assert_scores_like_reference(build, network, random_clips((700, 3, 1, 401), network.bands))


def test_scores_do_not_depend_on_the_batch_or_on_earlier_calls(build):
    network = random_network(bands=90, hidden=(129, 70), heads=(37,))
    assert_clips_score_as_if_alone(build.classifier(network), random_clips((1, 1, 2, 9, 300), 90))


def test_starts_and_lengths_may_be_strided(build):
    def every_other(clips):
        return Clips(clips.values, clips.starts[::2], clips.lengths[::2])

    samples, frames = every_other(random_clips((90, 5, 70))), random_clips((9, 5, 7), 5)
    assert_scores_like_reference(build, random_network(), every_other(frames))
    assert_textures_like_reference(build, every_other(frames))
    assert_resamples_like_reference(build, samples, polyphase(3, 2))
    bank = mel_bank(test_logmel.RATE, **test_logmel.settings("odd"))
    assert_logmel_like_reference(build, samples, bank)


def test_every_small_fft_size(build):
    for n_fft in range(2, 130):
        bins = np.eye(n_fft // 2 + 1, dtype=np.float32)
        bank = MelBank(noise(n_fft, seed=n_fft), 1 + n_fft // 3, bins)
        assert_logmel_like_reference(build, random_clips((2 * n_fft,)), bank)


@pytest.mark.parametrize("n_fft", [4 * 97, 551, 1103, 1764, 2048, 2206, 4096, 16_384])
def test_large_fft_sizes(build, n_fft):
    bank = mel_bank(44_100, n_fft=n_fft, win_length=n_fft - 5, hop_length=n_fft // 2, n_mels=64)
    assert_logmel_like_reference(build, random_clips((3 * n_fft,)), bank)


def test_the_logarithm_is_accurate_over_its_range(build):
    amplitudes = np.geomspace(1e-8, 1e18, 5000, dtype=np.float32)
    bank = MelBank(np.float32([0, 1]), 1, np.float32([[1, 0]]))
    logs = build.logmel(Clips.packed(amplitudes, [5000]), bank).values[:-1, 0]
    assert_close(logs, np.log(np.float64(amplitudes) ** 2 + 1e-10), rtol=2e-7, atol=2e-7)


@pytest.mark.parametrize("rates", [(44_100, 16_000), (48_000, 16_000), (8000, 11_025)], ids=str)
def test_resampling_over_several_tasks(build, rates):
    assert_resamples_like_reference(build, random_clips((30_001, 1, 999)), polyphase(*rates))


def test_random_polyphase_filters(build):
    rng = np.random.default_rng(0)
    for _ in range(30):
        up, down, taps = rng.integers(1, (300, 300, 70)).tolist()
        resampler = Polyphase(noise(up, taps) / taps, down, lead=int(rng.integers(taps)))
        assert_resamples_like_reference(build, random_clips(rng.integers(1, 900, 3)), resampler)
