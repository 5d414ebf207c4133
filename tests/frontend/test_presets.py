"""A preset is downloaded, checked, and made to take waveforms. The hub here is a stand-in."""

from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest

from fastasc import Backbone, InputError
from fastasc.backend.values import Clips
from fastasc.frontend.presets import PRESETS
from tests.backbones import RATE, onnx

pytest.importorskip("onnxruntime")
hub = pytest.importorskip("huggingface_hub")
POSITIONS = np.linspace(0, 1, 1500, dtype=np.float32)[:, None].repeat(80, axis=1)
NOISE = np.random.default_rng(0).normal(0, 0.1, 4 * RATE).astype(np.float32)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Of the preset ``fake``, whose tokens are every other frame of Whisper's features."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 11]>
        encoder (float[batch, 80, 3000] input_features) => (float[batch, 1500, 80] hidden) {
            halved = MaxPool <kernel_shape = [1], strides = [2]> (input_features)
            "/Transpose_output_0" = Transpose <perm = [0, 2, 1]> (halved)
            "/layers.0/Add_1_output_0" = Add ("/Transpose_output_0", "embed_positions.weight")
            hidden = Relu ("/layers.0/Add_1_output_0")
        }"""
    )
    table = onnx.numpy_helper.from_array(POSITIONS, "embed_positions.weight")
    model.graph.initializer.append(table)
    onnx.save(model, path := tmp_path / "encoder.onnx")
    digest = sha256(path.read_bytes()).hexdigest()
    fake = replace(PRESETS["whisper-tiny"], revision=tmp_path.name, sha256=digest, layers=1)
    monkeypatch.setitem(PRESETS, "fake", fake)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, revision: str(path))
    return path


def embedded(samples):
    return Backbone.open("fake").encoder.embed(Clips.single(samples), len(NOISE), 1)[0]


def test_it_pools_whispers_own_features_at_one_level(path):
    librosa = pytest.importorskip("librosa")
    mel = librosa.feature.melspectrogram(y=NOISE, sr=RATE, n_fft=400, hop_length=160, n_mels=80)
    bels = np.log10(mel.T[:400])
    tokens = ((bels - bels.max()).clip(-8)[::2] + 5) / 4
    states = np.hstack([tokens, tokens + POSITIONS[:200]])
    expected = np.concatenate([states.mean(axis=0), states.max(axis=0)])
    np.testing.assert_allclose([embedded(NOISE), embedded(NOISE / 10)], [expected] * 2, atol=1e-4)


def test_padding_is_left_out_of_the_mean(path):
    np.testing.assert_allclose(embedded(NOISE[: 2 * RATE])[:80], embedded(NOISE)[:80], atol=0.06)


def test_it_names_its_licence_and_keeps_its_rate(path):
    assert Backbone.open("fake").description.startswith("fake (Apache-2.0): 320 values")
    with pytest.raises(InputError, match="fake hears 16000 Hz, not 8000"):
        Backbone.open("fake", sample_rate=8000)


def test_a_damaged_download_is_named(path):
    path.write_bytes(path.read_bytes().replace(b"hidden", b"hiddem"))
    with pytest.raises(InputError, match=r"encoder\.onnx is damaged\. Delete it"):
        Backbone.open("fake")


def test_without_a_network_the_way_out_is_named(path, monkeypatch):
    def offline(*_, revision):
        raise hub.errors.LocalEntryNotFoundError("No connection.")

    monkeypatch.setattr(hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"No connection\.\nThe network is needed once"):
        Backbone.open("fake")
