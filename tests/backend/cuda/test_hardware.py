"""What only a real GPU can show: streams, threads, memory, and sizes that fill the chip."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc import ops
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Clips
from fastasc.benchmark import workloads
from fastasc.errors import DeviceError
from fastasc.frontend.filters import polyphase
from tests.backend.cases import (
    assert_close,
    assert_identical,
    assert_logmel_like_reference,
    assert_resamples_like_reference,
    noise,
    parameters,
    random_clips,
    random_network,
    random_training,
)
from tests.backend.test_mixtures import fit
from tests.conftest import open_backend
from tests.reference import Trainer, scores

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy(gpu_backend):
    return pytest.importorskip("cupy")


@pytest.fixture(params=["fp32", "auto"])
def cuda(request):
    return open_backend("cuda", request.param)


@pytest.mark.parametrize("batch_size", [100, 256, 1000, 4096])
def test_xus_network_trains_like_the_reference(cuda, batch_size):
    """By norm: among a million ReLUs, rounding puts a few on the other side of zero."""
    training, bf16 = workloads.random_training(4, batch_size), cuda.precision == "bf16"
    trainers = cuda.trainer(training), Trainer(training, bf16=bf16)
    for trainer in trainers:
        trainer.run(2, 0.005)
    networks = training.network, *(trainer.network() for trainer in trainers)
    for start, actual, wanted in zip(*map(parameters, networks), strict=True):
        tolerance = 1e-2 if bf16 else 1e-3
        assert np.linalg.norm(actual - wanted) < tolerance * np.linalg.norm(wanted - start)


def test_xus_network_scores_like_the_reference(cuda):
    job, bf16 = workloads.random_training(30, 1), cuda.precision == "bf16"
    confidence = cuda.to_host(cuda.classifier(job.network).score(job.frames).confidence)
    assert_close(confidence, scores(job.network, job.frames, bf16=bf16)[0], atol=1e-4)


def test_long_clips_go_through_the_front_end_like_the_reference(gpu_backend):
    samples = random_clips((200_001, 77, 150_000))
    assert_resamples_like_reference(gpu_backend, samples, polyphase(44_100, 16_000))
    assert_logmel_like_reference(gpu_backend, samples, workloads.XU.bank)


@pytest.mark.parametrize("batch_size", [100, 4096])
def test_networks_trained_side_by_side_equal_those_trained_alone(cuda, batch_size):
    training = workloads.random_training(8, batch_size)
    training = replace(training, frames=cuda.hold(training.frames))

    def train(seed):
        trainer = cuda.trainer(replace(training, seed=seed))
        trainer.run(203, 0.005)
        return trainer.network()

    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(train, range(6)))
    for seed, network in enumerate(together):
        assert_identical(network, train(seed))


def dawdle(cupy):
    """Keeps CuPy's current stream busy for a moment."""
    source = "for (auto start = clock64(); clock64() - start < 4e8;);"
    cupy.RawKernel(f'extern "C" __global__ void dawdle() {{ {source} }}', "dawdle")((1,), (1,), ())


def test_work_queues_behind_the_callers_stream(gpu_backend, cupy):
    samples, bank = random_clips((5000,)), workloads.XU.bank
    expected = gpu_backend.to_host(gpu_backend.logmel(samples, bank).values)
    with cupy.cuda.Stream(non_blocking=True):
        source, values = cupy.asarray(samples.values), cupy.zeros(5000, np.float32)
        dawdle(cupy)
        values[:] = source
        frames = gpu_backend.logmel(replace(samples, values=values), bank).values
        assert isinstance(frames, cupy.ndarray)
        assert_array_equal(frames.get(), expected)


def test_a_full_gpu_gives_a_clear_error_and_recovers(gpu_backend, cupy):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 2**20)
    try:
        with pytest.raises(DeviceError, match="out of memory"):
            gpu_backend.trainer(random_training(hidden=(3000, 3000)))
    finally:
        pool.set_limit(0)
    frames = Clips.packed(cupy.ones((3, 5), np.float32), [3])
    confidence = gpu_backend.classifier(random_network()).score(frames).confidence
    assert float(confidence.sum()) == pytest.approx(1)


def test_a_gpu_too_full_for_a_module_or_a_graph_gives_a_clear_error(gpu_backend, cupy, monkeypatch):
    def out_of_memory(kind):
        return Mock(side_effect=kind(2))

    monkeypatch.setattr(cupy.cuda, "Stream", out_of_memory(cupy.cuda.runtime.CUDARuntimeError))
    with pytest.raises(DeviceError, match="out of memory"):
        gpu_backend.trainer(random_training())
    monkeypatch.setattr(cupy, "RawKernel", out_of_memory(cupy.cuda.driver.CUDADriverError))
    with pytest.raises(DeviceError, match="out of memory"):
        gpu_backend.texture(random_clips((9,), 77), TextureLayout(77))


def test_a_tensor_may_be_reused_as_soon_as_backward_returns(gpu_backend, cupy):
    torch, layers = pytest.importorskip("torch"), random_network().layers
    gradients = []
    for reuses in (False, True):
        network = ops.MLP(layers, device="cuda")
        network.forward(cupy.asarray(noise(6, 15)))
        with torch.cuda.stream(torch.cuda.Stream()):
            gradient = torch.tensor(noise(6, 4), device="cuda")
            dawdle(cupy)
            network.backward(gradient, to_inputs=False)
            if reuses:
                gradient.zero_()
        gradients.append(network.gradients()[0].weights)
    assert gradients[0].any()
    assert_array_equal(*gradients)


def test_other_threads_fit_mixtures_on_the_second_gpu(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("There is one GPU.")
    with cupy.cuda.Device(1):
        second = open_backend("cuda", "fp32")
    frames = random_clips((70, 90), 5)
    with ThreadPoolExecutor(1) as thread:
        fitted = thread.submit(fit, second, second.hold(frames), 2, 3).result()
    assert_close(fitted.means, fit(open_backend("cpu", "fp32"), frames, 2, 3).means, atol=1e-4)
