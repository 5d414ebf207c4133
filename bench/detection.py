"""Times `fastasc.detect` on an hour of WAV, beside soundfile, soxr and onnxruntime.

    python bench/detection.py [--model DETECTOR.npz --recording FILE.wav]

By default both are generated: tones of about a second over noise, as 16-bit mono at 44.1 kHz. The
peer runs the same detector as `fastasc export` writes it, and must find the same events. Its time
leaves out the step from probabilities to events. Choose fewer cores with taskset.
"""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import click
import numpy as np
import soundfile
import soxr
from peers.cores import OWN, SPLIT, THREADS, WAYS

import fastasc
from fastasc.backend.values import Floats
from fastasc.learning.detection import Runs, seconds_at
from fastasc.learning.event_metrics import count_events

os.environ["FASTASC_CACHE_MB"] = "0"

_RATE, _PITCHES = 44_100, (300, 700, 1500, 3000)
_BLOCK_SECONDS = 120
_LEAST_AGREEMENT = 0.95
"""The F1 between two lists of events. Another resampler moves a few across their thresholds."""


def minute_of_tones(rng: np.random.Generator) -> tuple[Floats, list[fastasc.Event]]:
    sound, events = rng.normal(0, 0.02, 60 * _RATE).astype(np.float32), []
    for start in range(2, 58, 5):
        pitch, seconds = rng.choice(_PITCHES), rng.uniform(0.6, 1.4)
        tone = 0.05 * np.sin(2 * np.pi * pitch / _RATE * np.arange(round(seconds * _RATE)))
        sound[start * _RATE :][: len(tone)] += tone
        events.append(fastasc.Event(start, start + seconds, f"{pitch} Hz"))
    return sound, events


def peer(model: fastasc.Model, graph: Path, recording: Path, way: str) -> Callable[[], Floats]:
    """Each row's probabilities, in blocks that overlap by the sound that a row depends on."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS if way == OWN else 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    source, info = model.front_end, soundfile.info(recording)
    row = source.rows.stride * source.hop_length * info.samplerate
    unit = math.lcm(row, source.sample_rate) // source.sample_rate  # whole rows and whole samples
    rows_of_unit = unit * source.sample_rate // row
    halo = -(-(max(source.rows.layout.halo) + 2) // rows_of_unit)
    size = -(-_BLOCK_SECONDS * info.samplerate // unit)

    def block(first: int) -> Floats:
        before = min(halo, first)
        span = {"start": (first - before) * unit, "stop": (first + size + halo) * unit}
        samples, rate = soundfile.read(recording, dtype="float32", **span)
        if samples.ndim > 1:
            samples = samples @ np.full(info.channels, 1 / info.channels, np.float32)
        if rate != source.sample_rate:
            samples = soxr.resample(samples, rate, source.sample_rate, "MQ")
        (probabilities,) = session.run(None, {"waveform": samples})
        return probabilities[before * rows_of_unit :][: size * rows_of_unit]

    return lambda: np.concatenate([*WAYS[way](block, range(0, -(-info.frames // unit), size))])


def events_of(model: fastasc.Model, probabilities: Floats) -> list[fastasc.Event]:
    at = partial(seconds_at, model.front_end)
    return [
        fastasc.Event(at(run.start), at(run.stop), model.labels[run.label])
        for run in Runs(model.head.smoothing).add(probabilities, last=True)
        if run.peak >= model.head.thresholds[run.label]
    ]


def timed(work: Callable[[], object]) -> tuple[float, float]:
    start, cpu = perf_counter(), process_time()
    work()
    return perf_counter() - start, process_time() - cpu


@click.command(help=__doc__)
@click.option("--model", "model_file", type=click.Path(exists=True, path_type=Path))
@click.option("--recording", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", type=click.IntRange(min=1), default=5, show_default=True)
def main(model_file: Path | None, recording: Path | None, rounds: int) -> None:
    rng = np.random.default_rng(0)
    if model_file:
        model = fastasc.load(model_file)
    else:
        sounds, events = zip(*(minute_of_tones(rng) for _ in range(3)), strict=True)
        model = fastasc.train(fastasc.Dataset.from_arrays(sounds, events, _RATE), device="cpu")
    with TemporaryDirectory() as scratch:
        if not recording:
            with soundfile.SoundFile(recording := Path(scratch, "hour.wav"), "w", _RATE, 1) as file:
                for _ in range(60):
                    file.write(minute_of_tones(rng)[0])
        graph = fastasc.export(model, Path(scratch, "detector.onnx"))
        contenders = {"fastasc": partial(fastasc.detect, model, recording, device="cpu")}
        ours = contenders["fastasc"]()
        for way in (OWN, SPLIT):
            name = f"soundfile, soxr and onnxruntime ({way})"
            contenders[name] = peer(model, graph, recording, way)
            theirs = events_of(model, contenders[name]())
            if count_events(ours, theirs, collar=0.05).f1 < _LEAST_AGREEMENT:
                raise click.ClickException(f"{name} finds other events.")
        times = [[*map(timed, contenders.values())] for _ in range(rounds)]

    click.echo(f"| {len(ours):,} events | Seconds | Range | CPU seconds | ÷ fastasc |")
    click.echo("|---|--:|--:|--:|--:|")
    unit = median(each[0][0] for each in times)
    for name, own in zip(contenders, zip(*times, strict=True), strict=True):
        seconds, cpu_seconds = zip(*own, strict=True)
        click.echo(
            f"| {name} | {median(seconds):.2f} | {min(seconds):.2f}–{max(seconds):.2f} | "
            f"{median(cpu_seconds):.2f} | {median(seconds) / unit:.2f} |"
        )


if __name__ == "__main__":
    main()
