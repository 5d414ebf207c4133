"""The command that labels files, long recordings and live sound."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import fastasc
from fastasc import InputError
from fastasc.cli import forms, options
from fastasc.cli.console import ProgressBar, complain, show
from fastasc.cli.options import PATH
from fastasc.data.files import find_clips, names_a_clip
from fastasc.data.outputs import replacing, require_not_an_input
from fastasc.frontend.streams import SAMPLE_FORMATS, STREAM
from fastasc.learning.smoothing import SMOOTH_SECONDS
from fastasc.workflows.answer import require_unambiguous

_FOR_TIMELINES = ("smooth", "every", "plot")
_FOR_STREAMS = ("rate", "channels", "sample_format")


@click.command()
@click.argument("model", type=PATH)
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help="Labels to show: 3, or 1 in a timeline.",
)
@click.option(
    "--unknown-below",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="P",
    help='Answer "unknown" if no label has this probability.',
)
@click.option(
    "--format",
    "form",
    type=click.Choice([*forms.BY_NAME]),
    metavar="NAME",
    help=f"{', '.join(forms.BY_NAME)}.  [default: table, or by the output's suffix]",
)
@options.json_option
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here, not to stdout.")
@click.option("--timeline", "timed", is_flag=True, help="Say what happens when.")
@click.option(
    "--smooth",
    type=click.FloatRange(min=0),
    default=SMOOTH_SECONDS,
    metavar="SECONDS",
    help="Pass over interruptions shorter than this.",
)
@click.option(
    "--every",
    type=click.FloatRange(min=0.5),
    metavar="SECONDS",
    help="Give a line this often, even with no change.",
)
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the timeline: .png, .svg or .pdf.")
@click.option("--rate", type=int, metavar="HZ", help="The sample rate of raw input.")
@click.option("--channels", type=int, default=1, metavar="N", help="The channels of raw input.")
@click.option(
    "--sample-format",
    type=click.Choice([*SAMPLE_FORMATS]),
    default="s16",
    metavar="NAME",
    help=f"Of raw input: {', '.join(SAMPLE_FORMATS)}; little-endian.",
)
@options.decision_option
@options.channel_option
@options.device_options
@options.scheduler_option
def predict(
    model: Path,
    paths: tuple[Path, ...],
    top: int | None,
    form: str | None,
    as_json: bool,
    output: Path | None,
    timed: bool,
    **chosen: Any,
) -> None:
    """Label files, the files under folders, or live sound.

    A PATH of - reads WAV or raw samples from standard input, and gives their timeline live.

    \b
    fastasc predict model.npz recordings -o labels.csv
    fastasc predict model.npz night.flac --timeline --plot night.png
    arecord -f S16_LE -r 48000 | fastasc predict model.npz - --every 5
    """
    live = STREAM in paths
    timed = timed or live
    output = None if output == STREAM else output
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"Choose --json or --format {form}.")
    by_suffix = forms.BY_SUFFIX.get(output.suffix.lower()) if output else None
    form = "json" if as_json else form or by_suffix or "table"
    if not live:
        _drop(chosen, _FOR_STREAMS, "is for raw samples on standard input, whose PATH is -")
    if timed and "executor" in chosen:
        raise click.UsageError("A timeline is made on this machine. Leave out --scheduler.")
    if not timed:
        _drop(chosen, _FOR_TIMELINES, "needs --timeline")
        if form == "audacity":
            raise click.UsageError("--format audacity needs --timeline.")

    files = [*paths] if live else find_clips(paths)
    plot = chosen.get("plot")
    if len(files) > 1 and (live or plot or form == "audacity"):
        raise click.UsageError("Standard input, --plot and a label track take one recording alone.")
    _require_destinations(output, plot, [model, *([Path("/dev/stdin")] if live else files)])

    loaded = fastasc.load(model)
    require_unambiguous(loaded.taxonomy, chosen["unknown_below"])
    top = min(top or (1 if timed else 3), len(loaded.labels))
    columns = forms.Columns(loaded.taxonomy, files, timed, top)
    with _ending_on_interrupt() if live else nullcontext(), _lines_to(output) as write:
        report = _Report(forms.BY_NAME[form](columns), write)
        if timed:
            _report_timelines(report, loaded, files, chosen)
        else:
            fastasc.predict(
                loaded, files, progress=ProgressBar(), on_result=report.add, keep=False, **chosen
            )
        if report.failures == len(files):
            raise click.exceptions.Exit(1)  # and an earlier output stays
    if report.failures:
        raise click.exceptions.Exit(1)


class _Report:
    """Answers go to the output, under a header that waits for the first. Problems go to stderr."""

    def __init__(self, form: forms.Form, write: Callable[[str], None]) -> None:
        self._form, self._write = form, write
        self._header = self._form.header
        self.failures = 0

    def add(self, result: forms.Result) -> None:
        if isinstance(result, fastasc.Prediction) and result.problem:
            self.fail(f"{result.path}: {result.problem}")
        else:
            self._write("\n".join([*self._header, *self._form.lines(result)]))
            self._header = ()

    def fail(self, problem: object) -> None:
        complain("Error", problem)
        self.failures += 1


def _report_timelines(
    report: _Report, model: fastasc.Model, files: list[Path], chosen: dict[str, Any]
) -> None:
    for path in files:
        if path == STREAM and sys.stdin.isatty():
            raise click.UsageError("A PATH of - needs a pipe: arecord | fastasc predict MODEL -")
        if path == STREAM and not chosen["every"] and sys.stderr.isatty():
            complain("Listening", "a line comes when a stretch ends; --every 5 gives more.")
        stretches = fastasc.timeline(model, sys.stdin.buffer if path == STREAM else path, **chosen)
        try:
            for stretch in stretches:
                report.add(stretch)
        except InputError as error:
            report.fail(error)


def _drop(chosen: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    """Take out options that do not apply, and refuse any of them that was given."""
    for name in names:
        del chosen[name]
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} {reason}.")


def _require_destinations(output: Path | None, plot: Path | None, inputs: list[Path]) -> None:
    for target in filter(None, (output, plot)):
        require_not_an_input(target, inputs)
        # As in `-o *.wav`, where the first recording would be taken for the output.
        if names_a_clip(target.name) or target.suffix.lower() == ".npz":
            raise InputError(f"{target} is named as a recording or a model. Choose another name.")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder or a device. Name a file for the output.")
    if output and plot and output.resolve() == plot.resolve():
        raise click.UsageError("--output and --plot need different files.")
    if output and output.exists() and output.stat().st_size and not forms.holds_answers(output):
        raise InputError(
            f"{output} exists and is not an output of predict, so it is kept. Choose another name."
        )


@contextmanager
def _lines_to(output: Path | None) -> Iterator[Callable[[str], Any]]:
    if output is None:
        yield show
        return
    with replacing(output) as file:
        yield lambda lines: file.write(f"{lines}\n".encode())


@contextmanager
def _ending_on_interrupt() -> Iterator[None]:
    """Ctrl-C is how live input ends, so the first one keeps the last stretch, output and plot."""
    earlier = signal.getsignal(signal.SIGINT)

    def end_input(*_: object) -> None:
        signal.signal(signal.SIGINT, earlier)
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    signal.signal(signal.SIGINT, end_input)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
