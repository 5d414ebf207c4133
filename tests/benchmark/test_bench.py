from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc import DeviceError, InputError
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.benchmark import cases, ceilings, kernels, plain, timing, workloads
from fastasc.benchmark.timing import Rate, Work
from fastasc.cli.main import main
from tests import reference


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(cases, "CLIPS", 4)
    monkeypatch.setattr(cases, "_BATCH_SIZES", (100,))
    monkeypatch.setattr(ceilings, "_BYTES", 2**16)
    monkeypatch.setattr(ceilings, "_CPU_SIDE", 64)


def pretend(monkeypatch, *, products, memory):
    """Every kernel does 1,000 units a second, under these ceilings."""
    limits = {ceilings.FP32: products, ceilings.MEMORY: memory}

    def timed(contenders, rounds):
        return {name: Rate(*[limits.get(name, 1000)] * 3) for name in contenders}

    monkeypatch.setattr(kernels, "time_side_by_side", timed)


def test_the_command_checks_and_lists_every_kernel(monkeypatch):
    pretend(monkeypatch, products=100e9, memory=20e9)
    result = CliRunner().invoke(main, ["bench", "--device", "cpu", "--threads", "2"])
    lines = result.output.splitlines()
    assert "2 threads" in lines[0]
    assert lines[1] == "Ceilings: fp32 products 100 GFLOP/s, memory 20 GB/s"
    assert tuple(line.split()[0] for line in lines[4:11]) == kernels.KERNELS
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("memory", "ceiling", "share"),
    [(1e9, "fp32 products", 2 * (440 * 500 + 500 * 500 + 500 * 15) / 1e7), (1e6, "memory", 0.16)],
)
def test_the_share_is_of_the_nearer_ceiling(monkeypatch, memory, ceiling, share):
    pretend(monkeypatch, products=1e10, memory=memory)
    (measured,) = fastasc.bench("predict", "predict", device="cpu").measurements
    assert (measured.ceiling, measured.share) == (ceiling, pytest.approx(share))


def test_an_unknown_kernel_is_refused_with_the_choices():
    with pytest.raises(InputError, match="no kernel 'fft': choose from resample, logmel"):
        fastasc.bench("fft")


@pytest.mark.parametrize("kernel", ["resample", "logmel", "mfcc", "texture"])
@pytest.mark.parametrize("fault", ["a NaN", "too large", "its last values"])
def test_a_wrong_front_end_is_not_timed(monkeypatch, kernel, fault):
    def spoilt(_, array):
        if fault == "its last values":
            array[..., -array.shape[-1] // 3 :] = 0
            return array
        if fault == "a NaN":
            array.flat[array.size // 3] = np.nan
            return array
        return array * 1.01

    monkeypatch.setattr(CpuBackend, "to_host", spoilt)
    with pytest.raises(DeviceError, match=f"{kernel} gives a wrong result"):
        fastasc.bench(kernel, device="cpu")


@pytest.mark.parametrize(
    ("kernel", "method", "spoilt"),
    [
        ("train", "trainer", lambda job: replace(job, head_weights=(0.8,))),
        ("predict", "classifier", lambda network: replace(network, scale=network.scale * 1.2)),
        ("gmm", "mixtures", lambda mixture: replace(mixture, variances=mixture.variances * 1.1)),
    ],
)
def test_a_wrong_model_is_not_timed(monkeypatch, kernel, method, spoilt):
    right = getattr(CpuBackend, method)
    monkeypatch.setattr(CpuBackend, method, lambda backend, value: right(backend, spoilt(value)))
    with pytest.raises(DeviceError, match=f"{kernel} gives a wrong result"):
        fastasc.bench(kernel, device="cpu")


@pytest.mark.parametrize("kernel", ["train", "predict"])
def test_the_checks_allow_for_bf16(kernel):
    class Rounding(CpuBackend):
        description = precision = "bf16"

        def trainer(self, training):
            return reference.Trainer(training, bf16=True)

        def classifier(self, network):
            layers = [(reference.to_bf16(each.weights), each.bias) for each in network.layers]
            return super().classifier(replace(network, layers=reference.to_layers(layers)))

    (case,) = getattr(cases, kernel)(Rounding())
    assert case.bf16


def test_a_result_that_only_broadcasts_is_wrong():
    with pytest.raises(DeviceError):
        plain.require_close("x", np.ones((2, 1)), np.ones((2, 3)))


def test_training_counts_no_product_for_the_inputs_gradient():
    network = workloads.random_training(1, 1, hidden=(10,), classes=3).network
    assert workloads.training_operations(network) == 2 * (2 * 440 * 10 + 3 * 10 * 3)


def test_contenders_take_turns_once_the_process_is_idle(monkeypatch):
    """On a clock that ticks each time it is read, with threads that spin for two naps."""
    events, busy = [], iter([0, 1, 1, 2, 2, 2] * 4)
    monkeypatch.setattr(timing, "perf_counter", count().__next__)
    monkeypatch.setattr(timing, "process_time", busy.__next__)
    monkeypatch.setattr(timing, "sleep", lambda _: events.append("."))
    contenders = {
        "a": Work(lambda: events.append("a"), 3),
        "b": Work(lambda: events.append("b"), 5),
    }
    rates = timing.time_side_by_side(contenders, rounds=2, seconds=2)
    assert "".join(events) == "...aaa...bbb" * 2
    assert rates == {"a": Rate(3, 3, 3), "b": Rate(5, 5, 5)}
