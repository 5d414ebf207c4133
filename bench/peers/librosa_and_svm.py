"""The usual baseline as a script of its own: statistics of librosa's MFCCs, and an SVM.

    python librosa_and_svm.py CLIPS.json [THREADS]

CLIPS.json lists each clip's path, label and fold. Prints the mean accuracy of the folds as JSON.
It is a plain loop with librosa's defaults. Given THREADS, it is tuned: they share the files,
which are read at fastasc's lower sample rate.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import librosa
import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

TUNED = len(sys.argv) > 2


def features(path: str) -> np.ndarray:
    if TUNED:
        samples, rate = librosa.load(path, sr=16000)
        mfccs = librosa.feature.mfcc(y=samples, sr=rate, n_fft=1024, n_mels=60)
    else:
        mfccs = librosa.feature.mfcc(y=librosa.load(path)[0])
    frames = np.vstack([mfccs, librosa.feature.delta(mfccs, mode="nearest")])
    return np.concatenate([frames.mean(axis=1), frames.std(axis=1)])


if __name__ == "__main__":
    paths, labels, folds = zip(*json.loads(Path(sys.argv[1]).read_text()), strict=True)
    with threadpool_limits(1), ThreadPoolExecutor(int(sys.argv[2]) if TUNED else 1) as pool:
        table = np.array([*pool.map(features, paths)])
    svm = make_pipeline(StandardScaler(), SVC(C=10))
    scores = cross_val_score(svm, table, labels, groups=folds, cv=LeaveOneGroupOut())
    print(json.dumps({"accuracy": scores.mean()}))
