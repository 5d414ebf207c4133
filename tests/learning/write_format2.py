"""Makes ``format2*.npz`` from tones: ``python -m tests.learning.write_format2``.

Every release must read those files, so once a release has them, never write them again.
"""

import tempfile
from pathlib import Path

import fastasc
from fastasc import LEAF, Gmm, LogMel, Recipe, Stage
from tests.sounds import write_classes

HERE = Path(__file__).parent
FRONT_END = LogMel(cepstra=4, context=1)
GMM = Gmm("gmm", components=2, least_variance=0.5)


def network(name, **settings):
    return Stage(name, {LEAF: 1}, hidden=(8,), batch_size=32, **settings)


def main(folder):
    events = write_classes(folder / "events", clips=2, seconds=0.4)
    scenes = write_classes(folder / "scenes")
    source = fastasc.train(events, recipe=Recipe(FRONT_END, [network("source")]))
    transfer = Recipe(FRONT_END, [network("target", source_rate=0, decay="plateau"), GMM])
    fastasc.train(scenes, HERE / "format2-transfer.npz", recipe=transfer, source=source)
    fastasc.train(scenes, HERE / "format2-gmm.npz", recipe=Recipe(FRONT_END, [GMM], calibrate=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
