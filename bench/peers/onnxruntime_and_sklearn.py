"""Transfer as a script of its own: each clip's mean embedding, and a logistic regression.

    python onnxruntime_and_sklearn.py CLIPS.json BACKBONE.onnx SAMPLE_RATE WINDOW [THREADS]

CLIPS.json lists each clip's path, label and fold. Prints the mean accuracy of the folds as JSON.
The backbone takes 1 × WINDOW samples, and windows do not overlap. It is a plain loop with
onnxruntime's defaults. Given THREADS, it is tuned: they share the files, and each runs alone.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import soundfile
import soxr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

CLIPS, BACKBONE = sys.argv[1:3]
RATE, WINDOW, *THREADS = map(int, sys.argv[3:])


def embedding(path: str) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), rate, RATE)
    windows = np.pad(samples, (0, -len(samples) % WINDOW)).reshape(-1, 1, WINDOW)
    name = session.get_inputs()[0].name
    return np.mean([session.run(None, {name: each})[0][0] for each in windows], axis=0)


if __name__ == "__main__":
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(THREADS)  # 0 is all cores
    session = onnxruntime.InferenceSession(BACKBONE, options, ["CPUExecutionProvider"])
    paths, labels, folds = zip(*json.loads(Path(CLIPS).read_text()), strict=True)
    with ThreadPoolExecutor(*THREADS or [1]) as pool:
        table = np.array([*pool.map(embedding, paths)])
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    with threadpool_limits(1 if THREADS else None):
        scores = cross_val_score(classifier, table, labels, groups=folds, cv=LeaveOneGroupOut())
    print(json.dumps({"accuracy": scores.mean()}))
