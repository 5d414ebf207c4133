"""A detector with a backbone keeps its timing, and takes the backbone's word on the labels."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastasc
from fastasc import Backbone, Dataset, Event, InputError
from fastasc.backend import select_backend
from fastasc.backend.values import Clips
from fastasc.frontend import extractor, source
from fastasc.frontend.blocks import Batch
from fastasc.frontend.paired import Paired
from fastasc.learning.relabel import Relabeller
from tests.backbones import write_backbone
from tests.sounds import write
from tests.workflows.test_detect import (
    MARKED,
    PITCHES,
    QUICK,
    RATE,
    annotated,
    assert_finds,
    recording,
    tone,
)

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:There is only one")
CPU = select_backend("cpu", threads=1)
SOUND = recording(MARKED, seed=9)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    path = write_backbone(tmp_path_factory.mktemp("backbone") / "tiny.onnx")
    return Backbone.open(path, sample_rate=RATE)


@pytest.fixture(scope="module")
def model(backbone):
    return fastasc.train(annotated(), backbone=backbone, **QUICK)


def weights_of(model, samples):
    """The classifier's, for each of the backbone's frames."""
    frames = model.recipe.source.backbone.frames(CPU, Clips.single(samples), RATE)
    return model.predictor.of_embeddings.outputs(CPU, frames)


def test_paired_frames_split_into_those_of_each_source(model, backend):
    paired = Paired.of(model.front_end, replace(model.recipe.backbone, hop_length=1234))
    clips = Clips.packed(backend.concatenate([SOUND[:9000]]), [5000, 70, 3930])
    both = backend.to_host(paired.frames(backend, clips, RATE).values)
    for part, own in zip(paired.split(both), (paired.log_mel, paired.backbone), strict=True):
        np.testing.assert_array_equal(
            part, backend.to_host(own.frames(backend, clips, RATE).values)
        )


def test_the_classifier_knows_each_label_and_the_background(model):
    assert model.labels == ("=whistle", "hum")
    frames = (np.array([1.3, 3.1, 6.0]) * model.recipe.source.frame_rate).astype(int)
    assert weights_of(model, SOUND)[frames].argmax(axis=1).tolist() == [1, 0, 2]


def test_weights_share_out_a_row_and_equal_ones_change_nothing(model):
    detected = np.array([[0.6, 0.2], [0.9, 0.9], [0.3, 0.0]])
    weights = np.array([[0.1, 0.7, 0.2], [0.75, 0.25, 0.9], [0.1, 0.1, 0.8]])
    expected = [[0.06 / 0.27, 0.14 / 0.27], [1, 0.45], [0.03 / 0.59, 0]]
    assert_allclose(model.predictor.relabelled(detected, weights), expected)
    assert_allclose(model.predictor.relabelled(detected, np.ones((3, 3)) / 3), detected)


def test_files_pieces_and_streams_give_the_same_events(model, tmp_path, monkeypatch):
    fastasc.save(model, saved := tmp_path / "m.npz")
    events = fastasc.detect(saved, SOUND, RATE)
    assert_finds(events, MARKED)
    stream = fastasc.EventStream(saved, RATE)
    pushed = [event for chunk in np.array_split(SOUND, 37) for event in stream.push(chunk)]
    assert sorted([*pushed, *stream.finish()]) == events
    for module in (extractor, source):
        monkeypatch.setattr(module, "PIECE_VALUES", 20_000)
    path = write(tmp_path / "long.wav", SOUND, RATE, subtype="FLOAT")
    with path.open("rb") as file:
        assert sorted(fastasc.detect(saved, file)) == events
    assert fastasc.detect(saved, path) == fastasc.detect(saved, path) == events


def test_its_plot_and_its_recipe(model, tmp_path):
    pytest.importorskip("matplotlib")
    fastasc.detect(model, SOUND, RATE, plot=tmp_path / "plot.svg")
    assert "Mel band" in (tmp_path / "plot.svg").read_text()
    (recipe := tmp_path / "r.toml").write_text(fastasc.as_toml(model.recipe))
    assert fastasc.info(recipe=recipe) == model.recipe


def test_an_export_holds_the_backbone_too(model, tmp_path):
    session = onnxruntime.InferenceSession(fastasc.export(model, tmp_path / "m.onnx"))
    (exported,) = session.run(None, {"waveform": SOUND})
    relabeller = Relabeller.of(model, CPU)
    frames = Batch.single(model.recipe.source.frames(CPU, Clips.single(SOUND), RATE).values)
    rows = model.front_end.rows.of(CPU, relabeller.take(frames)).clips
    alone = model.predictor.outputs(CPU, rows)
    assert_allclose(exported, relabeller.relabel(alone), atol=2e-3)
    assert abs(exported - alone).max() > 0.05


def test_isolated_clips_of_one_class_are_learnt_over_the_background(backbone, tmp_path):
    for n in range(3):
        write(tmp_path / f"clips/hum/{n}.wav", tone(PITCHES["hum"], 0.5 + n / 9), RATE)
        write(tmp_path / f"quiet/{n}.wav", recording([], seconds=4, seed=n), RATE)
    model = fastasc.train(
        tmp_path / "clips", background=tmp_path / "quiet", backbone=backbone, **QUICK
    )
    sound = recording(MARKED[:1], seconds=4, seed=9)
    assert weights_of(model, sound)[[5, 12]].argmax(axis=1).tolist() == [0, 1]
    assert_finds(fastasc.detect(model, sound, RATE), MARKED[:1])


def test_a_moved_backbone_is_found_beside_the_model_and_a_lost_one_is_named(model, tmp_path):
    lost = replace(model.recipe.backbone, backbone=str(tmp_path / "old/b.onnx"))
    fastasc.save(replace(model, recipe=replace(model.recipe, backbone=lost)), tmp_path / "m.npz")
    with pytest.raises(InputError, match=r"old/b\.onnx is missing"):
        fastasc.detect(tmp_path / "m.npz", SOUND, RATE)
    write_backbone(tmp_path / "b.onnx")
    assert_finds(fastasc.detect(tmp_path / "m.npz", SOUND, RATE), MARKED)


def test_a_class_that_never_stops_leaves_the_backbone_nothing_to_learn(backbone):
    marked = [[Event(0, 2, "hum")]] * 2
    data = Dataset.from_arrays([recording(marked[0], 2, seed) for seed in (0, 1)], marked, RATE)
    with pytest.raises(InputError, match="'hum' sounds in every window"):
        fastasc.train(data, backbone=backbone, **QUICK)


@pytest.mark.filterwarnings("ignore:The source model was trained")
def test_a_detector_takes_over_the_backbone_of_its_source(model):
    assert (
        fastasc.train(annotated(), source=model, **QUICK).recipe.backbone == model.recipe.backbone
    )


def test_a_classifier_cannot_start_from_a_detector(model):
    data = Dataset.from_arrays([SOUND[:RATE]] * 2, ["a", "b"], RATE)
    with pytest.raises(InputError, match="source model is a detector"):
        fastasc.train(data, source=model)


def test_an_export_never_replaces_the_backbone(model, backbone):
    data = Dataset.from_arrays([SOUND[:RATE], SOUND[RATE:]], ["a", "b"], RATE)
    for each in (model, fastasc.train(data, backbone=backbone, epochs=1)):
        with pytest.raises(InputError, match="one of the inputs"):
            fastasc.export(each, backbone.backbone, force=True)


def test_training_never_replaces_the_backbone_of_its_source(model, backbone):
    with pytest.raises(InputError, match="one of the inputs"):
        fastasc.train(annotated(), backbone.backbone, source=model, force=True, **QUICK)
