"""A first layer that is convolved gives the scores of one that is multiplied window by window."""

import numpy as np
import pytest

from fastasc.backend.cpu.convolution import Convolution
from tests import reference
from tests.backend.cases import (
    assert_clips_score_as_if_alone,
    assert_close,
    assert_scores_like_reference,
    random_clips,
    random_network,
)

XU = {"bands": 40, "context": 11, "hidden": (70, 35)}


def convolved(**shape):
    network = random_network(**XU | shape)
    assert Convolution.pays(network)
    return network


def test_clips_that_end_anywhere_in_a_section(build):
    assert_scores_like_reference(build, convolved(), random_clips(range(20, 52), 40))


def test_random_shapes(build):
    rng = np.random.default_rng(0)
    for _ in range(12):
        bands, context, width = rng.integers((8, 6, 40), (70, 90, 140)).tolist()
        network = convolved(bands=bands, context=context, hidden=(width,))
        assert_scores_like_reference(build, network, random_clips(rng.integers(1, 99, 4), bands))


def test_a_head_may_be_the_first_layer(build):
    network = convolved(hidden=(), heads=(37,))
    assert_scores_like_reference(build, network, random_clips((50, 24), 40))


def test_clips_in_any_order_that_span_batches(build):
    frames = random_clips((900, 3, 30, 401), 40).take([3, 1, 0, 2, 3])
    assert_scores_like_reference(build, convolved(), frames)


def test_a_clip_owes_no_bit_to_its_neighbours(build):
    frames = random_clips((30, 25, 2, 800, 48), 40)
    assert_clips_score_as_if_alone(build.classifier(convolved()), frames)


def test_a_loud_frame_does_not_blur_the_rest_of_its_section(build):
    network, frames = convolved(), random_clips((24,), 40)
    frames[0][0] *= 100
    confidence = build.classifier(network).score(frames).confidence
    assert_close(confidence, reference.scores(network, frames)[0], atol=2e-6)


@pytest.mark.parametrize(
    "shape",
    [{"context": 1}, {"context": 2}, {"bands": 1024, "hidden": (200,)}],
    ids=["one frame", "two frames", "too large to hold"],
)
def test_some_layers_are_not_worth_convolving(shape):
    assert not Convolution.pays(random_network(**XU | shape))
