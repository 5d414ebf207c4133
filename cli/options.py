"""Options that several commands share."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from click.core import ParameterSource

import fastasc
from fastasc.backend import Device, Precision
from fastasc.cli.console import notify
from fastasc.data import taxonomy
from fastasc.data.audio import SAMPLE_FORMATS
from fastasc.frontend.presets import PRESETS
from fastasc.learning import built_in
from fastasc.learning.predictor import Decision
from fastasc.learning.recipe_file import open_backbone

if TYPE_CHECKING:
    from fastasc.data.dataset import Task

type Command = Callable[..., Any]

# The library checks paths, so that a missing file is bad input and not bad usage.
PATH = click.Path(path_type=Path, readable=False)
_COUNT = click.IntRange(min=1)
_MOST_THREADS = 1024


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _as_settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        if settings.setdefault(key.strip(), value) != value:
            raise click.BadParameter(f"{key.strip()!r} is given two values. Choose one.")
    return settings


threads_option = click.option(
    "--threads",
    type=click.IntRange(1, _MOST_THREADS),
    metavar="N",
    help="CPU threads.  [default: all]",
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Random seed."
)
seeds_option = click.option(
    "--seeds", type=_COUNT, default=1, metavar="N", help="Run so many seeds, from --seed on."
)

device_options = together(
    click.option(
        "--device",
        type=click.Choice(get_args(Device)),
        default="auto",
        help="auto takes the GPU if it works.",
    ),
    threads_option,
    click.option(
        "--precision",
        type=click.Choice(get_args(Precision)),
        default="auto",
        help="auto uses bf16 where it is faster.",
    ),
)

settings_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_as_settings,
    help="Change a setting, such as bands=40. Repeatable.",
)


def backbone_option(*, textures: bool) -> Callable[[Command], Command]:
    """The command is given a Backbone, if one is named, and the settings that are not its own."""

    def decorate(command: Command) -> Command:
        @click.option(
            "--backbone",
            metavar="NAME|FILE",
            help=f"Use a pretrained model's embeddings: {', '.join(PRESETS)}, or an ONNX file.",
        )
        @wraps(command)
        def opened(backbone: str | None, settings: dict[str, str], **options: Any) -> Any:
            chosen, others = open_backbone(backbone, settings, textures=textures)
            if chosen:
                notify("Backbone", chosen.description)
            return command(backbone=chosen, settings=others, **options)

        return opened

    return decorate


source_option = click.option(
    "--from", "source", type=PATH, metavar="MODEL", help="Take over this model's hidden layers."
)
taxonomy_option = click.option(
    "--taxonomy",
    metavar="NAME|FILE",
    help=f"{', '.join(taxonomy.BUILT_IN)}, or a table of label and parent.",
)
recipe_options = together(
    click.option(
        "--recipe",
        default="default",
        metavar="NAME|FILE",
        help=f"{', '.join(built_in.NAMES)}, or a TOML file.",
        show_default=False,
    ),
    backbone_option(textures=True),
    source_option,
    taxonomy_option,
    click.option(
        "--epochs",
        type=_COUNT,
        metavar="N",
        help="Passes over the frames in each stage.  [default: suits the data]",
    ),
    click.option(
        "--batch-size", type=_COUNT, metavar="N", help="Rows a step.  [default: by recipe]"
    ),
    seed_option,
    settings_option,
)

decision_option = click.option(
    "--decision",
    type=click.Choice(get_args(Decision)),
    default="confidence",
    help="Average the frames' probabilities, or let the frames vote.",
)
channel_option = click.option(
    "--channel", type=_COUNT, metavar="N", help="Read this channel alone, not the mean of all."
)
force_option = click.option("--force", is_flag=True, help="Replace outputs that exist already.")
report_option = click.option(
    "--report", type=PATH, metavar="FILE.html", help="Write a page to listen and correct labels on."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

RAW_INPUT = ("rate", "channels", "sample_format")
FOR_RAW_INPUT = "is for raw samples on standard input, whose PATH is -"
raw_input_options = together(
    click.option("--rate", type=int, metavar="HZ", help="The sample rate of raw input."),
    click.option("--channels", type=int, default=1, metavar="N", help="The channels of raw input."),
    click.option(
        "--sample-format",
        type=click.Choice([*SAMPLE_FORMATS]),
        default="s16",
        metavar="NAME",
        help=f"Of raw input: {', '.join(SAMPLE_FORMATS)}; little-endian.",
    ),
)

MANIFEST_OPTIONS = ("root", "path_column", "label_column", "fold_column", "group_column")
listing_options = together(
    click.option(
        "--root",
        type=PATH,
        metavar="DIR",
        help="Where the manifest's paths start.  [default: its folder]",
    ),
    click.option("--path-column", metavar="NAME", help="The manifest's column of files."),
)
manifest_options = together(
    listing_options,
    click.option(
        "--label-column", metavar="NAME", help='Its column of labels, or "folders" for their names.'
    ),
    click.option("--fold-column", metavar="NAME", help="Its column of fold numbers."),
    click.option(
        "--group-column",
        metavar="NAME",
        help='Its column of recordings or places, or "none" if each file is its own.',
    ),
)
reading_options = together(
    manifest_options,
    channel_option,
    click.option("--skip-bad", is_flag=True, help="Go on without files that cannot be read."),
)


task_option = click.option(
    "--task",
    type=click.Choice(["label", "tags", "events"]),
    help="One label a clip, several, or events with times.  [default: what the data holds]",
)


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def drop(chosen: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    """Take out options that do not apply, and refuse any of them that was given."""
    for name in names:
        del chosen[name]
        if is_given(name):
            raise click.UsageError(f"--{name.replace('_', '-')} {reason}.")


def scheduler_option(command: Command) -> Command:
    """If there is an address, the command is given its cluster as an ``executor``."""

    @click.option(
        "--scheduler",
        "executor",
        metavar="ADDRESS",
        help="Run on this Dask cluster, which must see the same files.",
    )
    @wraps(command)
    def connected(executor: str | None, **options: Any) -> Any:
        if executor is None:
            return command(**options)
        from fastasc.workflows.parallel import dask_executor

        with dask_executor(executor) as cluster:
            return command(executor=cluster, **options)

    return connected


def data_argument(command: Command) -> Command:
    """DATA and the options that say how to read it. The command is given a Dataset."""

    @click.argument("data", type=PATH)
    @task_option
    @reading_options
    @wraps(command)
    def opened(data: Path, task: "Task | None", **options: Any) -> Any:
        if task is None and "model" in options:
            from fastasc.workflows.evaluate import task_to_read

            task = task_to_read(fastasc.load(options["model"]))
        (dataset,) = open_datasets([data], options, task)
        return command(data=dataset, **options)

    return opened


def open_datasets(
    paths: Iterable[Path], options: dict[str, Any], task: "Task | None" = None
) -> "list[fastasc.Dataset]":
    """Open each as the manifest options say, which are taken out, and tell how it was read."""
    reading = {name: options.pop(name) for name in MANIFEST_OPTIONS}
    datasets = [fastasc.open_dataset(path, task=task, **reading) for path in paths]
    for dataset in datasets:
        notify("Data", dataset.description)
    return datasets
