"""Synthetic scenes, so that fastasc can be tried without a download.

A parent sets the colour of the background noise, and a label adds events to it. Every recording
has its own level, colour and pitch, so that neighbouring classes overlap.
"""

from __future__ import annotations  # numpy.random is slow to import

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

SAMPLE_RATE = 16000
FOLDS = 4


@dataclass(frozen=True)
class Scene:
    label: str
    parent: str
    pitch: float
    """Of its events, in hertz."""
    rate: float
    """Events a second."""
    ring: float
    """How long an event takes to die away, in seconds."""


BACKGROUND_SLOPES = {"indoor": -3.5, "outdoor": -1.5, "vehicle": -6.0}
"""In decibels an octave."""
SCENES = (
    Scene("cafe", "indoor", pitch=1900, rate=7, ring=0.05),
    Scene("library", "indoor", pitch=500, rate=4, ring=0.04),
    Scene("office", "indoor", pitch=1100, rate=9, ring=0.015),
    Scene("forest", "outdoor", pitch=3200, rate=6, ring=0.08),
    Scene("park", "outdoor", pitch=2000, rate=4, ring=0.15),
    Scene("street", "outdoor", pitch=420, rate=3, ring=0.4),
    Scene("bus", "vehicle", pitch=170, rate=5, ring=0.4),
    Scene("train", "vehicle", pitch=330, rate=6, ring=0.05),
    Scene("tram", "vehicle", pitch=700, rate=4, ring=0.3),
)


def write_scenes(
    folder: Path, *, recordings: int = 12, cuts: int = 2, seconds: float = 2.0, seed: int = 0
) -> None:
    """Write ``audio/``, ``meta.csv`` and ``taxonomy.csv``: so many recordings of each scene."""
    rng = np.random.default_rng(seed)
    rows = ["filename,label,fold,group"]
    for scene in SCENES:
        (folder / "audio" / scene.label).mkdir(parents=True, exist_ok=True)
        for recording in range(recordings):
            group = f"{scene.label}{recording + 1:02}"
            samples = _record(scene, cuts * round(seconds * SAMPLE_RATE), rng)
            for cut, clip in enumerate(np.split(samples, cuts), start=1):
                name = f"audio/{scene.label}/{group}-{cut}.wav"
                with (folder / name).open("wb") as file:
                    soundfile.write(file, clip, SAMPLE_RATE, format="WAV")
                rows.append(f"{name},{scene.label},{recording % FOLDS + 1},{group}")
    lineages = ["label,parent", *(f"{scene.label},{scene.parent}" for scene in SCENES)]
    for name, lines in (("meta.csv", rows), ("taxonomy.csv", lineages)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _record(scene: Scene, length: int, rng: np.random.Generator) -> NDArray[np.float64]:
    hertz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE).clip(50)
    slope = BACKGROUND_SLOPES[scene.parent] + rng.normal(0, 0.7)
    background = np.fft.rfft(rng.standard_normal(length)) * hertz ** (slope / 6.02)

    time = np.arange(length) / SAMPLE_RATE
    pitch = scene.pitch * 2 ** rng.normal(0, 0.2)
    event = np.sin(2 * np.pi * pitch * time) * np.exp(-time / scene.ring)
    onsets = np.zeros(length)
    count = 1 + rng.poisson(scene.rate * length / SAMPLE_RATE)
    onsets[rng.integers(length, size=count)] = rng.uniform(0.3, 1, count)
    events = np.fft.rfft(onsets) * np.fft.rfft(event)

    parts = np.fft.irfft(np.stack([background, events]), length)
    gains = 0.03 * 10 ** ((rng.normal(0, 3) + np.array([0, rng.normal(-8, 4)])) / 20)
    mix: NDArray[np.float64] = (parts * (gains / parts.std(axis=1))[:, None]).sum(axis=0)
    return mix.clip(-1, 1)
