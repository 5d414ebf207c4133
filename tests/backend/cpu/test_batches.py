"""Batches gathered for another device are the reference's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cpu.batches import gather_batches
from tests import reference
from tests.backend.cases import assert_close, noise, random_training


@pytest.mark.parametrize("batch_size", [1, 16, 70])
def test_batches_agree_with_the_reference_across_epochs(batch_size):
    training = random_training(batch_size=batch_size, context=7)
    inputs, clips = gather_batches(training, first_step=2, steps=7)
    assert (inputs.dtype, clips.dtype) == (np.float32, np.int32)
    trainer = reference.Trainer(training)
    for step, rows in enumerate(np.split(np.arange(7 * batch_size), 7), start=2):
        windows, shown, _, masks = trainer.batch(step)
        missing = (0, batch_size - len(shown))
        assert_close(inputs[rows], np.pad(windows * masks[0], (missing, (0, 0))), rtol=1e-6)
        assert_array_equal(clips[rows], np.pad(shown, (missing, (0, 0)), constant_values=-1))


def test_augmented_batches_agree_with_the_reference():
    training = random_training(batch_size=60, mixup=0.7, jitter=noise(5), dropout=(0.0, 0.0))
    inputs, clips = gather_batches(training, first_step=3, steps=1)
    windows, shown, *_ = reference.Trainer(training).batch(3)
    assert_close(inputs, windows, atol=1e-5)
    assert_array_equal(clips, shown)
    assert (clips[:, 0] != clips[:, 1]).any()


def test_no_steps_give_no_rows():
    inputs, clips = gather_batches(random_training(), first_step=0, steps=0)
    assert (inputs.shape, clips.shape) == ((0, 15), (0, 2))
