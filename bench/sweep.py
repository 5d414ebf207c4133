"""Changes one size at a time on a CPU, and prints fastasc's speed over the best peer's as Markdown.

    python bench/sweep.py [SECTION...] 2> details.md

Losses are bold, and each case's own table goes to stderr. The peers are those of compare.py, less
torch.compile, which is slow to start for each shape, and autograd, which trails the step by hand.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import contests
import file_contests
import results
import table_contests
from contests import OURS

from fastasc import LogMel
from fastasc.backend.training import Training
from fastasc.backend.values import Clips
from fastasc.benchmark.workloads import FRAMES_PER_CLIP, random_training

Cases = Iterator[tuple[str, str, contests.Contenders]]
"""A row's name, a size, and the contest at that size."""
_FOUR_CLIPS = [FRAMES_PER_CLIP] * 4


def widths() -> Cases:
    for width in (64, 129, 256, 1001, 2048):
        job = random_training(32, 256, hidden=(width, width))
        yield from _network("width", width, job, _FOUR_CLIPS)


def batches() -> Cases:
    """In inference, a batch is the frames of a call's only clip."""
    for size in (1, 7, 32, 1024, 4096):
        job = random_training(32, size)
        yield from _network("batch", size, job, [size])


def classes() -> Cases:
    for count in (3, 50, 500):
        job = random_training(32, 256, classes=count)
        yield from _network("classes", count, job, _FOUR_CLIPS)


def rates() -> Cases:
    for rate in (8000, 16_000, 22_050, 32_000, 48_000, 96_000):
        window, kilohertz = rate // 25, f"{rate / 1000:g}"
        n_fft = 1 << window.bit_length()
        front_end = LogMel(sample_rate=rate, n_fft=n_fft, win_length=window, hop_length=window // 2)
        yield "Log-mel of 40 ms frames, by kHz", kilohertz, contests.logmel(4, "cpu", front_end)
        with TemporaryDirectory() as scratch:
            contenders = file_contests.features(Path(scratch), 8, rate=rate, cli=False)
            yield "Files of 30 s to features, by kHz", kilohertz, contenders


def files() -> Cases:
    for count, seconds in ((2000, 1), (32, 30), (1, 600)):
        with TemporaryDirectory() as scratch:
            contenders = file_contests.features(Path(scratch), count, seconds, cli=True)
            yield "Files to features", f"{count:,} × {seconds} s", contenders


def sklearn() -> Cases:
    """``MLPClassifier`` computes in the table's own type."""
    for dtype in ("float64", "float32"):
        for samples, features, hidden, size, epochs in (
            (2000, 64, (100,), 32, 10),
            (2000, 64, (100,), 200, 20),
            (10_000, 784, (100,), 200, 10),
            (5000, 440, (500, 500), 200, 4),
        ):
            shape = f"{'-'.join(map(str, (features, *hidden)))} at batch {size}"
            contenders = table_contests.fits(samples, features, hidden, size, epochs, dtype)
            yield f"`HierarchicalMLP.fit` on {dtype}, by layers", shape, contenders


def _network(axis: str, size: int, job: Training, lengths: list[int]) -> Cases:
    steps = max(min(2048 // job.batch_size, 64), 2)
    training = contests.training(job, steps, "cpu", compiled=False)
    yield f"Training, by {axis}", f"{size:,}", training
    frames = Clips.packed(job.frames.values[: sum(lengths)], lengths)
    inference = contests.inference(job.network, frames, "cpu", compiled=False)
    yield f"Inference, by {axis}", f"{size:,}", inference


SECTIONS = {each.__name__: each for each in (widths, batches, classes, rates, files, sklearn)}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
def main(sections: tuple[str, ...], rounds: int) -> None:
    click.echo(f"{results.hardware('cpu')}\n\n| | Size: fastasc ÷ the best peer |\n|---|---|")
    for section in sections or SECTIONS:
        rows = defaultdict(list)
        for row, size, contenders in SECTIONS[section]():
            rates = results.race(contenders, rounds)
            click.echo(results.table(f"{row}: {size}", rates), err=True)
            ours = [name for name in rates if name.startswith(OURS)]
            for name in ours:
                peers = [p for p in rates if p not in ours and ("fp32" not in name or "fp32" in p)]
                ratio = rates[name].median / max(rates[peer].median for peer in peers)
                cell = f"{size}: {ratio:.2f}"
                rows[row + name.removeprefix(OURS)].append(f"**{cell}**" if ratio < 1 else cell)
        for row, cells in rows.items():
            click.echo(f"| {row} | {' · '.join(cells)} |")


if __name__ == "__main__":
    main()
