"""The public kernels compute what training does, on every backend."""

import doctest
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import log_softmax, softmax

from fastasc import InputError, ops
from fastasc.backend.values import Clips
from tests import reference
from tests.backend.cases import (
    assert_close,
    assert_identical,
    noise,
    random_network,
    random_training,
)
from tests.test_manual import run_examples

LAYERS = random_network().layers
"""Of 15, 13 and 4 units."""


def use(backend, monkeypatch):
    monkeypatch.setattr(ops, "select_backend", lambda *_, **__: backend)
    return backend.to_host


@pytest.fixture
def host(backend, monkeypatch):
    """Puts the backend under `ops`, and brings its answers back."""
    return use(backend, monkeypatch)


def by_own_loop(training, steps, rate, host):
    """The trainer's steps from the public pieces. Only the order of the frames is borrowed."""
    start, frames, size = training.network, training.frames, training.batch_size
    normaliser = {"mean": start.mean, "scale": start.scale}
    stacked = np.vstack([host(ops.stack(clip, start.context, **normaliser)) for clip in frames])
    targets = training.targets.repeat(frames.lengths, axis=0)
    network, total = ops.MLP(start.layers, seed=training.seed), 0
    for step in range(steps):
        epoch, batch = divmod(step, training.steps_per_epoch)
        positions = range(frames.total)[batch * size :][:size]
        rows = [reference.shuffled(at, frames.total, training.seed, epoch) for at in positions]
        loss, gradient = ops.cross_entropy(
            host(network.forward(stacked[rows], dropout=training.dropout)),
            targets[rows],
            heads=start.heads,
            weights=training.head_weights,
        )
        network.backward(host(gradient) * (len(rows) / size), to_inputs=False)
        rates = [rate * share for share in training.rate_shares] or rate
        network.step(rates, momentum=training.momentum, weight_decay=training.weight_decay)
        total += loss * len(rows)
    return replace(start, layers=network.layers()), total


def assert_loop_is_the_trainer(backend, host):
    """Two epochs, each with a short last batch that is a power of two, so that no bit differs."""
    training = random_training(
        lengths=(20, 11, 9), hidden=(70, 9), heads=(5, 3), rate_shares=(0.5, 0, 1)
    )
    trainer = backend.trainer(training)
    trainer.run(6, 0.05)
    network, loss = by_own_loop(training, 6, 0.05, host)
    assert_identical(network, trainer.network())
    assert loss == pytest.approx(trainer.take_loss(), rel=1e-6)


def test_a_loop_of_ones_own_gives_the_trainers_weights(backend, host):
    assert_loop_is_the_trainer(backend, host)


def test_so_does_a_loop_in_bf16(bf16_backend, monkeypatch):
    assert_loop_is_the_trainer(bf16_backend, use(bf16_backend, monkeypatch))


def logits_of(pairs, inputs, masks):
    return reference.forward(pairs, inputs, masks, reference.unrounded)[1]


@pytest.mark.parametrize(
    ("rows", "bands", "hidden", "dropout"),
    [(1, 1, (), 0.0), (3, 5, (), 0.4), (37, 23, (70, 35), 0.0), (70, 11, (9, 1, 40), 0.2)],
)
def test_gradients_agree_with_finite_differences(host, rows, bands, hidden, dropout):
    layers = random_network(bands=bands, hidden=hidden).layers
    inputs, gradient = noise(rows, 3 * bands, seed=60), noise(rows, 4, seed=61)
    masks = [
        reference.dropout_factors(5, 0, index, (rows, layer.inputs), dropout)
        for index, layer in enumerate(layers)
    ]
    network, pairs, exact = ops.MLP(layers, seed=5), reference.to_pairs(layers), np.float64(inputs)
    logits = host(network.forward(inputs, dropout=[dropout] * len(layers)))
    assert_close(logits, logits_of(pairs, exact, masks), atol=1e-5)

    slopes = [host(network.backward(gradient)), *(x for pair in network.gradients() for x in pair)]
    for values, slope in zip([exact, *(x for pair in pairs for x in pair)], slopes, strict=True):
        assert slope.shape == values.shape
        direction, losses = 1e-8 * np.float64(noise(*values.shape, seed=62)), []
        for move in (1, -2):
            values += move * direction
            losses.append((logits_of(pairs, exact, masks) * gradient).sum())
        values += direction
        terms = 2 * slope * direction
        assert_close(losses[0] - losses[1], terms.sum(), atol=1e-5 * np.abs(terms).sum() + 1e-13)


def test_gradients_agree_with_the_reference(host):
    training = random_training(hidden=(13, 9), heads=(4, 2), dropout=(0, 0, 0))
    expected = reference.Trainer(training)
    inputs, clips, *_ = expected.batch(0)
    network = ops.MLP(training.network.layers)
    _, gradient = ops.cross_entropy(
        host(network.forward(inputs)),
        training.targets[clips[:, 0]],
        heads=(4, 2),
        weights=training.head_weights,
    )
    network.backward(host(gradient))
    for actual, wanted in zip(network.gradients(), expected.loss_and_gradients(0)[1], strict=True):
        assert_close(actual.weights, wanted[0], atol=1e-6)
        assert_close(actual.bias, wanted[1], atol=1e-6)
    assert_identical(replace(training.network, layers=network.layers()), training.network)


@pytest.mark.parametrize(("rows", "heads"), [(1, (1,)), (37, (5, 1, 3)), (70, (131, 2))])
def test_cross_entropy_is_scipys(host, rows, heads):
    logits, weights = 30 * noise(rows, sum(heads)), 1 / np.arange(1, len(heads) + 1)
    targets = np.random.default_rng(0).integers(heads, size=(rows, len(heads)))
    loss, gradient = ops.cross_entropy(logits, targets, heads=heads, weights=weights)
    losses, errors = [], []
    for head, values in enumerate(np.hsplit(np.float64(logits), np.cumsum(heads)[:-1])):
        truth = np.eye(heads[head])[targets[:, head]]
        losses.append(-(truth * log_softmax(values, axis=1)).sum() / rows)
        errors.append(weights[head] * (softmax(values, axis=1) - truth) / rows)
    assert loss == pytest.approx(weights @ losses, rel=1e-6)
    assert_close(host(gradient), np.hstack(errors), atol=1e-7)


@pytest.mark.parametrize("link", ["softmax", "sigmoid"])
def test_cross_entropy_takes_soft_targets(host, link):
    logits, targets = 30 * noise(37, 24), (noise(37, 24, seed=1) / 2 + 0.5).clip(0, 1)
    loss, gradient = ops.cross_entropy(logits, targets, heads=(5, 19), weights=(1, 2), link=link)
    (loss_1, error_1), (loss_2, error_2) = (
        reference.cross_entropy(np.float64(logits[:, head]), np.float64(targets[:, head]), link)
        for head in (slice(5), slice(5, None))
    )
    assert loss == pytest.approx((loss_1 + 2 * loss_2) / 37, rel=1e-6)
    assert_close(host(gradient), np.hstack([error_1, 2 * error_2]) / 37, atol=2e-7)


def test_a_small_binary_loss_keeps_its_digits(host):
    loss, _ = ops.cross_entropy([[20.0, -20.0]], [[True, False]], link="sigmoid")
    assert loss == pytest.approx(2 * np.exp(-20), rel=1e-6, abs=0)


def test_probabilities_keep_their_relative_accuracy_down_to_zero():
    logits = np.float32([[0, gap] for gap in [*np.linspace(-80, 0, 1021), -110, -1e30, -np.inf]])
    _, gradient = ops.cross_entropy(logits, np.zeros(1024, int), weights=[1024])
    expected = softmax(np.float64(logits), axis=1)[:, 1]
    assert_close(gradient[:, 1], expected, rtol=4e-7, atol=1e-45)


@pytest.mark.parametrize(("count", "bands", "context"), [(1, 1, 1), (3, 5, 7), (50, 8, 4)])
def test_stacking_agrees_with_the_reference(host, count, bands, context):
    frames, window = noise(count, bands), random_network(bands=bands, context=context)
    stacked = host(ops.stack(frames, context, mean=window.mean, scale=window.scale))
    assert stacked.flags.c_contiguous
    assert_close(stacked, reference.windows(window, Clips.packed(frames, [count])), atol=1e-6)


def test_setting_layers_changes_the_weights_and_keeps_the_velocity(host):
    network = ops.MLP([([[1.0]], [0.0])])

    def step():
        logits = host(network.forward([[2.0]]))
        network.backward([[1.0]])
        network.step(0.5, momentum=0.5)
        return logits.item(), network.layers()[0].weights.item()

    assert step() == (2, 0)
    network.set_layers([([[10.0]], [3.0])])
    assert step() == (23, 8.5)


def test_only_calls_with_dropout_move_the_masks_on():
    inputs, plain, busy = noise(9, 15), ops.MLP(LAYERS, seed=1), ops.MLP(LAYERS, seed=1)
    draws = [plain.forward(inputs, dropout=(0.5, 0.5)) for _ in range(2)]
    assert not np.array_equal(*draws)
    for expected in draws:
        for rows in range(1, 6):
            busy.forward(inputs[:rows])
        assert_array_equal(busy.forward(inputs, dropout=(0.5, 0.5)), expected)


def test_later_calls_change_neither_the_callers_arrays_nor_earlier_answers():
    layers, inputs, gradient = random_network().layers, noise(9, 15), noise(9, 4)
    network = ops.MLP(layers)
    held = [inputs, gradient, *layers[0], network.forward(inputs), network.backward(gradient)]
    before = [array.copy() for array in held]
    network.step(0.1)
    network.backward(ops.cross_entropy(network.forward(-inputs), [0] * 9)[1])
    for array, expected in zip(held, before, strict=True):
        assert_array_equal(array, expected)


def test_threads_may_share_a_network_for_its_logits():
    network = ops.MLP(random_network(hidden=(300,)).layers)
    batches = [noise(200, 15, seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(network.forward, batches))
    assert_array_equal(together, [network.forward(batch) for batch in batches])


def after(*calls):
    """A network on which these calls have been made, with batches of two rows."""
    network = ops.MLP(LAYERS)
    arguments = {"forward": noise(2, 15), "backward": noise(2, 4), "step": 1, "set_layers": LAYERS}
    for call in calls:
        getattr(network, call)(arguments[call])
    return network


REFUSALS = {
    r"backward\(\) must follow forward": lambda: after("backward"),
    r"step\(\) must follow backward": lambda: after("forward", "step"),
    r"step\(\) must follow": lambda: after("forward", "backward", "step", "step"),
    r"step\(\) must": lambda: after("forward", "backward", "forward", "step"),
    "no change to the weights": lambda: after("forward", "set_layers", "backward"),
    r"gradients\(\) must": lambda: after("forward").gradients(),
    "3 rows, but the last batch had 2": lambda: after("forward").backward(noise(3, 4)),
    "15 columns, not 14": lambda: after().forward(noise(2, 14)),
    r"rows × columns and not empty, not \(15,\)": lambda: after().forward(noise(15)),
    r"not empty, not \(0, 15\)": lambda: after().forward(noise(0, 15)),
    "not complex": lambda: after().forward(noise(2, 15) * 1j),
    "dropout needs a number for each of 2": lambda: after().forward(noise(2, 15), dropout=0.1),
    "dropout must be .* below 1": lambda: after().forward(noise(2, 15), dropout=(0, 1 - 1e-9)),
    "rate must be at least 0": lambda: after("forward", "backward").step(np.nan),
    "momentum": lambda: after("forward", "backward").step(0.1, momentum=1),
    "at least one layer": lambda: ops.MLP([]),
    "Layer 0 must be weights of inputs × outputs": lambda: ops.MLP([(noise(3, 2), noise(3))]),
    "Layer 0 must be a list": lambda: ops.MLP([440, 500]),
    "Layer 1 takes 15 inputs": lambda: ops.MLP(LAYERS[::-1]),
    "Make a new MLP": lambda: after().set_layers(LAYERS[:1]),
    "cpu or cuda": lambda: ops.MLP(LAYERS, device="auto"),
    "seed": lambda: ops.MLP(LAYERS, seed=-1),
    "Row 1 has the target 4294967296": lambda: ops.cross_entropy(noise(2, 4), [0, 2**32]),
    "head 1 has the classes 0 to 0": lambda: ops.cross_entropy(
        noise(1, 4), [[0, -1]], heads=(3, 1)
    ),
    "2 × 1 integers": lambda: ops.cross_entropy(noise(2, 4), [0.0, 1.0]),
    "logits' shape": lambda: ops.cross_entropy(noise(2, 4), [0, 1], link="sigmoid"),
    "Row 0 has the target nan": lambda: ops.cross_entropy(noise(1, 2), [[0, np.nan]]),
    "softmax or sigmoid": lambda: ops.cross_entropy(noise(1, 2), [0], link="tanh"),
    "heads have 5 classes": lambda: ops.cross_entropy(noise(1, 4), [[0, 0]], heads=(3, 2)),
    "weights needs": lambda: ops.cross_entropy(noise(1, 4), [0], weights=(1, 1)),
    "context": lambda: ops.stack(noise(3, 4), 0),
    "mean must be one number or 4": lambda: ops.stack(noise(3, 4), 3, mean=noise(3)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_call_is_refused(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()


def test_pickling_a_network_points_to_its_layers():
    with pytest.raises(TypeError, match="layers"):
        pickle.dumps(after())


def test_the_docstrings_examples():
    assert doctest.testmod(ops) == (0, 9)


def test_the_manuals_loop_learns():
    names = run_examples("docs/kernels.md")
    assert names["accuracy"] == 1 and names["saliency"].shape == names["inputs"].shape


def test_the_loss_of_each_row_can_be_had():
    logits = np.log([[1.0, 3.0], [1.0, 1.0]])
    losses, gradient = ops.cross_entropy(logits, [0, 1], reduction="none")
    assert losses.dtype == np.float32
    np.testing.assert_allclose(losses, np.log([4, 2]), rtol=1e-6)
    np.testing.assert_array_equal(gradient, ops.cross_entropy(logits, [0, 1])[1])
