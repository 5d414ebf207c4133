"""On a GPU, further clips cost no further launches, copies or waits."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import fastasc
from fastasc import LogMel
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cuda import clips as cuda_clips
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.data.dataset import Clip
from fastasc.frontend.blocks import Batch
from fastasc.learning.examples import collect_examples
from fastasc.workflows import job
from tests.emulator.runtime import Emulator
from tests.learning.test_stream import model_of
from tests.sounds import tone, write

pytestmark = pytest.mark.emulated
TEXTURES = LogMel(n_fft=64, win_length=64, bands=6, texture=4, context=1)


def calls_of(work, count, folder, monkeypatch, suffix="wav"):
    """What the GPU is asked, once it holds its constants, for clips with a gap of silence."""
    runtime, sound = Emulator(), np.concatenate([tone(450, 0.03, 8000), np.zeros(1500)])
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: CudaBackend(runtime, fp32=True))
    for turn, number in enumerate((2, count)):
        runtime.calls.clear()
        names = (folder / f"{count}-{turn}-{index}.{suffix}" for index in range(number))
        work([write(name, sound * (1 - len([*folder.iterdir()]) / 99), 8000) for name in names])
    return Counter(call for call in runtime.calls if call != "empty")


def predicting(kind):
    return lambda paths: fastasc.predict(model_of(kind), paths, device="cuda")


def collecting(paths):
    opened = job.Job.open("cuda", None, "fp32", None, None)
    examples = opened.examples(TEXTURES, [Clip(path, "a") for path in paths], skip_bad=False)
    assert opened.backend.runtime.owns(examples.frames.values)


def embedding(paths):
    model = model_of("stacked")
    fastasc.features(paths, paths[0].with_suffix(""), model=model, by_clip=True, device="cuda")


@pytest.mark.parametrize(
    ("work", "suffix"),
    [
        *((predicting(kind), "wav") for kind in ("textures", "gmm", "network and gmm")),
        (embedding, "wav"),
        (collecting, "wav"),
        (collecting, "flac"),  # whose frames also go to the cache
    ],
)
def test_further_short_clips_cost_nothing(work, suffix, tmp_path, monkeypatch):
    few, many = (calls_of(work, count, tmp_path, monkeypatch, suffix) for count in (2, 7))
    assert few == many and few["launch"]


def test_the_default_recipe_takes_no_round_trip_for_a_clip(monkeypatch):
    def calls(count):
        runtime = Emulator()
        monkeypatch.setattr(job, "select_backend", lambda *_, **__: CudaBackend(runtime, fp32=True))
        sounds = [tone(hertz, 0.03, seed=seed) for hertz in (400, 3000) for seed in range(count)]
        data = fastasc.Dataset.from_arrays(sounds, [*"a" * count, *"b" * count], 16000)
        settings = {"n_fft": 64, "win_length": 64, "bands": 6, "texture": 4, "hidden": [8]}
        model = fastasc.train(data, settings=settings, epochs=1, batch_size=256, device="cuda")
        assert all(each.novelty for each in fastasc.predict(model, sounds, 16000, device="cuda"))
        return Counter(call for call in runtime.calls if call != "empty")

    assert calls(3) == calls(6)


def test_a_further_long_clip_costs_only_the_copy_of_its_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(cuda_clips, "_WORTH_A_COPY", 1000)
    few, many = (calls_of(collecting, count, tmp_path, monkeypatch) for count in (2, 7))
    assert many - few == {"write": 5}
    assert few["read"] == 2  # where the silence is, and the moments: never the rows


@pytest.mark.parametrize("free_bytes", [2**20, 1500, 1])
def test_rows_that_do_not_fit_go_to_the_host_in_order(free_bytes):
    backend = CudaBackend(Emulator(free_bytes=free_bytes))
    rows = np.arange(4 * 20 * 3, dtype=np.float32).reshape(4, 20, 3)
    clips = [Clip(Path(str(index)), "a") for index in range(4)]
    batches = (Batch.single(backend.concatenate([each])) for each in rows)
    examples, _, _ = collect_examples(backend, clips, batches)
    assert backend.runtime.owns(examples.frames.values) == (free_bytes > 1)
    np.testing.assert_array_equal([examples.frames[index] for index in range(4)], rows)
    np.testing.assert_array_equal(np.array(examples.moments)[:, 0], rows.sum(axis=1))


def test_the_first_row_of_a_clip_without_copies_stands_in_for_them():
    rows, copies = np.arange(8, dtype=np.float32).reshape(4, 2), np.full((2, 2), -1, np.float32)
    batch = Batch(rows, np.array([1, 0, 3]), copies=Batch(copies, np.array([2, 0, 0])))
    clips = [Clip(name, "a") for name in "xyz"]
    examples, _, silent = collect_examples(CpuBackend(1), clips, [batch], in_memory=True)
    assert silent == [clips[1]]
    np.testing.assert_array_equal(examples.copies[0], copies)
    np.testing.assert_array_equal(examples.copies[1], rows[1:2])
