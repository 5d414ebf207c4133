"""Training on AMX agrees with the rounded reference: on a model of it, and on a CPU that has it."""

import numpy as np
import pytest

from fastasc.backend.cpu import machine
from fastasc.backend.cpu.backend import CpuBackend
from tests.backend import test_scores, test_training
from tests.backend.cases import (
    assert_identical,
    assert_scores_like_reference,
    assert_trains_like_reference,
    random_training,
)
from tests.backend.cpu.amx_model import STRICT_BOUNDS, load_only, modelled_kernels

pytestmark = STRICT_BOUNDS
LARGE = {"lengths": (250, 180), "bands": 40, "context": 11, "hidden": (300, 70), "heads": (15, 3)}


@pytest.fixture(params=[pytest.param("model", marks=pytest.mark.emulated), "hardware"])
def amx(request, monkeypatch):
    if request.param == "model":
        load_only(modelled_kernels(), monkeypatch)
    elif not machine.Machine().kernels.open_tiles():
        pytest.skip("This CPU has no AMX, or may not use it.")
    backend = CpuBackend(threads=3)
    assert backend.description.endswith("3 threads, bf16 training on AMX)")
    assert backend.precision == "bf16"
    return backend


def trained(backend, training):
    trainer = backend.trainer(training)
    trainer.run(2, 0.005)
    return trainer.network()


@pytest.mark.parametrize("case", test_training.CASES)
def test_conformance_steps(amx, case):
    training = random_training(**test_training.CASES[case])
    assert_trains_like_reference(amx, training, steps=2, bf16=True)


@pytest.mark.parametrize("size", [15, 16, 17, 31, 32, 33, 64, 65])
def test_sizes_on_both_sides_of_a_tile(amx, size):
    shape = {"lengths": (70,), "bands": size, "context": 1, "hidden": (size,), "heads": (size,)}
    assert_trains_like_reference(amx, random_training(**shape, batch_size=size), steps=1, bf16=True)


@pytest.mark.parametrize("batch_size", [100, 300])
def test_a_network_of_many_blocks(amx, batch_size):
    training = random_training(**LARGE, batch_size=batch_size)
    assert_trains_like_reference(amx, training, steps=1, bf16=True)


def test_more_terms_than_the_cache_holds(amx):
    shape = {"lengths": (70,), "bands": 17_000, "context": 1, "hidden": ()}
    assert_trains_like_reference(amx, random_training(**shape, batch_size=70), steps=1, bf16=True)


def test_results_do_not_depend_on_the_thread_count(amx):
    training = random_training(**LARGE, batch_size=300)
    alone = trained(CpuBackend(threads=1), training)
    for threads in (2, 5):
        assert_identical(trained(CpuBackend(threads), training), alone)


def test_a_resumed_run_equals_an_unbroken_one(amx):
    test_training.assert_resumes_exactly(amx, frozen=1)


def test_rounding_does_not_hide_a_nan(amx):
    training = random_training()
    training.network.layers[0].weights.view(np.uint32)[3, 2] = 0x7FFFFFFF
    trainer = amx.trainer(training)
    trainer.run(1, 0.05)
    assert np.isnan(trainer.take_loss())


@pytest.mark.parametrize("case", test_scores.CASES)
def test_inference_is_in_fp32(amx, case):
    assert_scores_like_reference(amx, *test_scores.network_and_frames(case))


def test_training_is_in_fp32_on_request(amx):
    training = random_training(bands=43, hidden=(129, 161), lengths=(70,), batch_size=65)
    assert_trains_like_reference(CpuBackend(fp32=True), training, steps=1)


class Altered:
    """The modelled kernels, but for what is given."""

    def __init__(self, **changes):
        vars(self).update(vars(modelled_kernels()), **changes)


@pytest.mark.emulated
def test_inference_does_not_open_amx(monkeypatch):
    load_only(Altered(open_tiles=lambda: pytest.fail("AMX was opened.")), monkeypatch)
    assert_scores_like_reference(CpuBackend(), *test_scores.network_and_frames("one frame"))


@pytest.mark.emulated
def test_training_is_in_fp32_if_the_system_refuses_amx(monkeypatch):
    load_only(Altered(open_tiles=lambda: False), monkeypatch)
    assert_trains_like_reference(CpuBackend(), random_training())


@pytest.mark.emulated
def test_training_is_in_fp32_if_amx_computes_wrongly(monkeypatch):
    def wrong_in_bf16(layer, velocity, inputs, deltas, *, bf16, **options):
        factors = (deltas, inputs) if bf16 else (inputs, deltas)
        return modelled_kernels().Update(layer, velocity, *factors, bf16=bf16, **options)

    load_only(Altered(Update=wrong_in_bf16), monkeypatch)
    with pytest.warns(UserWarning, match="AMX gives wrong products"):
        assert_trains_like_reference(CpuBackend(), random_training())
