from itertools import groupby, product

import numpy as np
import pytest

from fastasc.learning.timeline import Smoother


@pytest.mark.parametrize("seed", range(30))
def test_the_spans_are_those_of_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    steps, shortest, has_novelty = 7, rng.uniform(0, 3), bool(seed % 2)
    gains = probabilities = rng.dirichlet([0.4] * (3 - has_novelty), steps)
    novelties = np.exp(rng.uniform(-0.16, 0.07, steps))
    if has_novelty:
        gains = np.hstack([gains, gains + (np.log(novelties) / 0.15).clip(-1, 0.4)[:, None]])
    paths = np.array([*product(range(gains.shape[1]), repeat=steps)])
    changes = (np.diff(paths) != 0).sum(axis=1)
    earned = gains[range(steps), paths].sum(axis=1) - changes * shortest / 2
    stops = np.cumsum([len([*run]) for _, run in groupby(paths[earned.argmax()])])

    smoother = Smoother(3 - has_novelty, shortest=shortest, has_novelty=has_novelty)
    spans = [s for n in range(steps) for s in smoother.add(n, 1, probabilities[n], novelties[n])]
    spans += smoother.finish(steps)
    assert [span.stop for span in spans] == stops.tolist()
    for span, part in zip(spans, np.split(probabilities, stops[:-1]), strict=True):
        np.testing.assert_allclose(span.probabilities, part.mean(axis=0), atol=1e-12)
