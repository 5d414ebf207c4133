"""Files of format 3 answer as they did when they were written.

``python -m tests.learning.test_format3`` made them from tones. Every release must read them, so
never write them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import fastasc
from tests.sounds import tone
from tests.workflows.test_detect import MARKED, annotated, recording

HERE = Path(__file__).parent
ANSWERS = HERE / "format3.json"


def answers_of(task):
    model = fastasc.load(HERE / f"format3-{task}.npz")
    if task == "events":
        stream = fastasc.EventStream(model, 16000)
        events = [*stream.push(recording(MARKED)), *stream.finish()]
        return [x for e in events for x in (model.labels.index(e.label), e.start, e.end)]
    samples = tone(200, seed=9) + tone(900, seed=8)
    novelty = [model.novelty(samples, 16000)] if model.has_novelty else []
    return [*map(float, (*model.probabilities(samples, 16000), *novelty))]


@pytest.mark.parametrize("task", ["label", "dynamics", "tags", "events"])
def test_the_answers_are_those_of_the_release_that_wrote_it(task):
    expected = json.loads(ANSWERS.read_text())[task]
    assert expected
    np.testing.assert_allclose(answers_of(task), expected, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    low, high = ([tone(hertz, seed=seed) for seed in range(6)] for hertz in (200, 900))
    both, labels = [*map(np.add, low, high)], ["low"] * 6 + ["high"] * 6
    data = {
        "label": fastasc.Dataset.from_arrays(low + high, labels, 16000),
        "dynamics": fastasc.Dataset.from_arrays(low + high, labels, 16000),
        "tags": fastasc.Dataset.from_arrays(
            low + high + both, [[label] for label in labels] + [["low", "high"]] * 6, 16000
        ),
        "events": annotated(),
    }
    for task, dataset in data.items():
        settings = {"hidden": [16], "bands": 16, "dynamics": task == "dynamics"}
        fastasc.train(dataset, HERE / f"format3-{task}.npz", settings=settings, epochs=3)
    ANSWERS.write_text(json.dumps({task: answers_of(task) for task in data}) + "\n")
