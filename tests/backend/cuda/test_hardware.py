"""What only a real GPU can show: streams, threads, memory, and sizes that fill the chip."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.values import Clips
from fastasc.benchmark import workloads
from fastasc.errors import DeviceError
from fastasc.frontend.filters import polyphase
from tests.backend.cases import (
    assert_close,
    assert_identical,
    assert_logmel_like_reference,
    assert_resamples_like_reference,
    parameters,
    random_clips,
    random_network,
    random_training,
)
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


def test_work_queues_behind_the_callers_stream(gpu_backend, cupy):
    samples, bank = random_clips((5000,)), workloads.XU.bank
    expected = gpu_backend.to_host(gpu_backend.logmel(samples, bank).values)
    dawdle = cupy.RawKernel(
        'extern "C" __global__ void dawdle() { for (auto t = clock64(); clock64() - t < 4e8;); }',
        "dawdle",
    )
    with cupy.cuda.Stream(non_blocking=True):
        source, values = cupy.asarray(samples.values), cupy.zeros(5000, np.float32)
        dawdle((1,), (1,), ())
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
