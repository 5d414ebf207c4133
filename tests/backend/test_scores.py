"""Every backend scores clips as the reference does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc.errors import InputError
from tests import reference
from tests.backend.cases import (
    assert_activations_like_reference,
    assert_close,
    assert_scores_like_reference,
    random_clips,
    random_network,
)

CASES = {
    "one frame": ((1,), {}),
    "unequal clips": ((37, 1, 150, 8), {}),
    "many short clips": ((1, 2, 3) * 15, {"context": 7}),
    "no hidden layer": ((20, 9), {"hidden": ()}),
    "wider than a tile": ((20, 9), {"hidden": (70, 35), "bands": 23, "context": 4}),
    "a long context": ((50, 9), {"hidden": (35,), "bands": 17, "context": 11}),
    "one class": ((20, 9), {"heads": (1,)}),
    "many classes": ((20, 9), {"heads": (131,)}),
    "a sigmoid head": ((37, 9), {"heads": (19,), "link": "sigmoid"}),
}


def network_and_frames(case):
    lengths, shape = CASES[case]
    network = random_network(**shape)
    return network, random_clips(lengths, network.bands)


@pytest.mark.parametrize("case", CASES)
def test_scores_agree_with_the_reference(backend, case):
    assert_scores_like_reference(backend, *network_and_frames(case))


@pytest.mark.parametrize("case", CASES)
def test_bf16_scores_agree_with_the_rounded_reference(bf16_backend, case):
    assert_scores_like_reference(bf16_backend, *network_and_frames(case), bf16=True)


@pytest.mark.parametrize("case", CASES)
def test_each_layers_activations_agree_with_the_reference(backend, case):
    assert_activations_like_reference(backend, *network_and_frames(case))


def test_bf16_activations_agree_with_the_rounded_reference(bf16_backend):
    network, frames = network_and_frames("wider than a tile")
    assert_activations_like_reference(bf16_backend, network, frames, bf16=True)


def test_activations_of_many_batches_follow_the_clips_order(backend):
    frames = random_clips((300, 9, 4, 402), 5).take([3, 1, 0, 1])
    assert_activations_like_reference(backend, random_network(), frames)


@pytest.mark.parametrize("layer", [-1, 2])
def test_a_layer_that_the_network_lacks_is_refused(backend, layer):
    with pytest.raises(InputError, match="layers 0 to 1"):
        backend.classifier(random_network()).activations(random_clips((4,), 5), layer)


def test_a_subset_scores_its_own_clips(backend):
    frames = random_clips((6, 9, 4, 8), 5).take([3, 1, 3])
    assert_scores_like_reference(backend, random_network(), frames)


def test_a_tie_goes_to_the_first_class(backend):
    network = random_network(hidden=())
    network.layers[0].weights[:] = 0
    network.layers[0].bias[:] = [0, 1, 1, 0]
    scores = backend.classifier(network).score(random_clips((3,), 5))
    assert_array_equal(backend.to_host(scores.votes), [[0, 1, 0, 0]])


def test_a_nan_spoils_only_its_own_clip(backend):
    frames = random_clips((4, 4, 4), 5)
    frames[1][2, 0] = np.nan
    confidence = backend.to_host(backend.classifier(random_network()).score(frames).confidence)
    assert np.isnan(confidence).any(axis=1).tolist() == [False, True, False]


def test_threads_may_share_a_classifier(backend):
    network = random_network()
    classifier = backend.classifier(network)
    batches = [random_clips((5 + 9 * i, 3), 5) for i in range(4)]
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda b: backend.to_host(classifier.score(b).confidence), batches)
    for frames, confidence in zip(batches, results, strict=True):
        assert_close(confidence, reference.scores(network, frames)[0], atol=2e-6)


def test_frames_of_another_width_are_refused(backend):
    with pytest.raises(InputError, match="frames of 5 values"):
        backend.classifier(random_network()).score(random_clips((4,), 6))
