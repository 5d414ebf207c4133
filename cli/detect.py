"""The command that finds events, and the formats in which it writes them."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, aligned, notify, printable, width_of
from fastasc.cli.options import PATH
from fastasc.cli.results import require_output, writing_results
from fastasc.data.audio import STREAM
from fastasc.data.events import Event
from fastasc.data.resume_log import stamp_of
from fastasc.data.table import as_record
from fastasc.learning.model import Model
from fastasc.workflows.detect import Outputs, Recording, live_frames, search, with_threshold
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job
from fastasc.workflows.predict import files_to_label


class Format:
    """Gives each recording's lines, and edits them once their final order is known."""

    header: Sequence[str] = ()

    def __init__(self, model: Model, files: Sequence[Path], channel: int | None) -> None:
        self._model, self._channel = model, channel or 1

    def lines(self, recording: Recording) -> Iterator[str]:
        return map(self.line, recording.events)

    def line(self, event: Event) -> str:
        raise NotImplementedError

    def edited(self, line: str) -> str | None:
        return line


class Table(Format):
    def __init__(self, model: Model, files: Sequence[Path], channel: int | None) -> None:
        self._shows_files = len(files) > 1
        contents = {"File": files, "Start": [_clock(0)], "End": [_clock(0)], "Label": model.labels}
        columns = [*(contents | {"Confidence": ()}).items()][not self._shows_files :]
        self._widths = [max(width_of(printable(c)) for c in (h, *cells)) for h, cells in columns]
        self.header = [self._aligned([heading for heading, _ in columns])]

    def line(self, event: Event) -> str:
        cells = [str(event.path)] * self._shows_files + [_clock(event.start), _clock(event.end)]
        line = self._aligned([*cells, event.label, f"{event.confidence:.3f}"])
        return f"{line}       {_time(event).replace('T', ' ')}".rstrip()

    def _aligned(self, cells: list[str]) -> str:
        return aligned([*map(printable, cells)], self._widths, left=len(cells))


class Csv(Format):
    header = ("path,start,end,label,confidence,time",)

    def line(self, event: Event) -> str:
        cells = event.path, event.start, event.end, event.label, event.confidence, _time(event)
        return as_record(map(str, cells))


class Dcase(Format):
    header = ("filename\tonset\toffset\tevent_label",)

    def line(self, event: Event) -> str:
        return as_record(map(str, (event.path, event.start, event.end, event.label)), "\t")


class JsonLines(Format):
    def line(self, event: Event) -> str:
        lineage = self._model.taxonomy.lineages[self._model.labels.index(event.label)]
        place = {"path": str(event.path), "start": event.start, "end": event.end}
        answer = {
            "label": event.label,
            "parent": (*lineage, None)[1],
            "confidence": event.confidence,
        }
        return json.dumps(place | answer | {"time": _time(event) or None})


class LabelTrack(Format):
    """Audacity's format has no quoting, so tabs and line ends in a label are spelt out."""

    def line(self, event: Event) -> str:
        return f"{event.start:.6f}\t{event.end:.6f}\t{printable(event.label)}"


class Raven(Format):
    """A selection table, whose numbers and times run on through all the files.

    They depend on the files before, so they are filled in last, and a run can still be resumed.
    """

    header = (
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Begin Path\tFile Offset (s)\tAnnotation\tConfidence\tDate and Time",
    )
    _selections, _earlier = 0, 0.0

    def lines(self, recording: Recording) -> Iterator[str]:
        for event in recording.events:
            cells = (
                recording.path.absolute(),
                event.start,
                event.label,
                event.confidence,
                _time(event),
            )
            rest = as_record(map(printable, cells), "\t")
            yield f"{event.start}\t{event.end}\t{rest}"
        yield str(recording.seconds)

    def edited(self, line: str) -> str | None:
        if "\t" not in line:
            self._earlier += float(line)
            return None
        *times, rest = line.split("\t", 2)
        start, end = (f"{self._earlier + float(time):.6f}" for time in times)
        self._selections += 1
        top = self._model.front_end.sample_rate // 2
        place = f"{self._selections}\tSpectrogram 1\t{self._channel}"
        return f"{place}\t{start}\t{end}\t0\t{top}\t{rest}"


_FORMATS = {
    "table": Table,
    "csv": Csv,
    "json": JsonLines,
    "raven": Raven,
    "audacity": LabelTrack,
    "dcase": Dcase,
}
_BY_SUFFIX = {".csv": "csv", ".tsv": "dcase", ".json": "json", ".jsonl": "json"}


def _clock(seconds: float) -> str:
    minutes, thousandths = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{thousandths / 1000:06.3f}"


def _time(event: Event) -> str:
    return event.time.isoformat(timespec="milliseconds") if event.time else ""


def _format_of(output: Path | None, files: Sequence[Path]) -> str:
    """A text file is Raven's if it is named as Raven names it, or is of several recordings."""
    name = output.name.lower() if output else ""
    if name.endswith(".txt"):
        return "raven" if len(files) > 1 or "selection" in name or "raven" in name else "audacity"
    return _BY_SUFFIX.get(Path(name).suffix, "table")


@click.command()
@click.argument("model", type=PATH)
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="P",
    help="The least confidence of an event.  [default: fitted for each class]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice([*_FORMATS]),
    metavar="NAME",
    help=f"{', '.join(_FORMATS)}.  [default: table, or by the output's name]",
)
@options.json_option
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here, not to stdout.")
@click.option("--clips", type=PATH, metavar="DIR", help="Cut each event out, a folder a label.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the events: .png, .svg or .pdf.")
@click.option(
    "--between", type=float, nargs=2, metavar="START END", help="Draw only these seconds."
)
@options.report_option
@options.force_option
@options.raw_input_options
@options.listing_options
@options.channel_option
@options.device_options
def detect(
    model: Path,
    paths: tuple[Path, ...],
    form: str | None,
    as_json: bool,
    output: Path | None,
    force: bool,
    **chosen: Any,
) -> None:
    """Find events in long recordings or in live sound.

    A PATH is a file, a folder or a table of files. - reads WAV or raw samples from standard input.

    \b
    fastasc detect model.npz recordings -o events.csv
    fastasc detect model.npz night.wav -o night.selections.txt --clips heard
    arecord -f S16_LE -r 48000 | fastasc detect model.npz -
    """
    live, output = STREAM in paths, None if output == STREAM else output
    raw = [chosen[name] for name in options.RAW_INPUT]
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"Choose --json or --format {form}.")
    if not live:
        options.drop(chosen, options.RAW_INPUT, options.FOR_RAW_INPUT)
    files, readings = files_to_label([*paths], chosen["root"], chosen["path_column"])
    for reading in readings:
        notify("Data", reading)
    form = "json" if as_json else form or _format_of(output, files)
    if len(files) > 1 and (live or form == "audacity"):
        raise click.UsageError(
            "Standard input takes no other path."
            if live
            else "A label track is of one recording. "
            "Name each in turn, or use --format raven for one table of them all."
        )
    for name in ("plot", "report"):
        if output and chosen[name] and output.resolve() == chosen[name].resolve():
            raise click.UsageError(f"--output and --{name} need different files.")
    require_output(output, force=force, inputs=[model, *paths, *files])

    stamp, loaded = stamp_of(model), with_threshold(fastasc.load(model), chosen["threshold"])
    formatter, threads = _FORMATS[form](loaded, files, chosen["channel"]), chosen["threads"]
    device = device_to_score(
        chosen["device"], threads, files, loaded.recipe.source, loaded.predictor
    )
    job = Job.open(device, threads, chosen["precision"], chosen["channel"], ProgressBar())
    with writing_results(
        output,
        files,
        formatter.header,
        model=stamp,
        force=force,
        for_people=form == "table",
        resume=not chosen["report"],  # which needs every recording's events
        edit=formatter.edited,
    ) as results:
        wanted = (chosen[name] for name in ("clips", "plot", "between", "report"))
        resumes = len(results.pending) < len(files)
        outputs = Outputs.checked(files, *wanted, force=force or resumes, inputs=[model])
        frames = live_frames(job, loaded, sys.stdin.buffer, *raw) if live else None
        for recording in search(job, loaded, results.pending, outputs, frames):
            results.add(recording.path, formatter.lines(recording))
