import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import fastasc
from fastasc import LEAF, Gmm, InputError, LogMel, Recipe, Stage
from fastasc.frontend import extractor
from fastasc.learning import scoring
from fastasc.workflows import job
from tests.sounds import PITCHES, SMALL, tone, write
from tests.workflows.test_resume import assert_same, stop

FEW = {"components": 2, "gmm.epochs": 3}
SETTINGS = {"gmm": FEW, "dnn-gmm": FEW | SMALL | {"dnn.epochs": 5, "calibrate": False}}


@pytest.fixture(scope="module", params=SETTINGS)
def saved(request, classes, tmp_path_factory):
    path = tmp_path_factory.mktemp("gmm") / "m.npz"
    fastasc.train(classes, path, recipe=request.param, settings=SETTINGS[request.param])
    return path


@pytest.fixture
def overlapping(tmp_path):
    """Two classes of frames whose values differ widely in offset and scale."""
    rng = np.random.default_rng(0)
    for label, shift in (("a", 0), ("b", 1)):
        (tmp_path / label).mkdir()
        for clip in range(2):
            frames = rng.normal(shift, 1, (100, 3)) * [1, 0.5, 50] + [0, 5, 900]
            np.save(tmp_path / label / f"{clip}.npy", frames.astype(np.float32))
    return tmp_path


def mean_log_likelihoods(mixtures, rows):
    logs = norm.logpdf(rows[:, None, None], mixtures.means, np.sqrt(mixtures.variances)).sum(3)
    return logsumexp(logs, axis=2, b=mixtures.weights).mean(axis=0)


def test_the_recipe_is_the_dcase_2016_baseline():
    recipe = fastasc.info(recipe="gmm")
    assert recipe.front_end == LogMel(bands=40, cepstra=20, context=1)
    assert recipe.stages == (Gmm("gmm", components=16, epochs=40, least_variance=1e-3),)


def test_one_component_is_its_classs_mean_and_variance_on_each_device(
    backend, overlapping, monkeypatch
):
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
    recipe = Recipe(LogMel(context=1), [Gmm("g", components=1, epochs=2)])
    model = fastasc.train(overlapping, recipe=recipe)
    frames = np.concatenate([np.load(overlapping / f"b/{clip}.npy") for clip in range(2)])
    np.testing.assert_allclose(model.mixtures.means[1, 0], frames.mean(0, float), rtol=1e-5)
    np.testing.assert_allclose(model.mixtures.variances[1, 0], frames.var(0, float), rtol=1e-4)


@pytest.mark.parametrize("stages", [[], [Stage("n", {LEAF: 1}, hidden=(4,), epochs=1)]])
@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_probabilities_follow_the_mean_log_likelihood_across_blocks(
    overlapping, tmp_path_factory, monkeypatch, stages
):
    recipe = Recipe(LogMel(context=3 if stages else 1), [*stages, Gmm("g", components=2)])
    model = fastasc.train(overlapping, recipe=recipe, device="cpu", precision="fp32")
    path, options = overlapping / "b/0.npy", {"device": "cpu", "precision": "fp32"}
    rows = np.load(path)
    if stages:
        folder = tmp_path_factory.mktemp("logits")
        (logits,) = fastasc.features(path, folder, model=model, layer=2, **options)
        rows = softmax(np.load(logits), axis=1)
    expected = softmax(mean_log_likelihoods(model.mixtures, rows))
    monkeypatch.setattr(extractor, "PIECE_VALUES", 3 * 17)
    (prediction,) = fastasc.predict(model, path, **options)
    np.testing.assert_allclose([*prediction.probabilities.values()], expected, atol=1e-3)
    assert 0.5 < expected[1] < 0.99


@pytest.mark.parametrize("stages", [[], [Stage("n", {LEAF: 1}, hidden=(), epochs=1)]])
@pytest.mark.filterwarnings("ignore:There is only one clip")
def test_a_long_clip_has_the_results_of_its_whole_in_little_memory(stages, tmp_path, monkeypatch):
    def results_and_peak():
        tracemalloc.start()
        model = fastasc.train(tmp_path, recipe=recipe, device="cpu", threads=1)
        (prediction,) = fastasc.predict(model, tmp_path / "0", device="cpu", threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [*model.mixtures.means.flat, *prediction.probabilities.values()], peak

    rng, rows, classes = np.random.default_rng(0), 20_000, 50
    for label in range(classes):
        (tmp_path / str(label)).mkdir()
        np.save(tmp_path / f"{label}/a.npy", rng.normal(size=(5 if label else rows, 2)))
    recipe = Recipe(LogMel(context=4 if stages else 1), [*stages, Gmm("g", components=1, epochs=1)])
    whole, _ = results_and_peak()
    monkeypatch.setattr(scoring, "MOST_VALUES", 500 * classes)
    in_pieces, peak = results_and_peak()
    assert in_pieces == pytest.approx(whole, rel=1e-4) and peak < rows * classes * 4


@pytest.mark.parametrize("decision", ["confidence", "votes"])
def test_a_saved_model_labels_files_and_waveforms_alike(saved, tmp_path, decision):
    model = fastasc.load(saved)
    for label, hertz in PITCHES.items():
        path = write(tmp_path / "x.wav", samples := tone(hertz * 1.01, seed=7), subtype="FLOAT")
        (prediction,) = fastasc.predict(saved, path, decision=decision)
        probabilities = model.probabilities(samples, 16000, decision=decision)
        np.testing.assert_allclose([*prediction.probabilities.values()], probabilities, atol=1e-4)
        assert prediction.label == label and probabilities.sum() == pytest.approx(1)


def test_a_timeline_finds_the_change(saved, tmp_path):
    path = write(tmp_path / "x.wav", np.concatenate([tone(200, 3), tone(3000, 3)]))
    first, *_, last = fastasc.timeline(saved, path, smooth=1)
    assert (first.label, last.label) == ("hum", "whistle") and abs(first.end - 3) <= 0.5


def test_info_counts_the_mixtures(saved):
    summary = fastasc.info(saved)
    weights, biases, dims = (120 * 16 + 16 * 4, 20, 4) if summary.model.network else (0, 0, 60)
    assert summary.macs_per_row == weights + 4 * 2 * 2 * dims
    assert summary.parameter_bytes == 4 * (weights + biases + 4 * 2 * (2 * dims + 1))


def test_crossval_scores_the_network_and_its_gmm_as_eval_does(classes):
    options = {"recipe": "dnn-gmm", "settings": SETTINGS["dnn-gmm"] | {"calibrate": True}}
    result = fastasc.crossval(classes, **options)
    assert [stage.name for stage in result.stages] == ["dnn", "gmm"] and result.accuracy == 1
    alone = fastasc.eval(fastasc.train(classes, fold=2, **options), classes, fold=2)
    np.testing.assert_allclose(result.folds[2].confidence, alone.confidence, atol=1e-4)


def test_a_run_that_stops_in_its_gmm_resumes(classes, tmp_path):
    options = {"recipe": "dnn-gmm", "settings": SETTINGS["dnn-gmm"], "taxonomy": None}
    stop(classes, tmp_path / "m.npz", 0.95, **options)
    model = fastasc.train(classes, tmp_path / "m.npz", resume=True, device="cpu", **options)
    assert_same(model, unbroken := fastasc.train(classes, device="cpu", **options))
    np.testing.assert_array_equal(model.mixtures.means, unbroken.mixtures.means)


def test_a_class_may_have_fewer_frames_than_components(tmp_path):
    for label, hertz in (("a", 300), ("b", 2000)):
        for clip in range(2):
            write(tmp_path / label / f"{clip}.wav", tone(hertz, 0.05, seed=clip))
    model = fastasc.train(tmp_path, recipe="gmm", epochs=3)
    assert model.probabilities(tone(2000, 0.05, seed=5), 16000)[1] > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"hidden": 8}}, "no setting 'hidden'"),
        ({"settings": {"context": 3}}, "context must be 1"),
        ({"settings": {"components": 0}}, "components must be"),
        ({"plot": "curves.png"}, "no learning curve"),
    ],
)
def test_what_only_a_network_has_is_refused(classes, options, message):
    with pytest.raises(InputError, match=message):
        fastasc.train(classes, recipe="gmm", **options)


def test_each_device_scores_a_networks_outputs_with_mixtures(backend, classes, monkeypatch):
    path, options = classes / "hum/0.wav", {"precision": "fp32"}
    model = fastasc.load(Path(__file__).parents[1] / "learning/format2-transfer.npz")
    (expected,) = fastasc.predict(model, path, device="cpu", **options)
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
    (found,) = fastasc.predict(model, path, **options)
    assert found.probabilities == pytest.approx(expected.probabilities, rel=1e-2)


@pytest.mark.parametrize("recipe", ["gmm", "transfer"])
def test_embeddings_are_read_as_they_are_and_few_bands_give_few_cepstra(recipe):
    rng, labels = np.random.default_rng(0), ["a", "b"] * 3
    embeddings, frames = rng.normal(size=(6, 1, 30)), rng.normal(size=(6, 20, 12)).cumsum(axis=2)
    for arrays, width in ((embeddings, 30), (frames, 3 * 12)):
        data = fastasc.Dataset.from_arrays(arrays, labels)
        assert fastasc.train(data, recipe=recipe, epochs=1).front_end.rows.width == width


def test_a_gmm_comes_last():
    with pytest.raises(InputError, match="last stage can be a GMM"):
        Recipe(LogMel(), [Gmm("g"), Stage("n", {LEAF: 1})])
