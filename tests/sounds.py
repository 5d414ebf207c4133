"""Small sounds and data sets that the tests write for themselves."""

import numpy as np
import soundfile

PITCHES = {"hum": 200, "drone": 450, "beep": 1500, "whistle": 3000}
PARENTS = {"hum": "low", "drone": "low", "beep": "high", "whistle": "high"}
SMALL = {"hidden": (16,), "context": 3, "batch_size": 32}


def tone(hertz, seconds=0.5, rate=16000, seed=0):
    """A sine in a little noise."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.02, len(time))
    return (0.3 * np.sin(2 * np.pi * hertz * time) + noise).astype(np.float32)


def write(path, samples, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_classes(folder, clips=4, seconds=0.5):
    """A folder per class, with ``taxonomy.csv`` beside them."""
    for label, hertz in PITCHES.items():
        for clip in range(clips):
            samples = tone(hertz * (1 + clip / 100), seconds, seed=hertz + clip)
            write(folder / label / f"{clip}.wav", samples)
    rows = [f"{label},{parent}\n" for label, parent in PARENTS.items()]
    (folder / "taxonomy.csv").write_text("label,parent\n" + "".join(rows))
    return folder


def touch(folder, *names):
    """Empty files, for tests that read no audio."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def weights_of(model):
    layers = model.network.layers
    return np.concatenate([a.ravel() for layer in layers for a in (layer.weights, layer.bias)])
