"""Times fastasc beside its peers, and prints a Markdown table for each job.

    python bench/compare.py [--device cuda] [JOB...]

All have the cores that the process may use: choose fewer with taskset. Each contender's answer is
checked before its time counts. The jobs mfcc, short, files and start_up are CPU only.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import contests
import results

from fastasc.benchmark.workloads import random_training

Tables = Iterator[tuple[str, contests.Contenders]]


def training(device: str) -> Tables:
    for size in (100, 256, 4096) if device == "cuda" else (100, 256):
        job, steps = random_training(64, size), 128 if device == "cuda" else 3200 // size
        ceilings = contests.training_ceilings(job.network, device)
        title = f"Training at batch {size:,}, frames/s"
        yield title, contests.training(job, steps, device) | ceilings


def inference(device: str) -> Tables:
    for clips in (1, 512) if device == "cuda" else (16,):
        job = random_training(clips, batch_size=1)
        title = f"Frames to scores, {clips} × 30 s, frames/s"
        yield title, contests.inference(job.network, job.frames, device)


def logmel(device: str) -> Tables:
    for clips in (1, 256) if device == "cuda" else (16,):
        yield f"Log-mel, {clips} × 30 s, seconds of audio/s", contests.logmel(clips, device)
    title = "Log-mel through the Python API, 256 × 1 s, seconds of audio/s"
    yield title, contests.short_clips(256, device)


def mfcc(device: str) -> Tables:
    title = "20 MFCCs with deltas, 16 × 30 s, seconds of audio/s"
    yield title, contests.logmel(16, device, mfcc=True)


def short(_: str) -> Tables:
    for function, contenders in contests.short_against_long(200).items():
        yield f"{function} on one thread, 200 s, seconds of audio/s", contenders


def resampling(device: str) -> Tables:
    clips = 64 if device == "cuda" else 16
    yield f"44.1 to 16 kHz, {clips} × 30 s, seconds of audio/s", contests.resampling(clips, device)


def files(_: str) -> Tables:
    import file_contests  # needs soundfile, which GPU hosts may lack

    with TemporaryDirectory() as scratch:
        title = "DCASE WAV files to log-mel files, 32 × 30 s, seconds of audio/s"
        yield title, file_contests.features(Path(scratch), 32, cli=False)


def start_up(_: str) -> Tables:
    import file_contests

    with TemporaryDirectory() as scratch:
        title = "`fastasc predict` on one clip, whole runs a minute"
        yield title, file_contests.start_up(Path(scratch))


def gmm(device: str) -> Tables:
    title = "EM, 16 components of 60 values, 16 × 30 s, frames/s"
    yield title, contests.gmm(clips=16, steps=40, device=device)


_ON_ANY = {job.__name__: job for job in (training, inference, logmel, resampling, gmm)}
_ON_CPU = {job.__name__: job for job in (mfcc, short, files, start_up)}
JOBS = {"cuda": _ON_ANY, "cpu": _ON_ANY | _ON_CPU}


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(list(JOBS["cpu"])))
@click.option("--device", type=click.Choice(list(JOBS)), default="cpu")
@click.option("--rounds", type=click.IntRange(min=1), default=7, show_default=True)
def main(jobs: tuple[str, ...], device: str, rounds: int) -> None:
    if unfit := [job for job in jobs if job not in JOBS[device]]:
        raise click.UsageError(f"{unfit[0]} is for a CPU only.")
    click.echo(results.hardware(device))
    for job in jobs or JOBS[device]:
        for title, contenders in JOBS[device][job](device):
            click.echo(results.table(title, results.race(contenders, rounds)))


if __name__ == "__main__":
    main()
