"""The whole job on a GPU, emulated and real."""

from unittest.mock import Mock

import numpy as np
import pytest

import fastasc
from fastasc.learning import fit_detector
from fastasc.workflows import job
from tests.conftest import open_backend
from tests.sounds import SMALL, tone, weights_of, write, write_classes
from tests.workflows.test_crossval import assert_folds_are_as_if_alone


@pytest.mark.emulated
@pytest.mark.parametrize(("dynamics", "tolerance"), [(False, 1e-5), (True, 5e-5)])
def test_the_whole_job_on_an_emulated_gpu_matches_the_cpu(
    tmp_path, monkeypatch, dynamics, tolerance
):
    """A drift is a ratio of small differences, and rounds five times as much as a texture."""

    def whole_job():
        # Enough steps to be right, as an untrained network answers alike on any device.
        settings = {"hidden": (16,), "bands": 12, "batch_size": 16, "learning_rate": 0.1}
        settings |= {"calibrate": False, "dynamics": dynamics}
        model = fastasc.train(tmp_path, settings=settings, epochs=12)
        predictions = fastasc.predict(model, tmp_path)
        assert all(each.label == each.path.parent.name for each in predictions)
        return weights_of(model), [[*each.probabilities.values()] for each in predictions]

    write_classes(tmp_path, clips=2, seconds=0.1)
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: open_backend("cpu", "fp32"))
    expected = whole_job()
    gpu = open_backend("emulated", "fp32")
    calls = {name: Mock(wraps=getattr(gpu, name)) for name in ("logmel", "trainer", "classifier")}
    vars(gpu).update(calls)
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: gpu)
    for found, wanted in zip(whole_job(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance)
    assert all(call.called for call in calls.values())


@pytest.mark.filterwarnings("ignore:There is only one")
def test_every_backend_trains_and_runs_a_detector_alike(backend, monkeypatch):
    sound = np.random.default_rng(0).normal(0, 0.02, 32000).astype(np.float32)
    sound[8000:16000] += np.sin(np.arange(8000)) / 10
    data = fastasc.Dataset.from_arrays([sound], [[fastasc.Event(0.5, 1, "beep")]], 16000)

    def whole_job(backend):
        monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
        settings = {"hidden": [16], "bands": 8, "batch_size": 64, "calibrate": False}
        model = fastasc.train(data, epochs=2, settings=settings)
        events = fastasc.detect(model, sound, 16000)
        return weights_of(model), [(e.start, e.end, e.confidence) for e in events]

    monkeypatch.setattr(fit_detector, "REMIXED_ROWS", 128)
    monkeypatch.setattr(fit_detector, "_FRAMES_PER_BATCH", 1)
    expected = whole_job(open_backend("cpu", "fp32"))
    for found, wanted in zip(whole_job(backend), expected, strict=True):
        assert len(wanted)
        np.testing.assert_allclose(found, wanted, atol=2e-4)


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_backend")
class TestOnAGpu:
    @pytest.mark.parametrize("recipe", ["default", "hierarchical"])
    def test_folds_side_by_side_equal_folds_alone(self, classes, recipe):
        assert_folds_are_as_if_alone(classes, "cuda", recipe)

    @pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
    def test_a_model_from_either_device_runs_on_the_other(self, classes, tmp_path, trained_on):
        fastasc.train(classes, tmp_path / "m.npz", settings=SMALL, device=trained_on)
        on_cpu, on_gpu = (
            fastasc.predict(tmp_path / "m.npz", classes, device=device, precision="fp32")
            for device in ("cpu", "cuda")
        )
        for expected, prediction in zip(on_cpu, on_gpu, strict=True):
            assert prediction.label == prediction.path.parent.name
            assert prediction.probabilities == pytest.approx(expected.probabilities, abs=1e-4)

    def test_a_long_file_with_silence_scores_as_on_the_cpu(self, model, tmp_path):
        samples = np.pad(tone(450, seconds=40, rate=44100), 30 * 44100)
        path = write(tmp_path / "long.wav", samples, 44100)
        (on_cpu,), (on_gpu,) = (
            fastasc.predict(model, path, device=device, precision="fp32")
            for device in ("cpu", "cuda")
        )
        assert on_gpu.probabilities == pytest.approx(on_cpu.probabilities, abs=1e-4)

    @pytest.mark.parametrize("recipe", ["gmm", "dnn-gmm"])
    def test_folds_run_on_the_callers_gpu(self, classes, recipe):
        import cupy

        if cupy.cuda.runtime.getDeviceCount() < 2:
            pytest.skip("There is one GPU.")
        options = {
            "recipe": recipe,
            "epochs": 2,
            "settings": {"hidden": [8]} if "dnn" in recipe else {},
        }
        on_first = fastasc.crossval(classes, device="cuda", **options)
        with cupy.cuda.Device(1):
            on_second = fastasc.crossval(classes, device="cuda", **options)
        assert on_second.pooled.accuracy == on_first.pooled.accuracy

    def test_cupy_in_gives_cupy_out(self, model):
        import cupy

        samples = np.pad(tone(450, rate=44100), (0, 9000))
        for function, tolerance in [
            (lambda x: fastasc.resample(x, 44100, 16000), 1e-5),
            (lambda x: fastasc.logmel(x[:20000], 44100), 1e-3),
            (lambda x: model.probabilities(x, 44100, precision="fp32"), 1e-4),
        ]:
            result = function(cupy.asarray(samples))
            assert isinstance(result, cupy.ndarray)
            np.testing.assert_allclose(result.get(), function(samples), atol=tolerance)
