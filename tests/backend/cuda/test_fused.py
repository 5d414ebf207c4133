"""Hopper takes frames through all the layers in one kernel."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.backend.cuda.backend import CudaBackend
from tests.backend.cases import assert_scores_like_reference, random_clips, random_network
from tests.conftest import CUDA, open_backend
from tests.emulator.runtime import HOPPER, Emulator


@pytest.fixture(params=CUDA)
def hopper(request):
    if request.param == "emulated":
        return CudaBackend(Emulator(HOPPER))
    backend = open_backend("cuda", "auto")
    if not backend.runtime.gpu.hopper:
        pytest.skip("This GPU is no Hopper.")
    return backend


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        ({}, (150, 1, 130, 9)),
        ({"bands": 20, "context": 11, "hidden": (300, 40, 257)}, (3, 50)),
        ({"bands": 512, "context": 1, "heads": (70,)}, (66,)),
    ],
    ids=["several rounds", "wide and narrow layers", "the most inputs, and many classes"],
)
def test_scores_agree_with_the_reference(hopper, shape, lengths):
    network = random_network(**shape)
    assert_scores_like_reference(hopper, network, random_clips(lengths, network.bands), bf16=True)


def test_sigmoid_heads_agree_with_the_reference(hopper):
    network = replace(random_network(), link="sigmoid")
    assert_scores_like_reference(hopper, network, random_clips((7, 2), 5), bf16=True)


def test_a_frame_that_is_not_a_number_spoils_its_own_clip_alone(hopper):
    frames = random_clips((9, 9), 5)
    frames.values[8] = np.nan
    confidence = hopper.to_host(hopper.classifier(random_network()).score(frames).confidence)
    assert np.isnan(confidence[0]).all()
    assert np.isfinite(confidence[1]).all()


@pytest.mark.emulated
def test_the_order_of_threads_and_the_number_of_blocks_do_not_matter():
    network, frames = random_network(), random_clips((200,), 5)
    gpus = Emulator(HOPPER), Emulator(replace(HOPPER, processors=1), reverse=True)
    assert_array_equal(*(CudaBackend(g).classifier(network).score(frames).confidence for g in gpus))


@pytest.mark.emulated
@pytest.mark.parametrize(("hidden", "launches"), [((9, 9, 9), 3), ((513,), 4), ((), 3)])
def test_layers_that_fit_cost_no_launch(hidden, launches):
    gpu = Emulator(HOPPER)
    classifier = CudaBackend(gpu).classifier(random_network(hidden=hidden))
    gpu.calls.clear()
    classifier.score(random_clips((3,), 5))
    assert gpu.calls.count("launch") == launches
