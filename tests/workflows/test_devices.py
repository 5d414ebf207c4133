"""``auto`` takes a GPU only for jobs that repay its start, and opens it while files are read."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import fastasc
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.frontend import extractor
from fastasc.learning import built_in
from fastasc.workflows import devices, job
from tests.sounds import SMALL, tone, write


@pytest.fixture(autouse=True)
def _cupy_is_installed(monkeypatch):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    for module in (devices, job):
        monkeypatch.setattr(module, "find_spec", lambda _: True)
    monkeypatch.setattr(devices, "usable_cores", lambda: 16)


@pytest.fixture(params=["wav", "flac", "ogg", "npy"])
def clip(request, tmp_path):
    path = tmp_path / f"clip.{request.param}"
    if request.param == "npy":
        np.save(path, np.zeros((251, 40), np.float32))
        return path
    return write(path, tone(440, seconds=5, rate=44100), 44100)


def test_the_recipe_decides_whatever_the_files_are(clip):
    def chosen(recipe, device="auto"):
        return devices.device_to_train(device, None, [clip] * 400, recipe, 10, [0.8] * 5)

    assert chosen(built_in.hierarchical()) == "auto"
    assert chosen(built_in.hierarchical(), "cpu") == "cpu"
    assert chosen(built_in.gmm(fastasc.LogMel(cepstra=20))) == "cpu"
    assert chosen(built_in.gmm(fastasc.LogMel(cepstra=20)), "cuda") == "cuda"


def test_degraded_copies_count_as_work(tmp_path):
    clips = [write(tmp_path / "clip.wav", tone(440, seconds=5))] * 550

    def chosen(augment):
        recipe = replace(built_in.default(), augment=augment)
        return devices.device_to_train("auto", 1, clips, recipe, 10)

    assert (chosen(False), chosen(True)) == ("cpu", "auto")


def test_scoring_takes_a_gpu_when_it_is_long_for_the_cores(classes, tmp_path):
    model = fastasc.train(classes, recipe="dnn", epochs=1, device="cpu")
    clip = write(tmp_path / "clip.wav", tone(440, seconds=30))

    def chosen(count, threads):
        sounds = [clip] * count
        return devices.device_to_score("auto", threads, sounds, model.front_end, model.predictor)

    assert [chosen(1, 1), chosen(500, 1), chosen(500, 16)] == ["cpu", "auto", "cpu"]


def test_bad_files_are_left_for_the_reader_to_report(tmp_path):
    (tmp_path / "text.wav").write_text("no audio")
    sounds = [tmp_path / "text.wav", tmp_path / "missing.wav", tmp_path]
    assert devices.device_to_score("auto", None, sounds, fastasc.LogMel(), None) == "cpu"


def test_a_small_job_never_looks_for_a_gpu(classes, monkeypatch):
    monkeypatch.setattr("fastasc.backend.open_gpu", lambda **_: pytest.fail("It looked."))
    model = fastasc.train(classes)
    assert all(each.label == each.path.parent.name for each in fastasc.predict(model, classes))


def test_files_are_being_read_when_the_gpu_is_opened(classes, model, monkeypatch):
    events, open_audio = [], extractor.open_audio
    monkeypatch.setenv("FASTASC_CACHE_MB", "0")
    monkeypatch.setattr(extractor, "open_audio", lambda *a: events.append("read") or open_audio(*a))
    monkeypatch.setattr(
        job, "select_backend", lambda *_, **__: events.append("open") or CpuBackend()
    )
    for verb in (
        lambda: fastasc.train(classes, settings=SMALL, epochs=1, device="cuda"),
        lambda: list(fastasc.predict(model, classes, device="cuda")),
    ):
        events.clear()
        verb()
        assert events[0] == "read"
        assert events.count("open") == 1
