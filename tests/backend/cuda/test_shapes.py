"""The paths that only large inputs would take, forced on small ones."""

from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cuda import classifier, tiles
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.frontend.filters import mel_bank
from tests.backend.cases import (
    assert_activations_like_reference,
    assert_identical,
    assert_logmel_like_reference,
    assert_scores_like_reference,
    assert_trains_like_reference,
    random_clips,
    random_network,
    random_training,
)
from tests.backend.cuda.forcing import force_tiles
from tests.conftest import CUDA, open_backend
from tests.emulator.runtime import AMPERE, Emulator


@pytest.fixture(params=CUDA)
def device(request):
    return request.param


@pytest.fixture(params=["fp32", "auto"])
def cuda(request, device):
    return open_backend(device, request.param)


def is_bf16(backend):
    return backend.precision == "bf16"


def without_room(backend, monkeypatch):
    monkeypatch.setattr(type(backend.runtime), "free_bytes", lambda _: 400)


@pytest.mark.parametrize("size", range(len(tiles.LAYER_TILES)))
def test_every_tile_agrees_with_the_reference(cuda, size, monkeypatch):
    force_tiles(size, monkeypatch)
    training = random_training(lengths=(70, 71), batch_size=141, hidden=(20, 140))
    assert_trains_like_reference(cuda, training, steps=1, bf16=is_bf16(cuda))


def test_a_product_deeper_than_the_pipeline_agrees_with_the_reference(cuda):
    training = random_training(bands=50, context=15, hidden=(600,), batch_size=3)
    assert_trains_like_reference(cuda, training, steps=1, bf16=is_bf16(cuda))


def test_more_layers_than_one_update_takes_agree_with_the_reference(device):
    training = random_training(hidden=(9,) * 9, batch_size=4)
    assert_trains_like_reference(open_backend(device, "fp32"), training, steps=2)


def test_a_long_graph_equals_single_steps(cuda):
    training = random_training(batch_size=7)
    together, singly = cuda.trainer(training), cuda.trainer(training)
    together.run(34, 0.05)
    for _ in range(34):
        singly.run(1, 0.05)
    assert_identical(together.network(), singly.network())
    assert together.take_loss() == singly.take_loss()


def test_frames_that_do_not_fit_train_to_the_same_weights(cuda, monkeypatch):
    training = random_training(hidden=(), batch_size=25)
    resident = cuda.trainer(training)
    without_room(cuda, monkeypatch)
    assert not cuda.runtime.owns(cuda.hold(training.frames).values)
    streamed = cuda.trainer(training)
    for trainer in (resident, streamed):
        trainer.run(35, 0.05)
    assert_identical(streamed.network(), resident.network())


def test_frames_that_do_not_fit_are_scored_in_groups(device, monkeypatch):
    backend = open_backend(device, "fp32")
    without_room(backend, monkeypatch)
    frames = random_clips((2, 1, 11, 3, 1), 5).take([4, 2, 0, 1, 3])
    assert_scores_like_reference(backend, random_network(), frames)
    assert_activations_like_reference(backend, random_network(), frames)


def test_clips_may_span_passes(device, monkeypatch):
    monkeypatch.setattr(classifier, "_MOST_VALUES_PER_PASS", 10 * 32)
    backend, frames = open_backend(device, "fp32"), random_clips((3, 7, 25, 1, 4), 5)
    assert_scores_like_reference(backend, random_network(), frames)
    assert_activations_like_reference(backend, random_network(), frames)


def test_a_clip_scores_the_same_alone_and_among_others(cuda):
    frames, scorer = random_clips((30, 150, 8), 5), cuda.classifier(random_network())
    together, alone = (scorer.score(clips).confidence for clips in (frames, frames.take([1])))
    assert_array_equal(cuda.to_host(together)[1], cuda.to_host(alone)[0])


def test_an_fft_too_large_for_shared_memory_agrees_with_the_reference(device):
    bank = mel_bank(16_000, n_fft=32_768, win_length=20_000, hop_length=9000, n_mels=12)
    assert_logmel_like_reference(open_backend(device, "fp32"), random_clips((20_000, 5)), bank)


@pytest.mark.emulated
@pytest.mark.parametrize("fp32", [False, True])
def test_the_order_of_threads_does_not_matter(fp32):
    training = random_training(hidden=(40, 13), heads=(4, 35), batch_size=20)
    trainers = [CudaBackend(Emulator(reverse=r), fp32).trainer(training) for r in (False, True)]
    for trainer in trainers:
        trainer.run(2, 0.05)
    assert_identical(*(trainer.network() for trainer in trainers))


@pytest.mark.emulated
def test_a_gpu_without_bf16_trains_in_fp32():
    backend = CudaBackend(Emulator(replace(AMPERE, capability=75, shared_bytes=64 * 1024)))
    assert backend.precision == "fp32"
    assert_trains_like_reference(backend, random_training(bands=50, context=7), steps=1)
