"""Every backend makes a detector's rows as the reference does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.multiscale import MultiscaleLayout, Pool, Pools
from fastasc.backend.values import Clips
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.rows import Multiscale
from tests import reference
from tests.backend.cases import assert_close, host_clips, noise, random_clips


@pytest.mark.parametrize("stride", [1, 3])
def test_each_kind_of_pool_agrees_with_the_reference(backend, stride):
    kinds = ("mean", "root", "max", "min", "flux", "rise", "fall")
    pools = Pools(
        tuple(Pool(k, range(i, 41 + i), i - 5, 4, 2) for i, k in enumerate(kinds)), stride
    )
    frames = Clips.packed(np.abs(noise(78, 47)), [1, 70, 7]).take([2, 0, 1])
    for clip, rows in enumerate(host_clips(backend, backend.pool_frames(frames, pools))):
        assert_close(rows, reference.pool_frames(frames[clip], pools), atol=2e-6)


@pytest.mark.parametrize("bands", [8, 24])
def test_rows_agree_with_the_reference(backend, bands):
    layout, frames = MultiscaleLayout(bands, 2), Clips.packed(2 * noise(150, bands), [1, 140, 9])
    found = host_clips(backend, layout.rows(frames, backend.pool_frames, backend.contrasts))
    for clip, rows in enumerate(found):
        expected = layout.rows(frames[clip], reference.pool_frames, reference.contrasts)
        assert_close(rows, expected, atol=2e-5)


def test_a_pool_must_find_its_columns(backend):
    with pytest.raises(InputError, match="read 6 columns"):
        backend.pool_frames(random_clips((3,), 5), Pools((Pool("mean", range(6)),)))


def rows_of(frames, block, background_cells=128):
    kind, parts = Multiscale(16, 3, background_cells), []
    halo = kind.halo()
    for start in range(0, len(frames), block):
        batch = Batch.single(frames[start : start + block], last=start + block >= len(frames))
        if len((batch := halo.around(batch, np.concatenate)).values):
            parts.append(kind.of(CpuBackend(), batch).values)
    return np.concatenate(parts)


@pytest.mark.parametrize(("block", "cells"), [(100, 128), (701, 128), (500, 300)])
def test_blocks_give_the_rows_of_the_whole(block, cells):
    frames = noise(2000, 16).cumsum(axis=0)
    assert_array_equal(rows_of(frames, block, cells), rows_of(frames, 2000, cells))


def test_the_gain_changes_no_row():
    frames = 2 * noise(600, 16)
    assert_close(rows_of(frames - 7, 600), rows_of(frames, 600), atol=1e-4)
