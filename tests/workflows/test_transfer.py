import re
import shutil
import warnings

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc import LEAF, PARENT, InputError, LogMel, Recipe, Stage
from fastasc.backend.cpu.trainer import CpuTrainer
from fastasc.cli.main import main
from fastasc.learning import built_in
from fastasc.learning.splits import Split
from fastasc.workflows import job
from tests.sounds import PITCHES, tone, touch, weights_of, write
from tests.test_manual import ROOT, run_examples
from tests.workflows.test_resume import assert_same, stop

NARROW = {"hidden": (12, 10), "batch_size": 16}


def train(data, output=None, settings=(), **options):
    options = {"recipe": "transfer", "device": "cpu", "threads": 1} | options
    return fastasc.train(data, output, settings=NARROW | dict(settings), **options)


def same_layers(model, other):
    pairs = zip(model.network.layers, other.network.layers, strict=False)
    return [
        np.array_equal(a.weights, b.weights) and np.array_equal(a.bias, b.bias) for a, b in pairs
    ]


@pytest.fixture(scope="module")
def source(classes):
    return train(classes, settings={"hidden": (24, 20, 16), "context": 3}, epochs=3)


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Five clips of each of two classes that the source has not heard."""
    folder = tmp_path_factory.mktemp("target")
    for label, hertz in (("low", 220), ("high", 2800)):
        for clip in range(5):
            write(folder / label / f"{clip}.wav", tone(hertz + clip, 0.3, seed=clip))
    (folder / "taxonomy.csv").write_text("label,parent\nlow,a\nhigh,b\n")
    return folder


@pytest.fixture
def rates(monkeypatch):
    """Of each run of steps."""
    rates, run = [], CpuTrainer.run
    monkeypatch.setattr(CpuTrainer, "run", lambda *given: rates.append(given[2]) or run(*given))
    return rates


@pytest.fixture
def trainings(monkeypatch):
    """What each trainer starts from."""
    seen, begin = [], CpuTrainer.__init__
    monkeypatch.setattr(
        CpuTrainer, "__init__", lambda *given: seen.append(given[2]) or begin(*given)
    )
    return seen


def test_the_recipe_is_muns(source):
    alone, after = (fastasc.info(recipe="transfer", source=model) for model in (None, source))
    assert (alone.front_end.rows.width, alone.front_end.context) == (60, 9)
    assert [len(recipe.stages[0].hidden) for recipe in (alone, after)] == [4, 2]
    for (stage,) in (alone.stages, after.stages):
        assert (stage.learning_rate, stage.momentum, stage.weight_decay) == (0.01, 0.9, 0.0005)


def test_the_sources_layers_front_end_and_normaliser_are_kept_exactly(source, target, tmp_path):
    fastasc.save(source, tmp_path / "source.npz")
    train(target, tmp_path / "m.npz", source=tmp_path / "source.npz")
    (tmp_path / "source.npz").unlink()
    model = fastasc.load(tmp_path / "m.npz")
    assert [layer.outputs for layer in model.network.layers] == [24, 20, 16, 12, 10, 2]
    assert same_layers(model, source) == [True, True, True, False]
    assert model.front_end == source.front_end
    np.testing.assert_array_equal(model.network.mean, source.network.mean)
    np.testing.assert_array_equal(model.network.scale, source.network.scale)
    assert model.labels[model.probabilities(tone(2750, seed=9), 16000).argmax()] == "high"


def test_each_device_freezes_or_fine_tunes(backend, source, target, monkeypatch):
    monkeypatch.setattr(job, "select_backend", lambda *_, **__: backend)
    for rate, kept in ((0, [True, True]), (0.1, [True, False])):
        settings = {"source_layers": 2, "source_rate": rate, "frozen": 1, "batch_size": 80}
        model = train(target, source=source, settings=settings, epochs=1)
        assert same_layers(model, source)[:2] == kept and len(model.network.layers) == 5


def test_one_step_of_fine_tuning_is_a_share_of_a_full_one(source, target):
    def moves(rate):
        settings = {"source_rate": rate, "batch_size": 160, "learning_rate": 1}
        layers = train(target, source=source, settings=settings, epochs=1).network.layers
        return layers[0].weights - source.network.layers[0].weights, layers[-1].weights

    (slow, head), (fast, same_head) = moves(0.25), moves(1)
    np.testing.assert_allclose(4 * slow, fast, atol=1e-6)
    np.testing.assert_array_equal(head, same_head)
    assert np.abs(fast).max() > 1e-4


@pytest.mark.parametrize(
    ("recipe", "widths"),
    [("default", []), ("dnn", [8]), ("hierarchical", [8]), ("dnn-gmm", [8])],
)
def test_every_network_recipe_fine_tunes_a_source(source, target, recipe, widths):
    options = {
        "taxonomy": target / "taxonomy.csv",
        "settings": {"hidden": widths} if widths else {},
    }
    model = fastasc.train(target, recipe=recipe, source=source, epochs=2, device="cpu", **options)
    assert [layer.outputs for layer in model.network.layers] == [24, 20, 16, *widths, 2]
    assert not any(same_layers(model, source))


def test_dropout_starts_above_the_sources_layers(source, target, trainings):
    train(target, recipe="dnn", source=source, epochs=1)
    assert trainings[0].dropout == (0.1, 0, 0, 0.3, 0.3, 0.3)


def test_by_default_a_source_counts_for_50_clips_beside_the_targets_10(source, target, trainings):
    for clips in ({}, {"source_clips": 0}, {"source_clips": None}):
        fastasc.train(target, source=source, settings={"calibrate": False} | clips, epochs=1)
    assert [each.rate_shares[-2:] for each in trainings] == [
        (0.1, pytest.approx(1 / 6)),
        *[(0.1, 1)] * 2,
    ]
    blend, own, kept = (each.network for each in trainings)
    np.testing.assert_array_equal(kept.scale, source.network.scale)
    np.testing.assert_allclose(6 / blend.scale**2, 5 / kept.scale**2 + 1 / own.scale**2, rtol=1e-5)
    np.testing.assert_allclose(blend.mean, trainings[0].frames.values.mean(axis=0), atol=1e-3)


def test_by_default_a_source_on_textures_learns_at_the_full_rate(classes):
    source = fastasc.train(classes, settings={"calibrate": False}, epochs=1)
    assert fastasc.info(recipe="default", source=source).stages[0].source_rate == 1


def test_a_new_normaliser_leaves_the_sources_function_as_it_was(source, target, trainings):
    def first_layer(network):
        inputs = (windows - network.mean) * network.scale
        return inputs.reshape(20, -1) @ network.layers[0].weights + network.layers[0].bias

    windows = np.random.default_rng(0).normal(source.network.mean, 1, (20, 3, 60))
    fastasc.train(target, source=source, epochs=1)
    assert not np.allclose(trainings[0].network.scale, source.network.scale, rtol=0.01)
    np.testing.assert_allclose(
        first_layer(trainings[0].network), first_layer(source.network), atol=1e-4
    )


@pytest.mark.parametrize("settings", [{"source_rate": 0}, {"frozen": 1}])
def test_a_frozen_first_layer_keeps_its_bits_by_default_too(source, target, settings):
    assert same_layers(fastasc.train(target, source=source, settings=settings, epochs=1), source)[0]


def test_the_rate_falls_tenfold_twice_and_a_fifth_is_held_out(target, rates):
    (record,) = train(target).history
    assert [*dict.fromkeys(rates)] == pytest.approx([0.01, 0.001, 0.0001])
    assert rates == sorted(rates, reverse=True)
    assert record.steps == record.epochs * 8 < 1500  # eight clips of one batch each


def test_given_epochs_pass_over_every_frame_and_watch_the_training_loss(target, rates):
    (record,) = train(target, epochs=80).history
    assert (record.epochs, record.steps) == (80, 800) and min(rates) < 0.01


def test_classes_too_small_to_validate_still_stop(tmp_path):
    for label, hertz in PITCHES.items():
        write(tmp_path / label / "0.wav", tone(hertz))
    with pytest.warns(UserWarning, match="only one clip"):
        model = train(tmp_path, settings={"hidden": (32,)})
    assert model.history[0].steps < 1500
    assert model.labels[model.probabilities(tone(450, seed=1), 16000).argmax()] == "drone"


@pytest.mark.parametrize("share", [0.05, 0.12, 0.5])
def test_a_run_resumes_between_plateaus_and_after_them(
    source, target, tmp_path, monkeypatch, share
):
    monkeypatch.setattr("fastasc.learning.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    options = {"recipe": "transfer", "source": source, "settings": {"calibrate": share > 0.2}}
    stop(target, tmp_path / "m.npz", share, **options | {"settings": NARROW | options["settings"]})
    reports = []
    options["taxonomy"] = target / "taxonomy.csv"
    model = train(
        target, tmp_path / "m.npz", resume=True, progress=lambda *r: reports.append(r), **options
    )
    assert_same(model, train(target, **options))
    assert reports[-1][1] == reports[-1][2]


def test_a_checkpoint_belongs_to_its_source(classes, source, target, tmp_path):
    other = train(classes, settings={"hidden": (24, 20, 16), "context": 3}, epochs=1)
    stop(target, tmp_path / "m.npz", 0, recipe="transfer", settings=NARROW, source=source)
    with pytest.raises(InputError, match="the source model was"):
        train(target, tmp_path / "m.npz", source=other, resume=True)


def test_clips_that_a_source_or_its_source_learnt_are_pointed_out(
    classes, source, target, tmp_path
):
    between = train(target, source=source, epochs=1)
    train(classes, tmp_path / "m.npz", source=between, fold=1, epochs=1)
    with pytest.warns(UserWarning, match="source model was trained on 4 of these 4 clips"):
        fastasc.eval(tmp_path / "m.npz", classes, fold=1)
    with pytest.warns(UserWarning, match="source model was trained on 16 of these 16 clips"):
        fastasc.crossval(classes, recipe="transfer", source=source, settings=NARROW, epochs=1)
    with warnings.catch_warnings(action="error"):
        fastasc.crossval(target, source=source, epochs=1)


def test_a_source_remembers_the_clips_behind_a_corpus_of_a_corpus(classes, target, tmp_path):
    fastasc.corpus([classes, target], tmp_path / "a", seconds=2, exclude=["low", "high"])
    fastasc.corpus(tmp_path / "a", tmp_path / "b", seconds=3, sample_rate=22050)
    source = train(tmp_path / "b", epochs=1)
    with pytest.warns(UserWarning, match="source model was trained on 16 of these 16 clips"):
        fastasc.crossval(classes, recipe="transfer", source=source, settings=NARROW, epochs=1)
    with warnings.catch_warnings(action="error"):
        fastasc.crossval(target, recipe="transfer", source=source, settings=NARROW, epochs=1)


def test_clips_that_the_source_learnt_do_not_calibrate(classes, source, target, tmp_path):
    with pytest.warns(UserWarning, match="not calibrated"):
        assert fastasc.train(classes, source=source, epochs=1).head.inverse_temperature == 1
    mixed = shutil.copytree(target, shutil.copytree(classes, tmp_path / "x"), dirs_exist_ok=True)
    clips = fastasc.open_dataset(mixed).clips
    recipe = fastasc.info(recipe="default", source=source)
    split = Split(np.arange(len(clips))).with_held_out(recipe, clips, source.known_clips)
    assert {clips[i].label for fold in split.calibration for i in fold.test} == {"low", "high"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"context": 5}}, "front end comes with it, and there context is 3, not 5"),
        ({"recipe": Recipe(LogMel(), [Stage("a", {LEAF: 1})])}, "cepstra is 20, not 0"),
        ({"settings": {"source_layers": 4}}, "has 3 hidden layers"),
        ({"settings": {"source_layers": 1}, "source": None}, "--from"),
        ({"settings": {"source_clips": -1}}, "source_clips must"),
        ({"settings": {"frozen": 4}}, "no stage has trained"),
        ({"recipe": "gmm"}, "Leave out --from"),
        ({"source": "absent.npz"}, "no model file absent.npz"),
    ],
)
def test_conflicts_are_found_before_any_audio_is_read(source, tmp_path, options, message):
    touch(tmp_path, "a/1.wav", "b/1.wav")
    with pytest.raises(InputError, match=message):
        fastasc.train(tmp_path, **{"recipe": "transfer", "source": source} | options)


def test_frame_files_must_be_those_of_the_source(source, target, tmp_path):
    fastasc.features(target, tmp_path / "60")
    with pytest.raises(InputError, match="bands is 40, not 60"):
        train(tmp_path / "60", source=source)
    fastasc.features(target, tmp_path / "40", settings={"bands": 40})
    model = train(tmp_path / "40", source=source, epochs=1)
    np.testing.assert_array_equal(
        weights_of(model), weights_of(train(target, source=source, epochs=1))
    )
    with pytest.raises(InputError, match=r"trained on \.npy frames"):
        train(target, source=model)


def test_the_source_is_not_overwritten(source, target, tmp_path):
    fastasc.save(source, tmp_path / "m.npz")
    with pytest.raises(InputError, match="one of the inputs"):
        train(target, tmp_path / "m.npz", source=tmp_path / "m.npz")


def test_the_manuals_commands_and_python_chain_the_same_model(
    classes, target, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(built_in, "_MUNS_WIDTH", 16)
    (tmp_path / "events").symlink_to(target)
    (tmp_path / "scenes").symlink_to(classes)
    page = (ROOT / "docs/transfer.md").read_text("utf-8")
    (tmp_path / "chain.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", page)[1])
    for command in re.findall(r"(?m)^fastasc (.*)", page):
        assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    names = run_examples("docs/transfer.md")
    stages = [
        Stage("coarse", {PARENT: 1.0}, hidden=(256,), source_rate=0),
        Stage("both", {LEAF: 0.6, PARENT: 0.4}, hidden=(256,)),
    ]
    recipe, taxonomy = Recipe(names["source"].front_end, stages), "scenes/taxonomy.csv"
    same = fastasc.train("scenes", recipe=recipe, source=names["source"], taxonomy=taxonomy)
    np.testing.assert_array_equal(weights_of(fastasc.load("chain.npz")), weights_of(same))
    assert (names["by_frame"].shape, names["embedding"].shape) == ((51, 16), (16,))
    assert np.load("embeddings/hum/0.npy").shape == (1, 16)
    assert "4 layers, learnt from 10 clips" in CliRunner().invoke(main, "info chain.npz").stdout
