"""Every backend sums up a window of frames as the reference does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.texture import DYNAMICS, LONGEST_WINDOW, MOST_BANDS, STATISTICS, TextureLayout
from fastasc.backend.values import Clips
from fastasc.benchmark import plain
from fastasc.errors import InputError
from tests.backend.cases import assert_close, assert_textures_like_reference, noise, textures

CASES = {
    "typical": ((200, 200), 60),
    "one frame": ((1, 1), 7),
    "lengths around the spans": ((2, 3, 16, 31, 32, 33, 65), 8),
    "one band": ((40, 1), 1),
    "fewer bands than a ripple spans": ((40,), 4),
    "most bands": ((5, 34), MOST_BANDS),
    "longest window": ((LONGEST_WINDOW, 3), 5),
}


def wandering(lengths, bands):
    """Like log-mel frames: far below zero, with a slope across bands and a level that drifts."""
    level = noise(sum(lengths), 1, seed=2).cumsum(axis=0) / 5
    slope = np.linspace(-4, -12, bands, dtype=np.float32)
    return Clips.packed(noise(sum(lengths), bands, seed=1) + level + slope, lengths)


def statistics(backend, window):
    """Each statistic's values for the groups of bands, by its name."""
    (row,) = textures(backend, Clips.packed(np.array(window, np.float32), [len(window)]))
    by_group = row[2 * window.shape[1] :].reshape(len(STATISTICS), -1)
    return dict(zip(STATISTICS, by_group, strict=True))


@pytest.mark.parametrize("case", CASES)
def test_textures_agree_with_the_reference(backend, case):
    assert_textures_like_reference(backend, wandering(*CASES[case]))


@pytest.mark.parametrize("case", ["typical", "one frame", "one band", "most bands"])
def test_textures_under_a_power_law_agree_with_the_reference(backend, case):
    assert_textures_like_reference(backend, wandering(*CASES[case]), exponent=0.15)


def test_textures_stay_in_float32_beside_a_bf16_network(bf16_backend):
    assert_textures_like_reference(bf16_backend, wandering((50, 7), 10))


def test_windows_may_overlap_and_be_held(backend):
    frames = wandering((60,), 10).values
    windows = Clips(frames, np.array([20, 0, 10, 20]), np.array([40, 40, 25, 40]))
    assert_textures_like_reference(backend, windows)
    assert_array_equal(textures(backend, backend.hold(windows)), textures(backend, windows))


def test_a_gain_moves_a_texture_along_the_level_direction(backend):
    quiet = wandering((70, 1), 20)
    loud = Clips.packed(quiet.values + 3, quiet.lengths)
    moves = textures(backend, loud, dynamics=True) - textures(backend, quiet, dynamics=True)
    assert_close(moves, [3 * TextureLayout(20, dynamics=True).level_direction] * 2, atol=5e-5)


def test_reversing_time_flips_the_asymmetry(backend):
    sawtooth = np.outer(-(np.arange(400) % 80), [0.05, 0.1, 0.2, 0.3])
    decaying, swelling = statistics(backend, sawtooth), statistics(backend, sawtooth[::-1])
    for name in ("asymmetry 1", "asymmetry 4", "asymmetry 16"):
        assert (decaying[name] > 0.3).all()
        # Only the change at the first frame has no mirror image.
        assert_close(swelling[name], -decaying[name], atol=0.01)


@pytest.mark.parametrize("frames", [1, 50])
def test_a_constant_window_rests_on_the_floors(backend, frames):
    for name, values in statistics(backend, np.full((frames, 7), -23.02585)).items():
        floor = np.log(0.02) if name.startswith(("deviation", "ripple", "change")) else 0
        assert_close(values, [floor] * 3, atol=1e-6)


def dynamics(backend, window):
    (row,) = textures(backend, Clips.single(np.array(window, np.float32)), dynamics=True)
    return dict(zip(DYNAMICS, row[-len(DYNAMICS) :], strict=True))


@pytest.mark.parametrize("exponent", [0, 0.15])
@pytest.mark.parametrize("case", CASES)
def test_dynamics_follow_the_same_texture_and_agree_with_the_reference(backend, case, exponent):
    windows = wandering(*CASES[case])
    rows, size = textures(backend, windows, exponent, dynamics=True), len(DYNAMICS)
    assert_array_equal(rows[:, :-size], textures(backend, windows, exponent))
    expected = [plain.dynamics(windows[index], exponent) for index in range(len(windows))]
    assert_close(rows[:, -size:], expected, atol=2e-4)


def test_a_pulse_train_has_its_rhythm_at_its_period(backend):
    found = dynamics(backend, np.outer(np.arange(200) % 50 == 10, [6] * 8) - 10)
    # Of four pulses, three have another a period later. The floor of the energy takes a little.
    assert found.pop("onset rhythm 41") == pytest.approx(4 * 3 / 4, abs=0.01)
    assert all(value < 0.01 for name, value in found.items() if name.startswith("onset"))


def test_a_rising_tone_drifts_upwards_and_a_held_one_persists(backend):
    rising, held = 20 * np.eye(40) - 20, 20 * np.eye(40)[[7] * 40] - 20
    assert dynamics(backend, rising)["centroid drift"] > 3.8
    assert dynamics(backend, rising[::-1])["centroid drift"] < -3.8
    assert abs(dynamics(backend, rising)["ripple 1 persistence 4"]) < 0.01
    assert dynamics(backend, held)["ripple 1 persistence 4"] == pytest.approx(4 * 36 / 40, abs=0.01)


def test_frames_far_below_the_peak_leave_the_dynamics_finite(backend):
    window = np.full((30, 9), -500.0)
    window[12] = 40
    assert_close([*dynamics(backend, window).values()], plain.dynamics(window), atol=2e-4)


def test_a_nan_stays_in_its_own_window(backend):
    windows = wandering((9, 9, 9), 6)
    windows.values[9, 2] = np.nan
    rows = textures(backend, windows, dynamics=True)
    assert np.isnan(rows).any(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize("shape", [(9, 4), (9,), (LONGEST_WINDOW + 1, 3)], ids=str)
def test_windows_that_do_not_fit_the_layout_are_refused(backend, shape):
    with pytest.raises(InputError, match="at most 2048 frames of 3 bands"):
        backend.texture(Clips.packed(noise(*shape), shape[:1]), TextureLayout(3))
