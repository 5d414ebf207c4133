"""Times a whole job, from audio files to cross-validated scores, beside a script.

    python bench/whole_job.py DATA [--backbone NAME|FILE.onnx [--sample-rate HZ]]

DATA is a data set, such as ESC-10. Each contender is a process of its own, and all test on the same
folds. They take turns. A first round, which is not timed, fills the system's and Numba's caches.
With a backbone, the peer is a script of soundfile, soxr, onnxruntime and scikit-learn.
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
_PEERS = Path(__file__).with_name("peers")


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
@click.option("--backbone")
@click.option("--sample-rate", type=int, help="The backbone's, if its file does not say.")
def main(data: Path, rounds: int, backbone: str | None, sample_rate: int | None) -> None:
    dataset, cores = fastasc.open_dataset(data), usable_cores()
    clips = [
        (str(clip.path), clip.label, fold.number)
        for fold in folds_of(dataset)
        for clip in fold.test
    ]
    with TemporaryDirectory() as scratch:
        listed = Path(scratch, "clips.json")
        listed.write_text(json.dumps(clips))
        ours: list[str | Path] = [_FASTASC, "crossval", data, "--json", "--device=cpu"]
        peer: list[str | Path] = [sys.executable, _PEERS / "librosa_and_svm.py", listed]
        name = "librosa and an SVM"
        if backbone:
            opened = fastasc.Backbone.open(backbone, sample_rate=sample_rate)
            # The peer is spared the work of making a preset's graph take waveforms.
            (graph := Path(scratch, "b.onnx")).write_bytes(opened.encoder.model.SerializeToString())
            ours += [f"--backbone={backbone}", f"--set=backbone.sample_rate={opened.sample_rate}"]
            peer[1], name = _PEERS / "onnxruntime_and_sklearn.py", "onnxruntime and scikit-learn"
            peer += [graph, str(opened.sample_rate), str(opened.window)]
        contenders = {
            "fastasc": lambda: run(*ours, FASTASC_CACHE_MB="0"),
            "fastasc, with its frames cached": lambda: run(*ours, FASTASC_CACHE_DIR=scratch),
            f"{name}, as usually written": lambda: run(*peer),
            f"{name}, tuned, on {cores} threads": lambda: run(*peer, str(cores)),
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
