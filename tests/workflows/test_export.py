import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import fastasc
from fastasc import InputError, Taxonomy
from fastasc.cli.main import main
from tests.sounds import tone, write
from tests.test_manual import run_examples

MFCC = {"cepstra": 20, "context": 9, "hidden": (16, 16)}


@pytest.fixture(autouse=True)
def saved(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastasc.save(model, "scenes.npz")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_writes_a_model_that_runs_without_fastasc(model):
    result = CliRunner().invoke(main, ["export", "scenes.npz", "-o", "scenes.onnx"])
    assert (result.exit_code, result.stdout) == (0, "Wrote scenes.onnx.\n")
    session = pytest.importorskip("onnxruntime").InferenceSession("scenes.onnx")
    assert [(end.name, end.shape) for end in (*session.get_inputs(), *session.get_outputs())] == [
        ("waveform", ["samples"]),
        ("probabilities", [4]),
        ("novelty", [1]),
    ]
    probabilities, novelty = session.run(None, {"waveform": tone(1500)})
    assert novelty[0] == pytest.approx(model.novelty(tone(1500), 16000, precision="fp32"), rel=1e-3)
    expected = model.probabilities(tone(1500), 16000, precision="fp32")
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_the_manuals_example(tmp_path):
    pytest.importorskip("onnxruntime")
    write(tmp_path / "clip.wav", np.stack([tone(1500)] * 2, axis=1))
    assert run_examples("docs/onnx.md")["label"] == "beep"


def test_the_metadata_keeps_the_labels_as_they_are(model):
    labels = ['a "b", c', "café", "back\\slash", "雨"]
    named = replace(
        model, head=replace(model.head, taxonomy=Taxonomy(tuple((label,) for label in labels)))
    )
    exported = onnx.load(fastasc.export(named, "scenes.onnx"))
    metadata = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    assert metadata == {"sample_rate": 16000, "labels": labels}


def test_an_earlier_export_is_replaced_and_the_same_model_gives_the_same_bytes(model):
    first = fastasc.export(model, "scenes.onnx").read_bytes()
    assert (
        fastasc.export(
            replace(model, head=replace(model.head, inverse_temperature=2)),
            "scenes.onnx",
            force=True,
        ).read_bytes()
        != first
    )
    assert fastasc.export("scenes.npz", "scenes.onnx", force=True).read_bytes() == first


def test_a_full_disk_leaves_the_earlier_export(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    fastasc.export(replace(model, head=replace(model.head, inverse_temperature=2)), "scenes.onnx")
    before = contents(tmp_path)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*scenes\.onnx"):
        fastasc.export(model, "scenes.onnx", force=True)
    assert contents(tmp_path) == before


def test_a_model_of_npy_frames_has_no_front_end_to_export(model):
    with pytest.raises(InputError, match=r"trained on \.npy frames"):
        fastasc.export(replace(model, reads_audio=False), "scenes.onnx")


@pytest.mark.parametrize("recipe", ["gmm", "dnn-gmm"])
def test_a_gmm_is_refused_even_on_top_of_a_network(classes, tmp_path, recipe):
    mixed = fastasc.train(classes, recipe=recipe, epochs=1, device="cpu")
    with pytest.raises(InputError, match="A GMM decides"):
        fastasc.export(mixed, "scenes.onnx")
    assert not (tmp_path / "scenes.onnx").exists()


def test_a_transferred_network_is_exported_whole(classes):
    source = fastasc.train(classes, recipe="dnn", epochs=1, settings=MFCC, device="cpu")
    model = fastasc.train(classes, recipe="transfer", source=source, epochs=1, device="cpu")
    session = pytest.importorskip("onnxruntime").InferenceSession(
        fastasc.export(model, "scenes.onnx")
    )
    expected = model.probabilities(tone(800), 16000, precision="fp32")
    np.testing.assert_allclose(session.run(None, {"waveform": tone(800)})[0], expected, atol=1e-5)


def test_the_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="the onnx extra: pip install onnx"):
        fastasc.export(model, "scenes.onnx")
