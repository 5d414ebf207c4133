"""Every backend takes the same SGD steps as the reference."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.trainer import CpuTrainer
from fastasc.errors import InputError
from tests import reference
from tests.backend.cases import (
    assert_close,
    assert_identical,
    assert_trains_like_reference,
    noise,
    parameters,
    random_network,
    random_training,
    soft_training,
)

AUGMENTED = {"mixup": 1.0, "jitter": noise(5, seed=50)}
CASES = {
    "batch of 1": {"batch_size": 1},
    "batch of 37, then a short one": {"batch_size": 37},
    "batch larger than the data": {"batch_size": 70},
    "one frame": {"lengths": (1,), "batch_size": 2},
    "no hidden layer": {"hidden": ()},
    "three hidden layers": {"hidden": (13, 1, 7)},
    "wider than a tile": {"hidden": (70, 35), "bands": 23},
    "three heads": {"heads": (5, 1, 3)},
    "many classes": {"heads": (131, 2)},
    "clips shorter than the context": {"lengths": (1, 2, 5, 3, 12), "context": 7},
    "even context": {"context": 4},
    "no context": {"context": 1, "bands": 1},
    "plain SGD": {"dropout": (0.0, 0.0), "momentum": 0.0, "weight_decay": 0.0},
    "one frozen layer": {"hidden": (13, 9), "frozen": 1},
    "only the heads learn": {"hidden": (13, 9), "frozen": 2},
    "largest seed": {"seed": 2**32 - 1},
    "mixup": {"mixup": 0.4, "heads": (5, 1, 3)},
    "jitter": {"jitter": noise(5, seed=50)},
    "mixup and jitter in a short batch": {**AUGMENTED, "batch_size": 37},
    "mixup of clips shorter than the context": {**AUGMENTED, "lengths": (1, 2, 9), "context": 7},
    "mixup of one frame": {**AUGMENTED, "lengths": (1,)},
    "a late first step": {**AUGMENTED, "first_step": 3_000_000_001},
    "a velocity": {"velocity": random_network(hidden=(13,)).layers},
}


@pytest.mark.parametrize("case", CASES)
def test_steps_agree_with_the_reference(backend, case):
    assert_trains_like_reference(backend, random_training(**CASES[case]))


@pytest.mark.parametrize("case", CASES)
def test_bf16_steps_agree_with_the_rounded_reference(bf16_backend, case):
    assert_trains_like_reference(bf16_backend, random_training(**CASES[case]), steps=2, bf16=True)


SOFT_CASES = {
    "three heads, mixed": {**AUGMENTED, "heads": (5, 1, 19)},
    "by frame, in a short batch": {**AUGMENTED, "by_frame": True, "batch_size": 37},
    "more classes than a product of floats can hold": {"heads": (2100,), "hidden": ()},
}


@pytest.mark.parametrize("link", ["softmax", "sigmoid"])
@pytest.mark.parametrize("case", SOFT_CASES)
def test_steps_on_soft_targets_agree_with_the_reference(backend, case, link):
    assert_trains_like_reference(backend, soft_training(link, **SOFT_CASES[case]), rate=0.002)


def test_bf16_steps_of_a_sigmoid_head_agree_with_the_rounded_reference(bf16_backend):
    training = soft_training("sigmoid", by_frame=True)
    assert_trains_like_reference(bf16_backend, training, steps=2, bf16=True)


@pytest.mark.parametrize("held", [True, False])
def test_each_frame_of_a_subset_may_have_its_own_class(backend, held, monkeypatch):
    if not held:
        monkeypatch.setattr(type(backend), "hold", lambda _, frames: frames)
    training = random_training(**AUGMENTED)
    frames, targets = training.frames.take([2, 0]), np.int32(np.arange(29)[:, None] % 4)
    assert_trains_like_reference(backend, replace(training, frames=frames, targets=targets))


@pytest.mark.parametrize("targets", [np.int32([[0]] * 3), noise(3, 4), np.zeros((4, 4), "f4")])
def test_a_sigmoid_head_needs_a_probability_for_each_clip_and_class(targets):
    with pytest.raises(InputError, match="need"):
        replace(soft_training("sigmoid"), targets=targets)


@pytest.mark.parametrize("seed", range(4))
def test_random_shapes_agree_with_the_reference(backend, seed):
    rng = np.random.default_rng(seed)

    def sizes(largest, count):
        return tuple(rng.integers(1, largest, count, endpoint=True).tolist())

    bands, context, batch_size = *sizes(9, 2), *sizes(50, 1)
    training = random_training(
        lengths=sizes(20, 4),
        bands=bands,
        context=context,
        hidden=sizes(40, seed),
        heads=sizes(12, 1 + seed % 3),
        batch_size=batch_size,
        seed=seed,
    )
    assert_trains_like_reference(backend, training)


def test_each_epoch_draws_a_new_order(backend):
    assert_trains_like_reference(backend, random_training(lengths=(11, 12)), steps=7)


def test_a_subset_trains_on_its_own_clips(backend):
    training, chosen = random_training(lengths=(6, 9, 4, 8)), [3, 1, 3]
    subset = replace(
        training, frames=training.frames.take(chosen), targets=training.targets[chosen]
    )
    assert_trains_like_reference(backend, subset)


def test_held_frames_train_like_frames_on_the_host(backend):
    training = random_training()
    trainers = [
        backend.trainer(replace(training, frames=frames))
        for frames in (training.frames, backend.hold(training.frames))
    ]
    for trainer in trainers:
        trainer.run(2, 0.05)
    assert_identical(*(trainer.network() for trainer in trainers))


@pytest.mark.parametrize("held", [True, False])
def test_augmentation_goes_on_across_epochs_wherever_the_frames_lie(backend, held, monkeypatch):
    if not held:
        monkeypatch.setattr(type(backend), "hold", lambda _, frames: frames)
    training = random_training(batch_size=25, first_step=2, **AUGMENTED)
    assert_trains_like_reference(backend, training, steps=5)


def test_split_runs_equal_one_run(backend):
    training = random_training(batch_size=25)
    whole, split = backend.trainer(training), backend.trainer(training)
    whole.run(5, 0.05)
    for steps in (1, 0, 3, 1):
        split.run(steps, 0.05)
    assert_identical(split.network(), whole.network())
    assert split.take_loss() == pytest.approx(whole.take_loss(), rel=1e-6)


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_resumed_run_equals_an_unbroken_one(backend, frozen):
    assert_resumes_exactly(backend, frozen)


def test_a_resumed_bf16_run_equals_an_unbroken_one(bf16_backend):
    assert_resumes_exactly(bf16_backend, frozen=1)


def assert_resumes_exactly(backend, frozen):
    training = random_training(hidden=(13, 9), batch_size=25, frozen=frozen, **AUGMENTED)
    whole = backend.trainer(training)
    whole.run(2, 0.05)
    paused = replace(training, network=whole.network(), velocity=whole.velocity(), first_step=2)
    whole.take_loss()
    whole.run(3, 0.05)
    resumed = backend.trainer(paused)
    resumed.run(3, 0.05)
    assert_identical(resumed.network(), whole.network())
    assert resumed.take_loss() == whole.take_loss()


def test_the_velocity_is_the_last_move_of_the_layers_that_learn(backend):
    trainer = backend.trainer(random_training(hidden=(13, 9), frozen=1))
    trainer.run(2, 0.05)
    before = trainer.network().layers[1:]
    trainer.run(1, 0.05)
    after = trainer.network().layers[1:]
    for velocity, old, new in zip(trainer.velocity(), before, after, strict=True):
        assert_array_equal(old.weights + velocity.weights, new.weights)
        assert_array_equal(old.bias + velocity.bias, new.bias)


def test_each_run_has_its_own_rate_and_loss(backend):
    training = random_training()
    trainer, expected = backend.trainer(training), reference.Trainer(training)
    for rate in (0.2, 0.01):
        trainer.run(2, rate)
        expected.run(2, rate)
        assert trainer.take_loss() == pytest.approx(expected.take_loss(), rel=1e-5)
    assert trainer.take_loss() == 0
    assert_close(trainer.network().layers[0].weights, expected.parameters[0][0], atol=1e-6)


def test_frozen_layers_stay_bit_identical(backend):
    training = random_training(hidden=(13, 9), frozen=2)
    trainer = backend.trainer(training)
    trainer.run(2, 0.05)
    before, after = parameters(training.network), parameters(trainer.network())
    unchanged = [np.array_equal(*pair) for pair in zip(before, after, strict=True)]
    assert unchanged == [True] * 4 + [False] * 2


@pytest.mark.parametrize(("frozen", "passes"), [(0, (2, 3)), (1, (1, 2)), (2, (0, 1))])
def test_frozen_layers_cost_the_cpu_no_backward_pass_or_update(frozen, passes):
    machine = Machine(1, fp32=True)
    kernels = machine.kernels = Mock(wraps=machine.kernels, PANEL_WIDTH=machine.kernels.PANEL_WIDTH)
    CpuTrainer(machine, random_training(hidden=(13, 9), frozen=frozen))
    assert (kernels.Backward.call_count, kernels.Update.call_count) == passes


@pytest.mark.parametrize("frozen", [0, 1])
def test_each_layer_moves_by_its_share_of_the_rate(backend, frozen):
    plain, shares = random_training(hidden=(13, 9), frozen=frozen), (0.0, 0.1, 2.0)
    trainer, expected = (
        backend.trainer(replace(plain, rate_shares=shares)),
        reference.Trainer(plain),
    )
    for each in (trainer, expected):
        each.run(1, 0.05)
    moves = zip(trainer.velocity(), expected.velocity(), shares[frozen:], strict=True)
    for actual, whole, share in moves:
        assert_close(actual.weights, share * whole.weights, atol=1e-7 * share)
        assert_close(actual.bias, share * whole.bias, atol=1e-7 * share)


@pytest.mark.parametrize("shares", [(1.0,), (1.0, -1.0), (np.nan, 1.0)])
def test_rate_shares_must_fit_the_layers(shares):
    with pytest.raises(InputError, match="share of the learning rate"):
        random_training(rate_shares=shares)


def test_training_changes_no_network_that_the_caller_holds(backend):
    training = random_training()
    trainer = backend.trainer(training)
    snapshot = trainer.network()
    trainer.run(1, 0.05)
    assert trainer.take_loss() > 0
    for network in (training.network, snapshot):
        assert_identical(network, random_training().network)
    assert_array_equal(trainer.network().mean, training.network.mean)


def test_divergence_gives_a_loss_that_is_not_finite(backend):
    trainer = backend.trainer(random_training())
    trainer.run(4, 1e30)
    assert not np.isfinite(trainer.take_loss())
    trainer.run(1, 0.05)
    assert not np.isfinite(trainer.take_loss())


@pytest.mark.parametrize("training", [random_training(), soft_training("sigmoid")])
def test_relu_does_not_hide_a_nan(backend, training):
    training.network.layers[0].weights[3, 2] = np.nan
    trainer = backend.trainer(training)
    trainer.run(1, 0.05)
    assert not np.isfinite(trainer.take_loss())


@pytest.mark.parametrize(
    "training", [random_training(hidden=()), soft_training("sigmoid", hidden=())]
)
def test_large_logits_keep_the_loss_finite(backend, training):
    training.network.layers[0].bias[:] = [300, -300, 0, 100]
    assert_trains_like_reference(backend, training, steps=1)
