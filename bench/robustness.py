"""Scores the default recipe under other recording conditions, and on sounds that it never learnt.

    python bench/robustness.py conditions DATA
    python bench/robustness.py strangers DATA OTHER_DATA

Each fold trains on clean clips. The figures are percentages over all folds, printed as Markdown.
"""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
from scipy import signal

import fastasc
from fastasc.data.dataset import Clip, labels_of
from fastasc.data.folds import folds_of

RATE = 16000
PLAIN = {"augment": False, "exponent": 0, "dynamics": False, "hidden": [256], "novelty": False}
DATA = click.Path(exists=True, path_type=Path)
RNG = np.random.default_rng(0)


def coded(sound: Any, rate: int = RATE, **options: Any) -> Any:
    file = io.BytesIO()
    soundfile.write(file, signal.resample_poly(sound, rate, RATE).clip(-1, 1), rate, **options)
    return signal.resample_poly(soundfile.read(io.BytesIO(file.getvalue()))[0], RATE, rate)


def filtered(sound: Any, order: int, hertz: Any, kind: str = "bandpass") -> Any:
    return signal.sosfilt(signal.butter(order, hertz, kind, fs=RATE, output="sos"), sound)


def mixed(sound: Any, other: Any, decibels: float) -> Any:
    return sound + other * sound.std() / other.std() * 10 ** (-decibels / 20)


def noisy(sound: Any, slope: float, decibels: float) -> Any:
    """With noise whose power falls as frequency to the ``slope``."""
    hertz = np.fft.rfftfreq(len(sound), 1 / RATE).clip(4)
    spectrum = np.fft.rfft(RNG.normal(size=len(sound))) / hertz ** (slope / 2)
    return mixed(sound, np.fft.irfft(spectrum, len(sound)), decibels)


def humming(sound: Any) -> Any:
    phases = 2 * np.pi * 50 * np.arange(len(sound)) / RATE
    return mixed(sound, sum(np.sin(k * phases + k * k) / k for k in range(1, 12)), 10)


def reverberant(sound: Any, seconds: float, direct: float) -> Any:
    length = round(seconds * RATE)
    response = RNG.normal(size=length) * np.geomspace(1, 1e-3, length)
    wet = signal.oaconvolve(sound, response / np.linalg.norm(response))[: len(sound)]
    return (wet + direct * sound) / np.hypot(1, direct)


CONDITIONS: dict[str, Callable[[Any], Any]] = {
    "Clean": lambda x: x,
    "Upsampled from 8 kHz": lambda x: signal.resample_poly(signal.resample_poly(x, 1, 2), 2, 1),
    "MP3 at 24 kb/s": partial(coded, format="MP3", bitrate_mode="CONSTANT", compression_level=0.89),
    "Telephone band": partial(filtered, order=4, hertz=(300, 3400)),
    "Pink noise at 10 dB": partial(noisy, slope=1, decibels=10),
    "Room, 0.6 s": partial(reverberant, seconds=0.6, direct=0.7),
    "Padded with faint hiss": lambda x: np.pad(x, 2 * RATE) + RNG.normal(0, 3e-4, len(x) + 64000),
    "GSM": partial(coded, rate=8000, format="WAV", subtype="GSM610"),
    "Mains hum at 10 dB": humming,
    "Clipped by 14 dB": lambda x: x.clip(-abs(x).max() / 5, abs(x).max() / 5),
    "30 dB quieter": lambda x: x / 10**1.5,
    "Muffled above 1.5 kHz": partial(filtered, order=2, hertz=1500, kind="lowpass"),
    "Hall, 1.5 s": partial(reverberant, seconds=1.5, direct=0.3),
}


def waveform(clip: Clip) -> Any:
    """Mono, without the digital silence at its ends, and with headroom for the changes."""
    samples, rate = soundfile.read(clip.path, always_2d=True)
    sound = signal.resample_poly(samples.mean(axis=1), RATE, rate)
    first, *_, last = np.flatnonzero(abs(sound) > 1e-4)
    return sound[first : last + 1] / 2


def trained(clips: Sequence[Clip], **options: Any) -> fastasc.Model:
    return fastasc.train(fastasc.Dataset(Path("fold"), tuple(clips)), **options)


def echo_table(columns: Sequence[str], rows: dict[str, Any]) -> None:
    click.echo(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, shares in rows.items():
        click.echo(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("data", type=DATA)
def conditions(data: Path) -> None:
    """Accuracy without and with augmentation, and the share of clips that are called unknown."""
    outcomes = defaultdict(list)
    for fold in folds_of(fastasc.open_dataset(data)):
        models = trained(fold.train, settings=PLAIN), trained(fold.train)
        sounds = [*map(waveform, fold.test)]
        for name, change in CONDITIONS.items():
            changed = [change(sound).astype(np.float32) for sound in sounds]
            answers = (fastasc.predict(m, changed, RATE, max_novelty=None) for m in models)
            outcomes[name] += [
                (plain.label == clip.label, ours.label == clip.label, (ours.novelty or 0) > 1)
                for clip, plain, ours in zip(fold.test, *answers, strict=True)
            ]
    shares = {name: np.mean(rows, axis=0) for name, rows in outcomes.items()}
    echo_table(["Plain", "Default", "Called unknown"], shares)


@main.command()
@click.argument("data", type=DATA)
@click.argument("other", type=DATA)
def strangers(data: Path, other: Path) -> None:
    """Against the clips of OTHER, and against each third of the classes when it is left out."""
    dataset, outsiders = fastasc.open_dataset(data), fastasc.open_dataset(other).clips
    labels, rows = labels_of(dataset.clips), {}
    thirds = [labels[start::3] for start in range(3)]
    for name, omissions in (other.stem, [()]), ("Classes left out", thirds):
        known, novel = [], []
        for left_out in omissions:
            for fold in folds_of(dataset):
                model = trained([clip for clip in fold.train if clip.label not in left_out])
                own = [clip for clip in fold.test if clip.label not in left_out]
                others = [clip for clip in fold.test if clip.label in left_out] or outsiders
                known += fastasc.predict(model, [clip.path for clip in own])
                novel += fastasc.predict(model, [clip.path for clip in others])
        low, high = (np.array([each.novelty for each in part]) for part in (known, novel))
        sure = np.mean([(each.confidence or 0) > 0.8 for each in novel])
        rows[name] = np.mean(high > 1), np.mean(low > 1), sure, np.mean(high[:, None] > low)
    echo_table(["Caught", "Known lost", "Above 0.8", "AUROC"], rows)


if __name__ == "__main__":
    main()
