"""With no setting chosen, on the kinds of data that people have."""

import warnings

import numpy as np
import pytest

import fastasc
from tests.sounds import PITCHES, tone, write, write_classes


@pytest.fixture(scope="module")
def default(classes):
    return fastasc.train(classes, device="cpu")


def label_of(model, samples):
    return model.labels[model.probabilities(samples, 16000).argmax()]


@pytest.mark.parametrize("decibels", [0, -20, 6])
def test_a_clip_keeps_its_label_at_another_level(default, decibels):
    for label, hertz in PITCHES.items():
        assert label_of(default, tone(hertz, seed=1) * 10 ** (decibels / 20)) == label


def test_sound_of_an_easy_class_is_confident_but_not_certain(default):
    assert 0.8 < default.probabilities(tone(450, seed=1), 16000).max() < 0.995


def test_a_long_file_scores_as_the_same_sound_in_memory(default, tmp_path):
    samples = np.concatenate([tone(450, 70), tone(1500, 75.3)])
    (prediction,) = fastasc.predict(default, write(tmp_path / "a.wav", samples, subtype="FLOAT"))
    expected = default.probabilities(samples, 16000)
    np.testing.assert_allclose([*prediction.probabilities.values()], expected, atol=1e-4)


def test_short_clips_teach_a_sound_that_goes_on(tmp_path):
    """A pure tone's cut edges are clicks, far louder than all else outside its own band."""

    def pure(hertz, seconds, seed):
        return 0.3 * np.sin(2 * np.pi * hertz * np.arange(seconds * 16000) / 16000) + (
            tone(0, seconds, seed=seed) / 20
        )

    pitches = {"a": 220, "b": 440, "c": 880}
    for label, hertz in pitches.items():
        for clip in range(4):
            write(tmp_path / label / f"{clip}.wav", pure(hertz + clip, 1, clip))
    model = fastasc.train(tmp_path, device="cpu")
    assert [label_of(model, pure(hertz, 20, 9)) for hertz in pitches.values()] == [*pitches]


def test_the_rate_follows_the_batch_and_the_width_unless_it_is_set(classes):
    def rate(**settings):
        model = fastasc.train(classes, epochs=1, settings=settings, device="cpu")
        return model.recipe.stages[0].learning_rate

    assert [rate(), rate(batch_size=16), rate(bands=128)] == pytest.approx(
        np.array([1 / 529, 1 / 529 / 8, 1 / 1079]) * 0.09 * 512
    )
    assert rate(batch_size=16, learning_rate=0.02) == 0.02


def test_many_classes_get_a_wider_network(default):
    sounds = [tone(200 + 100 * label, 0.1) for label in range(17)]
    data = fastasc.Dataset.from_arrays(sounds, [f"c{label}" for label in range(17)], 16000)
    with warnings.catch_warnings(action="ignore"):
        models = default, fastasc.train(data, epochs=1, device="cpu")
    assert [model.network.layers[0].outputs for model in models] == [128, 256]


def test_an_unsure_answer_is_unknown(default, tmp_path):
    path = write(tmp_path / "a.wav", tone(450, seed=1))
    best = max(fastasc.predict(default, path)[0].probabilities.values())
    assert fastasc.predict(default, path, unknown_below=best - 1e-4)[0].label == "drone"
    assert fastasc.predict(default, path, unknown_below=best + 1e-4)[0].label == "unknown"


def test_written_features_train_the_model_that_their_audio_does(default, classes, tmp_path):
    fastasc.features(classes, tmp_path, device="cpu")
    settings = {"augment": True, "exponent": 0.15, "dynamics": True, "hidden": [128]}
    model = fastasc.train(tmp_path, settings=settings, device="cpu")
    np.testing.assert_array_equal(model.network.layers[0].bias, default.network.layers[0].bias)


def test_rare_classes_are_learnt_beside_a_common_and_a_long_one(tmp_path):
    write_classes(tmp_path, clips=3, seconds=0.2)
    for clip in range(100):
        write(tmp_path / "hum" / f"more{clip}.wav", tone(200 + clip / 10, 0.2, seed=clip))
    write(tmp_path / "beep" / "long.wav", tone(1500, 120))
    model = fastasc.train(tmp_path, device="cpu")
    assert [label_of(model, tone(hertz, 0.2, seed=1)) for hertz in PITCHES.values()] == [*PITCHES]


def arrays_of(shape):
    rng = np.random.default_rng(0)
    centres = (rng.normal(5, 1, shape[-1]) for _ in "abc")
    arrays = [rng.normal(centre, 1, shape) for centre in centres for _ in range(2)]
    return fastasc.Dataset.from_arrays(arrays, [*"aabbcc"])


@pytest.mark.parametrize(
    ("shape", "settings"),
    [((1, 128), {}), ((1, 2048), {}), ((30, 768), {}), ((20, 128), {"embeddings": "true"})],
)
def test_embeddings_are_read_as_they_are(shape, settings):
    options = {"data": arrays_of(shape), "settings": settings, "device": "cpu"}
    assert fastasc.crossval(**options).accuracy == 1
    assert fastasc.train(epochs=1, **options).network.layers[0].inputs == shape[-1]


def test_a_shape_that_could_be_frames_or_embeddings_is_asked_about():
    def texture(shape, **settings):
        return fastasc.train(arrays_of(shape), epochs=1, settings=settings).front_end.texture

    with pytest.warns(UserWarning, match="read as log-mel.*embeddings=true"):
        assert texture((20, 128)) == 200
    with warnings.catch_warnings(action="error"):
        assert texture((20, 128), embeddings=False) == texture((20, 64)) == 200
        assert texture((5, 64), embeddings=False) == 200
    with pytest.raises(fastasc.InputError, match="embeddings must be true or false"):
        texture((20, 128), embeddings="perhaps")
