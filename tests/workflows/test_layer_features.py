import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import InputError
from fastasc.backend import select_backend
from fastasc.backend.values import Clips, Layer, Network
from fastasc.learning import scoring
from fastasc.learning.predictor import predictor_of
from fastasc.workflows import job
from tests import reference
from tests.batches import in_blocks
from tests.sounds import tone, write

CPU = select_backend("cpu", threads=1, precision="fp32")


def outputs(network, rows, layer):
    values = reference.windows(network, Clips.packed(rows, [len(rows)]))
    for each in network.layers[:layer]:
        values = values @ each.weights + each.bias
        values = values if each is network.layers[-1] else values.clip(0)
    return values


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=5),
    context=st.sampled_from([1, 2, 5, 8]),
    most=st.sampled_from([1, 7, 10**6]),
)
def test_blocks_of_any_size_give_the_features_of_the_whole(lengths, context, most):
    def noise(*shape):
        return rng.standard_normal(shape, np.float32)

    rng = np.random.default_rng(0)
    network = Network(noise(3), noise(3), context, (Layer(noise(3 * context, 4), noise(4)),), (4,))
    rows = [noise(length, 3) for length in lengths]
    embedding = scoring.Embedding.of(predictor_of(network), 1, by_clip=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "MOST_VALUES", 4 * most)
        blocks = [b.values for b in embedding.batches(CPU, in_blocks(rows)) if len(b.values)]
    expected = outputs(network, np.concatenate(rows), 1)
    np.testing.assert_allclose(np.concatenate(blocks), expected, atol=1e-4)
    assert max(map(len, blocks)) < most + context


@pytest.mark.parametrize(("layer", "number"), [(None, 1), (2, 2)])
def test_files_and_waveforms_give_a_layers_outputs(
    backend, classes, tmp_path, monkeypatch, layer, number
):
    small = {"hidden": (16,), "context": 3}
    model = fastasc.train(classes, recipe="dnn", settings=small, epochs=1, device="cpu")
    path = write(tmp_path / "a.wav", samples := tone(700, 0.1), subtype="FLOAT")
    expected = outputs(model.network, fastasc.logmel(samples, 16000), number)
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
    for by_clip, rows in ((False, expected), (True, expected.mean(axis=0, keepdims=True))):
        options = {"layer": layer, "by_clip": by_clip, "precision": "fp32"}
        (written,) = fastasc.features(path, tmp_path / str(by_clip), model=model, **options)
        np.testing.assert_allclose(np.load(written), rows, atol=1e-3)
        in_memory = model.features(samples, 16000, **options)
        np.testing.assert_allclose(in_memory, rows[0] if by_clip else rows, atol=1e-3)


def test_embeddings_of_the_same_width_are_kept(model, tmp_path):
    path = write(tmp_path / "a.wav", tone(700))
    np.save(tmp_path / "a.npy", theirs := np.ones((1, model.network.layers[-1].inputs)))
    with pytest.raises(InputError, match="exists already"):
        fastasc.features(path, tmp_path, model=model)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), theirs)


def test_features_of_the_models_training_clips_come_with_a_warning(model, classes, tmp_path):
    paths = [classes / "hum/0.wav", write(tmp_path / "new.wav", tone(700))]
    with pytest.warns(UserWarning, match="trained on 1 of these 2 clips"):
        fastasc.features(paths, tmp_path / "out", model=model)


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_frame_files_are_read_and_never_overwritten(model, classes, tmp_path):
    frames = fastasc.features(classes / "hum/0.wav", tmp_path / "frames")
    (made,) = fastasc.features(frames, tmp_path / "a", model=model)
    (direct,) = fastasc.features(classes / "hum/0.wav", tmp_path / "b", model=model)
    assert made.read_bytes() == direct.read_bytes()
    with pytest.raises(InputError, match="one of the inputs"):
        fastasc.features(frames, tmp_path / "frames", model=model)


def test_a_silent_file_is_named_and_the_others_are_written(model, tmp_path):
    paths = write(tmp_path / "a.wav", np.zeros(999)), write(tmp_path / "b.wav", tone(200))
    with pytest.raises(InputError, match=r"(?s)Wrote 1 file.*a\.wav: It is silent"):
        fastasc.features(paths, tmp_path / "out", model=model, by_clip=True)
    assert [path.name for path in (tmp_path / "out").glob("*.npy")] == ["b.npy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 3}, "layer must be a whole number from 1 to 2"),
        ({"settings": {"bands": 40}}, "its own front end"),
        ({"model": None, "by_clip": True}, "Name one with --model"),
    ],
)
def test_options_that_do_not_fit_are_refused(model, classes, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fastasc.features(classes, tmp_path, **{"model": model} | options)
