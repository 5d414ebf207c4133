"""Every backend scores and fits Gaussian mixtures as scikit-learn does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.mixture import Mixtures
from fastasc.backend.values import Clips
from fastasc.learning.mixtures import fit_mixtures
from tests.backend.cases import noise, random_clips


def random_mixtures(*, classes, components, dims):
    weights = np.exp(noise(classes, components, seed=5))
    means, spread = (noise(classes, components, dims, seed=seed) for seed in (6, 7))
    return Mixtures(weights / weights.sum(axis=1, keepdims=True), means, np.exp(spread / 2))


def log_likelihoods(mixtures, frames):
    deviations = np.sqrt(mixtures.variances.astype(float))
    densities = norm.logpdf(frames[:, None, None], mixtures.means, deviations).sum(axis=3)
    return logsumexp(densities, axis=2, b=mixtures.weights)


def assert_scores_like_scipy(backend, mixtures):
    frames = random_clips((70, 1, 200, 9), mixtures.dims).take([3, 1, 1, 2])
    scores = backend.mixtures(mixtures).score(frames)
    expected = [log_likelihoods(mixtures, frames[clip]) for clip in range(len(frames))]
    votes = [np.bincount(e.argmax(axis=1), minlength=mixtures.classes) / len(e) for e in expected]
    assert_allclose(backend.to_host(scores.confidence), [e.mean(0) for e in expected], rtol=1e-5)
    assert_allclose(backend.to_host(scores.votes), votes, atol=1e-6)


def fit(backend, frames, components=16, iterations=40):
    targets, rng = np.zeros(len(frames), np.int32), np.random.default_rng(0)
    options = {"components": components, "iterations": iterations, "least_variance": 1e-3}
    return fit_mixtures(backend, frames, targets, rng=rng, advance=lambda _: None, **options)


@pytest.mark.parametrize(("classes", "components", "dims"), [(3, 16, 60), (35, 1, 1), (2, 19, 7)])
def test_scores_are_mean_log_likelihoods(backend, classes, components, dims):
    mixtures = random_mixtures(classes=classes, components=components, dims=dims)
    assert_scores_like_scipy(backend, mixtures)


def test_every_instruction_set_scores_alike(build):
    assert_scores_like_scipy(build, random_mixtures(classes=3, components=19, dims=7))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, -500], ids=["centred", "far from zero"])
def test_em_follows_scikit_learn(backend, offset):
    lengths, start = (900, 1, 1300), random_mixtures(classes=1, components=5, dims=11)
    frames = Clips.packed(noise(sum(lengths), 11) + np.float32(offset), lengths)
    mixture = Mixtures(start.weights, start.means + np.float32(offset), start.variances)
    peer = GaussianMixture(5, covariance_type="diag", reg_covar=0, tol=0, max_iter=4)
    peer.set_params(
        weights_init=start.weights[0] / start.weights[0].sum(dtype=float),
        means_init=mixture.means[0].astype(float),
        precisions_init=1 / mixture.variances[0].astype(float),
    ).fit(frames.values.astype(float))

    mixture = backend.mixtures(mixture).em(frames, np.full(11, 1e-9), 4)
    assert_allclose(mixture.weights[0], peer.weights_, atol=1e-4)
    assert_allclose(mixture.means[0], peer.means_, atol=1e-3)
    assert_allclose(mixture.variances[0], peer.covariances_, atol=1e-3)


def test_clusters_that_lie_apart_are_found(backend):
    centres = np.repeat(np.float32([[-90, 0], [0, 70], [60, 0]]), (100, 200, 300), axis=0)
    mixture = fit(backend, Clips.packed(centres + noise(600, 2), [600]), components=3, iterations=8)
    order = mixture.weights[0].argsort()
    assert_allclose(mixture.weights[0, order], [1 / 6, 2 / 6, 3 / 6], atol=1e-6)
    assert_allclose(mixture.means[0, order], centres[[0, 100, 300]], atol=0.3)


def test_frames_that_never_vary_get_the_least_variance(backend):
    mixture = fit(backend, Clips.packed(np.full((3, 4), 7, np.float32), [3]), iterations=3)
    assert_allclose(mixture.means, 7)
    assert_allclose(mixture.variances, 1e-3)


def test_the_fit_does_not_depend_on_the_threads():
    frames = random_clips((9000, 9000), 60)
    one, three = (fit(CpuBackend(threads), frames, iterations=2) for threads in (1, 3))
    assert_array_equal(one.means, three.means)
    assert_array_equal(one.variances, three.variances)
