"""The command that labels files, long recordings and live sound."""

import sys
from itertools import chain
from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import formats, options
from fastasc.cli.console import ProgressBar, notify
from fastasc.cli.options import PATH
from fastasc.cli.results import require_output, writing_results
from fastasc.data.audio import STREAM
from fastasc.data.resume_log import stamp_of
from fastasc.data.wording import counted
from fastasc.learning.timeline import SMOOTH_SECONDS
from fastasc.workflows.predict import files_to_label

_FOR_TIMELINES = ("smooth", "every", "plot")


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
    "--max-novelty",
    type=click.FloatRange(min=0),
    default=1.0,
    metavar="X",
    help='Answer "unknown" for a sound less like the training clips.',
)
@click.option("--closed-set", is_flag=True, help="Name a class, however novel the sound is.")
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
    type=click.Choice([*formats.BY_NAME]),
    metavar="NAME",
    help=f"{', '.join(formats.BY_NAME)}.  [default: table, or by the output's suffix]",
)
@options.json_option
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here, not to stdout.")
@options.force_option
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
@options.raw_input_options
@options.listing_options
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
    force: bool,
    timed: bool,
    closed_set: bool,
    **chosen: Any,
) -> None:
    """Label files, the files under folders or in a table, or live sound.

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
    by_suffix = formats.BY_SUFFIX.get(output.suffix.lower()) if output else None
    form = "json" if as_json else form or by_suffix or "table"
    if closed_set:
        options.drop(chosen, ("max_novelty",), "cannot go with --closed-set")
    if closed_set or (form == "dcase" and not options.is_given("max_novelty")):
        chosen["max_novelty"] = None  # a DCASE submission has a class in each row
    if not live:
        options.drop(chosen, options.RAW_INPUT, options.FOR_RAW_INPUT)
    if timed and "executor" in chosen:
        raise click.UsageError("A timeline is made on this machine. Leave out --scheduler.")
    if not timed:
        options.drop(chosen, _FOR_TIMELINES, "needs --timeline")
        if form == "audacity":
            raise click.UsageError("--format audacity needs --timeline.")

    files, readings = files_to_label([*paths], chosen.pop("root"), chosen.pop("path_column"))
    for reading in readings:
        notify("Data", reading)
    plot = chosen.get("plot")
    if len(files) > 1 and (live or plot or form == "audacity"):
        raise click.UsageError("Standard input, --plot and a label track take one recording alone.")
    if output and plot and output.resolve() == plot.resolve():
        raise click.UsageError("--output and --plot need different files.")
    require_output(output, force=force, inputs=[model, *paths, *files])
    if plot:
        from fastasc.plots.canvas import require_free_plot

        require_free_plot(plot, force=force, inputs=[model, *paths, *files])

    model_stamp, loaded = stamp_of(model), fastasc.load(model)
    top = min(top or (1 if timed else 3), len(loaded.labels))
    columns = formats.Columns(loaded.taxonomy, files, timed, top, loaded.task == "tags")
    formatter = formats.BY_NAME[form](columns)
    if live and not chosen["every"] and sys.stderr.isatty():
        notify("Listening", "a line comes when a stretch ends; --every 5 gives more.")

    if options.is_given("max_novelty") and not loaded.has_novelty:
        notify("Warning", f"{model} gives no novelty, so --max-novelty changes nothing.")
    novel = 0

    def add(prediction: fastasc.Prediction) -> None:
        nonlocal novel
        if (prediction.novelty or 0) > 1:
            novel += 1
        if prediction.problem:
            results.fail(f"{prediction.path}: {prediction.problem}")
        else:
            results.add(prediction.path, formatter.lines(prediction))

    with writing_results(
        output, files, formatter.header, model=model_stamp, force=force, for_people=form == "table"
    ) as results:
        if timed:
            for path in results.pending:
                stretches = fastasc.timeline(
                    loaded, sys.stdin.buffer if live else path, force=force, **chosen
                )
                results.add(path, chain.from_iterable(map(formatter.lines, stretches)))
        else:
            fastasc.predict(
                loaded, results.pending, progress=ProgressBar(), on_result=add, keep=False, **chosen
            )
    if form == "dcase" and loaded.has_novelty and not timed and chosen["max_novelty"] is None:
        notify("Closed set", f'{counted(novel, "clip")} would otherwise be "unknown".')
