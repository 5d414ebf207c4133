"""A model on a backbone does all that another does, and knows which file it needs."""

import tomllib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

import fastasc
from fastasc import InputError
from tests.backbones import BLOCK, RATE, SETTINGS, embedding_of, onnx, write_backbone
from tests.sounds import PITCHES, tone, weights_of, write, write_classes

onnxruntime = pytest.importorskip("onnxruntime")
QUICK = SETTINGS | {"hidden": (16,), "calibrate": False}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone") / "tiny.onnx")


@pytest.fixture(scope="module")
def model(data, tiny):
    return fastasc.train(data, backbone=tiny, settings=QUICK)


def label_of(model, path):
    (prediction,) = fastasc.predict(model, path)
    return prediction.label


def test_a_saved_model_predicts_with_no_option_from_any_folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_backbone(tmp_path / "b.onnx")
    fastasc.train(data, "m.npz", backbone="b.onnx", settings=QUICK)
    monkeypatch.chdir(data)
    for label, hertz in PITCHES.items():
        path = write(tmp_path / "new.wav", tone(hertz, 1.3, seed=7))
        assert label_of(tmp_path / "m.npz", path) == label


def test_a_missing_or_changed_backbone_is_refused_though_its_frames_are_cached(data, tmp_path):
    path, clip = write_backbone(tmp_path / "old/b.onnx"), data / "hum/0.wav"
    fastasc.train(data, tmp_path / "m.npz", backbone=path, settings=QUICK)
    write_backbone(path, scale=2)
    with pytest.raises(InputError, match=r"b\.onnx has changed since the model was trained"):
        label_of(tmp_path / "m.npz", clip)
    path.unlink()
    assert fastasc.info(tmp_path / "m.npz").model.front_end.backbone == str(path)
    with pytest.raises(InputError, match=r"old/b\.onnx is missing"):
        label_of(tmp_path / "m.npz", clip)
    write_backbone(tmp_path / "b.onnx")
    assert label_of(tmp_path / "m.npz", clip) == "hum"


def test_embeddings_are_computed_once_and_threads_change_nothing(data, tiny, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("fastasc.frontend.encoder.Encoder.embed")
        cached = fastasc.train(data, backbone=tiny, settings=QUICK)
    monkeypatch.setenv("FASTASC_CACHE_MB", "0")
    fresh = fastasc.train(data, backbone=tiny, settings=QUICK, threads=1)
    np.testing.assert_array_equal(weights_of(cached), weights_of(model))
    np.testing.assert_array_equal(weights_of(fresh), weights_of(model))


@pytest.mark.parametrize("recipe", ["hierarchical", "gmm"])
def test_it_takes_the_place_of_any_recipes_front_end(data, tiny, recipe):
    settings = SETTINGS | ({"components": 1} if recipe == "gmm" else {"hidden": (32,)})
    result = fastasc.crossval(
        data, backbone=tiny, recipe=recipe, taxonomy=data / "taxonomy.csv", settings=settings
    )
    assert result.pooled.accuracy == 1


@pytest.mark.filterwarnings("ignore:The source model was trained")
def test_its_recipe_is_a_file_and_its_model_a_source(data, tiny, model, tmp_path):
    (recipe := tmp_path / "r.toml").write_text(fastasc.as_toml(model.recipe))
    assert tomllib.loads(recipe.read_text())["front_end"]["backbone"] == str(tiny)
    assert fastasc.train(data, recipe=recipe).recipe == model.recipe
    recipe.write_text(
        f"[front_end]\nbackbone = '{tiny}'\nsample_rate = 16000\n[[stages]]\nepochs = 1"
    )
    assert fastasc.train(data, recipe=recipe).front_end == model.front_end
    assert fastasc.train(data, source=model, epochs=1).front_end == model.front_end


def test_written_frames_score_as_their_audio(data, tiny, model, tmp_path):
    with ProcessPoolExecutor(1) as pool:
        (frames,) = fastasc.features(
            data / "hum/0.wav", tmp_path, backbone=model.front_end, executor=pool
        )
    first, second = fastasc.predict(model, [frames, data / "hum/0.wav"])
    assert first.probabilities == pytest.approx(second.probabilities, abs=1e-6)


def test_a_stream_agrees_with_the_whole_and_padding_does_not_outvote(model):
    samples = np.concatenate([tone(450, 1.0), np.zeros(5 * RATE, np.float32), tone(450, 0.6)])
    stream = model.stream(RATE)
    for chunk in np.array_split(samples, 23):
        stream.push(chunk)
    whole = model.probabilities(samples, RATE)
    np.testing.assert_allclose(stream.probabilities(), whole, atol=1e-5)
    assert model.labels[whole.argmax()] == "drone"
    with pytest.raises(InputError, match="silent"):
        model.probabilities(np.zeros(RATE, np.float32), RATE)
    with pytest.raises(InputError, match="NaN"):
        model.probabilities(np.append(tone(450), np.float32("nan")), RATE)


@pytest.mark.parametrize("live", [False, True])
def test_a_timeline_changes_on_time_and_ends_with_the_recording(model, tmp_path, live):
    parts = [tone(200, 3), np.zeros(RATE), tone(1500, 2), tone(3000, 2.1)]
    path = write(tmp_path / "long.wav", np.concatenate(parts))
    with path.open("rb") as file:
        stretches = [*fastasc.timeline(model, file if live else path, smooth=0.5)]
    expected = [(3, "hum"), (4, None), (6, "beep"), (8.1, "whistle")]
    assert [(stretch.end, stretch.label) for stretch in stretches] == expected


def test_wide_rows_tell_strangers_in_python_and_in_an_export(data, tmp_path):
    waves = np.random.default_rng(0).normal(0, 0.1, (BLOCK, 1100))
    path = write_backbone(tmp_path / "b.onnx", outputs="float[batch, 1100] embedding", basis=waves)
    fastasc.train(data, tmp_path / "m.npz", backbone=path, settings=SETTINGS)
    model = fastasc.load(tmp_path / "m.npz")
    assert model.predictor.gaussians.whitenings.shape[2] < 140
    known, stranger = tone(450, seed=7), tone(6000, seed=7)
    assert model.labels[model.probabilities(known, RATE).argmax()] == "drone"
    assert model.novelty(known, RATE) < 1 < model.novelty(stranger, RATE)
    session = onnxruntime.InferenceSession(fastasc.export(model, tmp_path / "m.onnx"))
    (novelty,) = session.run(["novelty"], {"waveform": stranger})
    assert novelty == pytest.approx(model.novelty(stranger, RATE), rel=1e-2)


def test_augmentation_embeds_copies_once_and_holds_in_noise(data, tiny, model, monkeypatch):
    settings = QUICK | {"augment": True}
    with ThreadPoolExecutor(1) as pool:
        result = fastasc.crossval(data, backbone=tiny, settings=settings, executor=pool)
    assert result.pooled.accuracy == 1
    with monkeypatch.context() as patch:
        patch.delattr("fastasc.frontend.encoder.Encoder.embed")
        augmented = fastasc.train(data, backbone=tiny, settings=settings)
    noise = np.random.default_rng(0).normal(0, 0.05, RATE // 2).astype(np.float32)

    def least_sure(model):
        sounds = (tone(PITCHES[label], 0.5, seed=7) + noise for label in model.labels)
        return np.diag([model.probabilities(samples, RATE) for samples in sounds]).min()

    assert least_sure(augmented) > max(least_sure(model), 0.5)


def test_it_learns_tags(tiny):
    tags = [["hum"], ["beep"], ["beep", "hum"]] * 4

    def sound(own, seed):
        return sum(tone(PITCHES[tag], seed=seed) for tag in own) / 2

    data = fastasc.Dataset.from_arrays([*map(sound, tags, range(12))], tags, RATE)
    model = fastasc.train(data, backbone=tiny, settings=SETTINGS)
    found = [model.probabilities(sound(own, 99), RATE) > model.head.thresholds for own in tags[:3]]
    assert np.array(found).tolist() == [[False, True], [True, False], [True, True]]


def test_a_timelines_plot_takes_its_spectrogram_from_the_file(model, data, tmp_path):
    pytest.importorskip("matplotlib")
    path, plot = data / "hum/0.wav", tmp_path / "plot.svg"
    assert [stretch.label for stretch in fastasc.timeline(model, path, plot=plot)] == ["hum"]
    assert "Mel band" in plot.read_text()
    with path.open("rb") as file, pytest.raises(InputError, match="needs an audio file"):
        fastasc.timeline(model, file, plot=tmp_path / "live.svg")


def test_features_are_the_embeddings_alone(data, tiny, tmp_path):
    (written,) = fastasc.features(data / "hum/0.wav", tmp_path, backbone=tiny, settings=SETTINGS)
    samples, _ = soundfile.read(data / "hum/0.wav")
    expected = [embedding_of(samples[start : start + 4000]) for start in (0, 4000, 4000)]
    np.testing.assert_allclose(np.load(written), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("graph", "opset", "textures"),
    [
        (("float[batch, 4000]",), 11, True),
        (("double[3, 1, 4000]", "float[3, 40, 12] by_block"), 17, False),
        (("float[4000]",), 21, True),
    ],
)
def test_an_export_holds_the_backbone_and_answers_alike(data, tmp_path, graph, opset, textures):
    path = write_backbone(tmp_path / "b.onnx", *graph, opset=opset)
    settings = QUICK | {"backbone.textures": textures}
    model = fastasc.train(data, backbone=path, settings=settings, epochs=3)
    mixed = tone(200, 1.1) + tone(1500, 1.1, seed=1)
    sounds = [mixed, mixed[:700], np.pad(mixed, (9000, 3000))]
    expected = [model.probabilities(samples, RATE) for samples in sounds]
    exported = fastasc.export(model, tmp_path / "m.onnx")
    path.unlink()
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)

    def answer(samples):
        return session.run(["probabilities"], {"waveform": samples})[0]

    np.testing.assert_allclose([*map(answer, sounds)], expected, atol=1e-4)
    assert not answer(np.zeros(5000, np.float32)).any() and not answer(mixed[:0]).any()
    assert np.isnan(answer(np.append(mixed, np.float32("nan")))).all()


@pytest.mark.parametrize(
    ("named", "settings", "message"),
    [
        (False, SETTINGS, "backbone.sample_rate needs .* --backbone"),
        (True, {"sample_rate": RATE}, "Set backbone.sample_rate instead"),
        (True, {"backbone.samplerate": RATE}, "Did you mean 'backbone.sample_rate'"),
        (True, SETTINGS | {"bands": 40}, "no setting 'bands'"),
    ],
)
def test_settings_in_the_wrong_place_are_refused(data, tiny, named, settings, message):
    with pytest.raises(InputError, match=message):
        fastasc.train(data, backbone=tiny if named else None, settings=settings)
