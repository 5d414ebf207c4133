import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastasc
from fastasc import InputError, Taxonomy, ops
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.sklearn import HierarchicalMLP, TextureVectorizer
from tests.sounds import tone, write
from tests.test_manual import run_examples

Mlp = partial(HierarchicalMLP, random_state=0, threads=1)
X, Y = datasets.load_iris(return_X_y=True)
NAMES = np.array(["bus", "park", "tram"])[Y]


@pytest.fixture
def trainings(monkeypatch):
    """What the backend is given to train, stage by stage."""
    seen, trainer = [], CpuBackend.trainer
    monkeypatch.setattr(CpuBackend, "trainer", lambda *both: seen.append(both[1]) or trainer(*both))
    return seen


def test_it_passes_scikit_learns_checks():
    results = check_estimator(HierarchicalMLP(), on_skip=None)
    skipped = {each["check_name"] for each in results if each["status"] != "passed"}
    assert skipped <= {"check_array_api_input"}  # which needs SciPy started in another mode


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_defaults_suit_unscaled_tables(name):
    table, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    train, test, known, unknown = train_test_split(table, labels, stratify=labels, random_state=0)
    assert Mlp().fit(train, known).score(test, unknown) > 0.93


def test_probabilities_are_posteriors_under_the_training_priors():
    rng = np.random.default_rng(0)
    rare = rng.random(10_000) < 0.03
    model = Mlp().fit(rng.normal(2 * rare)[:, None], rare)
    places = np.array([0.0, 1, 2, 3])
    bayes = 1 / (1 + 0.97 / 0.03 * np.exp(2 - 2 * places))
    np.testing.assert_allclose(model.predict_proba(places[:, None])[:, 1], bayes, atol=0.06)


def test_shared_parameters_lead_to_the_optimum_of_mlpclassifier():
    table = (X - X.mean(axis=0)) / X.std(axis=0)
    shared = {"hidden_layer_sizes": (), "alpha": 3.0, "max_iter": 500}
    ours = Mlp(**shared).fit(table, Y).predict_proba(table)
    theirs = MLPClassifier(**shared, solver="lbfgs").fit(table, Y).predict_proba(table)
    assert np.abs(ours - theirs).mean() < 0.03  # ours decays the biases too


def test_units_and_origins_do_not_matter():
    moved = X * [1e-20, 1, 1e30, 1] + [0, 1.7e9, 0, 0]
    plain, other = (Mlp(precision="fp32").fit(each, Y).predict_proba(each) for each in (X, moved))
    np.testing.assert_allclose(other, plain, atol=1e-2)


def test_a_column_that_was_constant_is_ignored():
    rounded = np.resize([0.1 + 0.2, 0.3], len(X))
    model = Mlp().fit(np.c_[X, rounded, 0 * Y], Y)
    usual, odd = (model.predict_proba(np.c_[X, np.full((len(X), 2), v)]) for v in (0.3, 1e9))
    np.testing.assert_array_equal(odd, usual)


def test_an_outlier_gets_probabilities():
    assert Mlp().fit(X, Y).predict_proba([[1e300, -1e300, 0, 0]]).sum() == pytest.approx(1)


def test_a_taxonomy_is_learnt_from_coarse_to_fine_and_then_as_a_whole(trainings):
    labels = np.arange(len(X)) % 4 * 10
    above = {0: ("other", "a"), 10: ("other", "b"), 20: ("x", "b"), 30: ("x", "b"), 40: "unused"}
    Mlp(taxonomy=above, max_iter=1).fit(X, labels)
    assert [each.network.heads for each in trainings] == [(2,), (3,), (4,), (4, 3, 2)]
    assert trainings[-1].head_weights == pytest.approx((0.6, 0.2, 0.2))
    assert trainings[-1].targets[:4].tolist() == [[0, 0, 0], [1, 1, 1], [2, 2, 1], [3, 2, 1]]


def test_a_taxonomy_is_the_same_in_any_form(tmp_path):
    parents = {"tram": "vehicle", "park": "outdoor", "bus": "vehicle"}
    (file := tmp_path / "parents.csv").write_text("".join(f"{a},{b}\n" for a, b in parents.items()))
    forms = parents, pd.Series(parents), file, "dcase2016", Taxonomy((*parents.items(),))
    first, *others = (clone(Mlp(taxonomy=form, max_iter=30)).fit(X, NAMES) for form in forms)
    assert len(first.history_) == 3 and first.score(X, NAMES) > 0.9
    for model in others:
        np.testing.assert_array_equal(model.predict_proba(X), first.predict_proba(X))


@pytest.mark.parametrize(
    "labels", [Y > 0, Y * 10 - 5, Y * 2.0, NAMES.astype(object), pd.Categorical(NAMES)]
)
def test_labels_come_back_as_they_were_given(labels):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    parents = {label: index % 2 for index, label in enumerate(np.unique(labels))}
    answers = Mlp(taxonomy=parents).fit(frame, labels).predict(frame)
    assert answers.dtype == np.asarray(labels).dtype and np.mean(answers == labels) > 0.95


def test_a_search_over_a_pipeline_can_be_pickled():
    grid = {"hierarchicalmlp__learning_rate_init": np.array([1e-9, 0.1])}
    search = GridSearchCV(make_pipeline(Mlp(taxonomy="dcase2016")), grid, cv=2).fit(X, NAMES)
    assert search.best_index_ == 1
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


def test_a_worker_of_joblib_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert "5 threads" in HierarchicalMLP()._backend().description
    assert "3 threads" in HierarchicalMLP(threads=3)._backend().description


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes"),
        ({"max_iter": 0}, "max_iter"),
        ({"batch_size": 0.5}, "batch_size"),
        ({"alpha": -1}, "alpha"),
        ({"learning_rate": 0.1}, "learning_rate_init"),
        ({"learning_rate_init": 1e6}, "diverged. Try learning_rate_init=100000"),
        ({"taxonomy": {0: "a", 1: "b"}}, "lacks 2"),
        ({"taxonomy": {0: "a", 1: "b", 2: ("c", "d")}}, "as many ancestors"),
        ({"taxonomy": [0, 0, 1]}, "must be a mapping"),
    ],
)
def test_a_bad_parameter_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Mlp(**settings).fit(X, Y)


def test_only_this_module_needs_scikit_learn_and_it_says_so():
    sources = Path(fastasc.__file__).parent.rglob("*.py")
    users = [p.name for p in sources if re.search(r"(from|import) sklearn", p.read_text("utf-8"))]
    assert users == ["sklearn.py"]
    program = "import sys; sys.modules['sklearn'] = None; import fastasc.sklearn"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install --upgrade scikit-learn" in run.stderr


def test_a_clip_becomes_the_mean_of_its_textures_in_whatever_form_it_comes(tmp_path):
    clips = [np.float32(tone(300, seconds, 8000)) for seconds in (0.3, 9, 250)]
    expected = [rows.mean(axis=0, dtype=float) for rows in ops.textures(clips, 8000)]
    paths = [write(tmp_path / f"{len(c)}.wav", c, 8000, subtype="FLOAT") for c in clips]
    table = pd.DataFrame({"path": paths, "samples": clips}, index=[7, 5, 6])
    for X in (clips, table.samples, table[["samples"]], paths, table.path, table[["path"]]):
        np.testing.assert_allclose(TextureVectorizer(8000).transform(X), expected, atol=1e-5)
    np.testing.assert_allclose(
        TextureVectorizer(8000).transform(clips[1][None]), expected[1:2], atol=1e-5
    )
    named = TextureVectorizer().set_output(transform="pandas").fit_transform(table[["path"]])
    assert [*named.index] == [7, 5, 6] and named.columns[60] == "cepstrum[0]"


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [tone(300)], "sample_rate"),
        ({"sample_rate": 16000}, [tone(300), np.zeros(900)], "clip 1 is silent"),
        ({"sample_rate": 16000}, [tone(300), np.full(900, np.nan)], "clip 1: .*NaN"),
        ({"sample_rate": 16000}, tone(300), "clip 0"),
        ({}, ["missing.wav"], "missing.wav: No such file"),
        ({}, "one.wav", "a list"),
        ({"front_end": fastasc.LogMel()}, [], "with a texture"),
    ],
)
def test_a_clip_that_has_no_texture_is_named(settings, X, message):
    with pytest.raises(InputError, match=message):
        TextureVectorizer(**settings).fit_transform(X)


def test_the_manuals_examples():
    names = run_examples("docs/sklearn.md")
    assert names["accuracy"] > 0.95 and names["scores"].min() == 1
    pipeline = pickle.loads(
        pickle.dumps(clone(names["pipeline"]).fit(names["clips"], names["pitches"]))
    )
    assert pipeline.predict([tone(3000)]).tolist() == [3000]
