"""What the backend asks of a GPU, seen through the emulator."""

from collections import Counter

import numpy as np
import pytest

from fastasc.backend.cuda.backend import CudaBackend
from fastasc.backend.cuda.kernel import Kernel
from fastasc.frontend.filters import mel_bank, polyphase
from tests.backend.cases import random_clips, random_network, random_training
from tests.backend.test_mixtures import random_mixtures
from tests.emulator.runtime import Emulator

pytestmark = pytest.mark.emulated


@pytest.mark.parametrize(
    ("frozen", "step"),
    [
        (0, ["forward", "forward", "loss", "backward", "backward", "update"]),
        (1, ["forward", "forward", "loss", "backward", "update"]),
        (2, ["forward", "forward", "loss", "update"]),
    ],
)
def test_a_step_of_two_hidden_layers_is_at_most_six_launches(frozen, step):
    gpu = Emulator()
    CudaBackend(gpu).trainer(random_training(hidden=(13, 9), heads=(4, 2), frozen=frozen))
    assert gpu.graphs == [["gather", *step * 32, "advance"], ["gather", *step, "advance"]]


def test_training_only_replays_graphs():
    gpu = Emulator()
    trainer = CudaBackend(gpu, fp32=True).trainer(random_training(hidden=()))
    trainer.run(1, 0.05)
    gpu.calls.clear()
    trainer.run(2 * 32 + 1, 0.05)
    assert gpu.calls == ["replay"] * 3


def test_many_clips_go_from_samples_to_scores_in_a_few_launches_and_no_read():
    gpu = Emulator()
    backend = CudaBackend(gpu, fp32=True)
    bank = mel_bank(16_000, n_fft=64, win_length=31, hop_length=100, n_mels=5)
    samples = backend.resample(random_clips((300, 40, 500, 1, 90)), polyphase(3, 2))
    backend.classifier(random_network()).score(backend.logmel(samples, bank))
    assert gpu.calls.count("launch") == 6
    assert "read" not in gpu.calls


@pytest.mark.parametrize("layer", range(3))
def test_activations_launch_nothing_for_the_layers_above(layer):
    gpu = Emulator()
    classifier = CudaBackend(gpu, fp32=True).classifier(random_network(hidden=(13, 9)))
    classifier.activations(random_clips((9, 4), 5), layer)
    assert gpu.calls.count("launch") == 2 + layer


def test_further_iterations_of_em_cost_two_launches_and_no_wait():
    def calls(iterations):
        gpu = Emulator()
        densities = CudaBackend(gpu).mixtures(random_mixtures(classes=1, components=2, dims=5))
        densities.em(random_clips((9, 4), 5), np.ones(5), iterations)
        return Counter(gpu.calls)

    assert calls(4) - calls(1) == {"launch": 6}


class TestArgumentsAreChecked:
    advance = Kernel.of("advance", 1)

    @pytest.mark.parametrize("counter", [np.zeros(2, np.int64), np.zeros(4, np.uint32)[::2]])
    def test_an_array_of_another_type_or_with_strides(self, counter):
        with pytest.raises(TypeError, match="contiguous array of uint32"):
            self.advance.bind(1, first_step=counter, steps=1)

    def test_a_misnamed_argument(self):
        with pytest.raises(TypeError, match=r"\['step', 'steps'\]"):
            self.advance.bind(1, first_step=np.zeros(1, np.uint32), step=1)

    @pytest.mark.parametrize("steps", [-1, np.int64(2**32)])
    def test_a_number_that_would_wrap(self, steps):
        with pytest.raises(OverflowError):
            self.advance.bind(1, first_step=np.zeros(1, np.uint32), steps=steps)

    def test_an_empty_grid(self):
        with pytest.raises(ValueError, match="needs a block"):
            self.advance.bind(0, first_step=np.zeros(1, np.uint32), steps=1)
