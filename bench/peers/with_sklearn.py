"""scikit-learn's EM and its network."""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier

from fastasc.backend.mixture import Mixtures
from fastasc.backend.values import Floats

warnings.simplefilter("ignore", ConvergenceWarning)  # it is told how many steps to take

mlp = partial(MLPClassifier, solver="sgd", nesterovs_momentum=False, n_iter_no_change=2**31)


def em(frames: Floats, start: Mixtures, steps: int) -> Floats:
    """The means beside the variances."""
    fitted = GaussianMixture(
        start.components,
        covariance_type="diag",
        tol=0,
        max_iter=steps,
        weights_init=start.weights[0],
        means_init=start.means[0],
        precisions_init=1 / start.variances[0],
    ).fit(frames)
    return np.hstack([fitted.means_, fitted.covariances_])
