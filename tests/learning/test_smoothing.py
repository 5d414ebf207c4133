from itertools import groupby, product

import numpy as np
import pytest

from fastasc.learning.timeline import Smoother


@pytest.mark.parametrize("seed", range(30))
def test_the_spans_are_those_of_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    steps, shortest, unknown_below = 7, rng.uniform(0, 3), rng.choice([0, 0.5, 0.7])
    probabilities = rng.dirichlet([0.4] * 3, steps)
    gains = np.column_stack([probabilities, np.full(steps, unknown_below)])
    paths = np.array([*product(range(4), repeat=steps)])
    changes = (np.diff(paths) != 0).sum(axis=1)
    earned = gains[range(steps), paths].sum(axis=1) - changes * shortest * (1 - unknown_below) / 2
    stops = np.cumsum([len([*run]) for _, run in groupby(paths[earned.argmax()])])

    smoother = Smoother(3, shortest=shortest, unknown_below=unknown_below)
    spans = [span for step in range(steps) for span in smoother.add(step, 1, probabilities[step])]
    spans += smoother.finish(steps)
    assert [span.stop for span in spans] == stops.tolist()
    for span, part in zip(spans, np.split(probabilities, stops[:-1]), strict=True):
        np.testing.assert_allclose(span.probabilities, part.mean(axis=0), atol=1e-12)
