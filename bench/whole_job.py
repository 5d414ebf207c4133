"""Times a whole job, from audio files to cross-validated scores, beside librosa and an SVM.

    python bench/whole_job.py DATA

DATA is a data set, such as ESC-10. Each contender is a process of its own, and all test on the same
folds. They take turns. A first round, which is not timed, fills the system's and Numba's caches.
"""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import click

import fastasc
from fastasc.backend.cpu.machine import usable_cores
from fastasc.data.folds import folds_of

_FASTASC = Path(sysconfig.get_path("scripts"), "fastasc")
_PEER = Path(__file__).with_name("peers") / "librosa_and_svm.py"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    accuracy: float


def run(*command: str | Path, **environment: str) -> Run:
    """The command must print JSON with an accuracy."""
    start, cpu = perf_counter(), _cpu_seconds_of_children()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    seconds, cpu = perf_counter() - start, _cpu_seconds_of_children() - cpu
    return Run(seconds, cpu, json.loads(done.stdout)["accuracy"])


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
def main(data: Path, rounds: int) -> None:
    dataset, cores = fastasc.open_dataset(data), usable_cores()
    clips = [
        (str(clip.path), clip.label, fold.number)
        for fold in folds_of(dataset)
        for clip in fold.test
    ]
    with TemporaryDirectory() as scratch:
        listed = Path(scratch, "clips.json")
        listed.write_text(json.dumps(clips))
        ours, peer = (_FASTASC, "crossval", data, "--json", "--device=cpu"), (sys.executable, _PEER)
        contenders = {
            "fastasc": lambda: run(*ours, FASTASC_CACHE_MB="0"),
            "fastasc, with its frames cached": lambda: run(*ours, FASTASC_CACHE_DIR=scratch),
            "librosa and an SVM, as usually written": lambda: run(*peer, listed),
            f"librosa and an SVM, tuned, on {cores} threads": lambda: run(
                *peer, listed, str(cores)
            ),
        }
        _, *timed = ([job() for job in contenders.values()] for _ in range(1 + rounds))

    click.echo(f"| {len(clips):,} clips | Seconds | Range | CPU seconds | Accuracy | ÷ fastasc |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    unit = median(runs[0].seconds for runs in timed)
    for name, runs in zip(contenders, zip(*timed, strict=True), strict=True):
        seconds, cpu_seconds, accuracy = zip(*runs, strict=True)
        click.echo(
            f"| {name} | {median(seconds):.1f} | {min(seconds):.1f}–{max(seconds):.1f} | "
            f"{median(cpu_seconds):.1f} | {median(accuracy):.1%} | {median(seconds) / unit:.2f} |"
        )


if __name__ == "__main__":
    main()
