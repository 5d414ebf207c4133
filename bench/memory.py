"""Prints the peak memory of `fastasc info` and `fastasc train` on many short files.

    python bench/memory.py [--command OTHER/bin/fastasc]

The data is generated. Memory is the largest resident set, which counts mapped files too.
"""

import os
import subprocess
import sys
import sysconfig
import wave
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np

_CLASSES, _RATE = 10, 16000


def write_clips(folder: Path, count: int) -> None:
    """Half a second each, of noise and a tone whose pitch tells the class."""
    rng, time = np.random.default_rng(0), np.arange(_RATE // 2, dtype=np.float32) / _RATE
    for number in range(count):
        hertz = 200 * (1 + number % _CLASSES) + rng.uniform(-100, 100)
        samples = 3000 * np.sin(2 * np.pi * hertz * time) + rng.integers(-999, 1000, len(time))
        (own := folder / f"class{number % _CLASSES}").mkdir(parents=True, exist_ok=True)
        with wave.open(str(own / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, _RATE, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())


def measure(name: str, *command: str | Path) -> None:
    start = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{name} failed.")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    click.echo(f"| {name} | {megabytes:,.0f} | {perf_counter() - start:.1f} |")


@click.command(help=__doc__)
@click.option("--command", default=str(Path(sysconfig.get_path("scripts"), "fastasc")))
@click.option("--files", type=click.IntRange(min=100), default=50_000, show_default=True)
def main(command: str, files: int) -> None:
    click.echo("| Job | Peak MB | Seconds |\n|---|--:|--:|")
    with TemporaryDirectory() as scratch:
        clips, model = Path(scratch, "clips"), Path(scratch, "model.npz")
        write_clips(clips, files)
        measure(f"`info` on {files:,} files", command, "info", clips)
        measure(f"`train` on {files:,} files", command, "train", clips, "-o", model, "--device=cpu")


if __name__ == "__main__":
    main()
