"""Every backend gives librosa's MFCCs, deltas and accelerations."""

import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastasc.backend import select_backend
from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.values import Clips
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from tests.backend.cases import noise, random_clips
from tests.batches import rows_of

CPU = select_backend("cpu", threads=1)


def by_librosa(frames, coefficients):
    """It refuses a clip of under nine frames, so such a one gets its last frame repeated."""
    padded = np.pad(frames, ((0, max(9 - len(frames), 0)), (0, 0)), "edge").astype(float)
    decibels = librosa.power_to_db(np.exp(padded.T), top_db=None)
    static = librosa.feature.mfcc(S=decibels, n_mfcc=coefficients)
    changes = (librosa.feature.delta(static, order=order) for order in (1, 2))
    return np.vstack([static, *changes]).T[: len(frames)]


def assert_cepstra_like_librosa(backend, bands, coefficients):
    frames = random_clips((1, 5, 8, 9, 10, 57, 112, 113, 230), bands).take(
        [8, 2, 0, 1, 3, 4, 5, 6, 7]
    )
    rows = backend.to_host(backend.cepstra(frames, CepstrumLayout(bands, coefficients)))
    expected = [by_librosa(frames[clip], coefficients) for clip in range(len(frames))]
    assert_allclose(rows, np.concatenate(expected), atol=2e-5)


@pytest.mark.parametrize(("bands", "coefficients"), [(40, 20), (37, 37)])
def test_cepstra_agree_with_librosa(backend, bands, coefficients):
    assert_cepstra_like_librosa(backend, bands, coefficients)


def test_every_instruction_set_agrees_too(build):
    assert_cepstra_like_librosa(build, 40, 37)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(length=st.integers(1, 300), block=st.integers(1, 40))
def test_blocks_give_the_rows_of_the_whole(length, block):
    frames, front_end = noise(length, 6), LogMel(bands=6, cepstra=4)
    rows = rows_of(front_end, *np.split(frames, range(block, length, block)))
    whole = CPU.cepstra(Clips.packed(frames, [length]), front_end.rows.layout)
    assert_array_equal(rows, whole)


def test_a_gain_moves_a_row_as_the_front_end_says():
    frames, front_end = noise(12, 40), LogMel(cepstra=20)
    quiet, loud = (rows_of(front_end, frames + np.float32(np.log(power))) for power in (1, 100))
    assert_allclose(loud - quiet, np.tile(20 * front_end.rows.decibel, (12, 1)), atol=1e-4)


@pytest.mark.parametrize("setting", [{"cepstra": 41}, {"cepstra": 20, "texture": 200}])
def test_cepstra_that_cannot_be_are_refused(setting):
    with pytest.raises(InputError, match="cepstra"):
        LogMel(**setting)
