import os

import numpy as np
import pytest

from fastasc.data.frame_files import frame_blocks
from fastasc.errors import InputError

FRAMES = np.arange(60, dtype=np.float32).reshape(20, 3)


def read(path):
    return np.concatenate(list(frame_blocks(path, dims=3, size=7)))


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_real_matrix_is_read_as_float32(tmp_path, dtype, order):
    np.save(tmp_path / "a.npy", FRAMES.astype(dtype, order=order))
    np.testing.assert_array_equal(read(tmp_path / "a.npy"), FRAMES, strict=True)


def test_a_vector_is_one_frame(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES[1])
    np.testing.assert_array_equal(read(tmp_path / "a.npy"), FRAMES[1:2], strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (FRAMES.T, "transposed"),
        (np.zeros(16000), r"shape \(16000,\)"),
        (FRAMES[:0], r"shape \(0, 3\)"),
        (FRAMES.astype(complex), "complex"),
        (FRAMES.astype(object), "not a whole .npy file of numbers"),
        (np.where(FRAMES == 28, np.nan, FRAMES), "Frame 9 "),
        (np.where(FRAMES == 28, -np.inf, FRAMES), "Frame 9 "),
    ],
)
def test_other_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize("length", [0, 5, 50, 200])
def test_a_cut_file_is_refused(tmp_path, length):
    np.save(path := tmp_path / "a.npy", FRAMES)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole"):
        read(path)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_file_that_is_cut_while_it_is_read_is_refused(tmp_path, order):
    np.save(path := tmp_path / "a.npy", np.ones((100_000, 3), order=order))
    blocks = frame_blocks(path, dims=3, size=50_000)
    next(blocks)
    os.truncate(path, 200)
    with pytest.raises(InputError, match="cut short while"):
        next(blocks)
