"""The reference is the judge of the kernels, so it is itself checked against other sources."""

import numpy as np
import pytest

from fastasc.benchmark import plain
from tests import reference
from tests.backend.cases import assert_close, random_training


@pytest.mark.parametrize("mixup", [0.0, 0.8])
def test_gradients_agree_with_finite_differences(mixup):
    training = random_training(hidden=(6, 5), heads=(3, 2), batch_size=7, mixup=mixup)
    trainer = reference.Trainer(training)
    _, gradients = trainer.loss_and_gradients(step=0)
    nudge = 1e-6
    for pair, pair_gradients in zip(trainer.parameters, gradients, strict=True):
        for values, gradient in zip(pair, pair_gradients, strict=True):
            slopes = np.empty_like(values)
            for index in np.ndindex(values.shape):
                losses = []
                for change in (nudge, -2 * nudge):
                    values[index] += change
                    losses.append(trainer.loss_and_gradients(step=0)[0] / 7)
                values[index] += nudge
                slopes[index] = (losses[0] - losses[1]) / (2 * nudge)
            assert_close(gradient, slopes, atol=1e-8)


@pytest.mark.parametrize("count", [1, 2, 4, 5, 16, 17, 1000])
def test_an_epoch_shows_each_frame_once(count):
    order = [reference.shuffled(position, count, seed=3, epoch=1) for position in range(count)]
    assert sorted(order) == list(range(count))


def test_orders_of_partners_and_of_other_epochs_and_seeds_are_unrelated():
    orders = [
        [reference.shuffled(at, 2000, seed, epoch, partner=partner) for at in range(2000)]
        for seed, epoch, partner in [(0, 0, False), (0, 1, False), (1, 0, False), (0, 0, True)]
    ]
    assert_close(np.corrcoef([range(2000), *orders]), np.eye(5), atol=4 / 2000**0.5)


def test_masks_drop_their_share_independently():
    masks = [
        reference.dropout_factors(seed, step, layer, (100, 500), 0.3).ravel()
        for seed, step, layer in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    ]
    assert_close(np.mean(np.equal(masks, 0), axis=1), [0.3] * 4, atol=0.01)
    assert_close(np.mean(masks, axis=1), [1.0] * 4, atol=0.015)
    assert_close(np.corrcoef([*masks, np.roll(masks[0], 1)]), np.eye(5), atol=4 / 50_000**0.5)


def test_mixup_and_jitter_draw_from_their_distributions_independently():
    count = 50_000
    draws = [reference.augmentation(seed, step, count) for seed, step in [(0, 0), (0, 1), (1, 0)]]
    for uniform, normal in draws:
        assert_close(np.sort(uniform), np.linspace(0, 1, count), atol=2 / count**0.5)
        assert_close([normal.mean(), normal.std()], [0, 1], atol=4 / count**0.5)
    assert_close(np.corrcoef(np.concatenate(draws)), np.eye(6), atol=4 / count**0.5)


def test_the_change_across_a_step_is_a_triangle():
    step = np.repeat([0.0, 4.0], 6)
    assert plain._change(step, 4).tolist() == [0, 0, 0, 1, 2, 3, 4, 3, 2, 1, 0, 0]


def test_bf16_rounds_ties_to_even():
    values = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -3.0]
    assert reference.to_bf16(values).tolist() == [1, 1 + 2**-6, 1 + 2**-7, -3]
