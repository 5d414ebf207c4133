"""``HierarchicalMLP`` and ``MLPClassifier`` at equal settings, ready to be timed on whole fits."""

from functools import partial

import numpy as np
from contests import OURS, Contenders
from peers.cores import THREADS
from threadpoolctl import ThreadpoolController

from fastasc.benchmark.timing import Work

_CLASSES = 10


def fits(
    samples: int, features: int, hidden: tuple[int, ...], batch_size: int, epochs: int, dtype: str
) -> Contenders:
    """With plain momentum and no dropout. Each must learn the table."""
    from peers import with_sklearn

    from fastasc.sklearn import HierarchicalMLP

    rng = np.random.default_rng(0)
    labels = rng.integers(_CLASSES, size=samples)
    table = (rng.normal(size=(_CLASSES, features))[labels] * 0.6).astype(dtype)
    table += 0.8 * rng.standard_normal(table.shape, dtype)
    settings = {
        "hidden_layer_sizes": hidden,
        "batch_size": batch_size,
        "max_iter": epochs,
        "learning_rate": "constant",
        "learning_rate_init": 0.01,
        "random_state": 0,
    }
    pools = ThreadpoolController()

    def theirs(threads: int) -> object:
        with pools.limit(limits=threads, user_api="blas"):
            return with_sklearn.mlp(**settings).fit(table, labels)

    runs = {OURS: partial(HierarchicalMLP(hidden_dropout=0, **settings).fit, table, labels)}
    runs |= {f"MLPClassifier (threads: {n})": partial(theirs, n) for n in {1, THREADS}}
    for name, run in runs.items():
        if run().score(table, labels) < 0.9:
            raise SystemExit(f"{name} learns too little.")
    return {name: Work(run, samples * epochs) for name, run in runs.items()}
