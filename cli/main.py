"""The ``fastasc`` command. Bad input ends in one message and status 1, bad usage in status 2."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections import Counter, UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

import click

from fastasc.cli.console import notify, without_controls
from fastasc.cli.signals import interrupting_on_termination
from fastasc.errors import DeviceError, InputError

_COMMANDS = {
    "demo": "commands.demo",
    "train": "commands.train",
    "eval": "commands.evaluate",
    "crossval": "commands.crossval",
    "compare": "compare.compare",
    "predict": "predict.predict",
    "detect": "detect.detect",
    "features": "features.features",
    "corpus": "commands.corpus",
    "export": "commands.export",
    "bench": "bench.bench",
    "info": "info.info",
}


class _LazyCommands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _import_command(self.data[name])


@cache
def _import_command(place: str) -> Any:
    """Modules are never garbage, and searching them for it takes a tenth of a short run."""
    module, function = place.split(".")
    if "numpy" not in sys.modules:  # its threads would start, and spin, for products of no size
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return getattr(import_module(f"fastasc.cli.{module}"), function)
    finally:
        gc.freeze()
        gc.enable()


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> None:
        sys.stderr = sys.stderr or io.StringIO()  # it may be closed
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with interrupting_on_termination(), warnings.catch_warnings():
                once = cache(partial(notify, "Warning"))  # each fold may give the same
                warnings.showwarning = lambda message, *_: once(str(message))
                with _reporting_bandwidth():
                    super().invoke(ctx)
                return
        except BrokenPipeError:
            raise  # click ends quietly
        except click.UsageError as error:
            raise click.UsageError(without_controls(error.format_message()), error.ctx) from error
        except (InputError, DeviceError) as error:
            notify("Error", error)
        except OSError as error:
            notify("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
        except MemoryError:
            notify("Error", "Out of memory. Choose a smaller batch or network.")
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", [])
            notify("Interrupted", "\n".join(["no file is left half written.", *notes]))
            ctx.exit(128 + getattr(interrupt, "signal", signal.SIGINT))
        ctx.exit(1)


@contextmanager
def _reporting_bandwidth() -> Iterator[None]:
    """The library logs the band that it chooses for training audio. Folds may repeat it."""
    once = cache(lambda message: notify("Bandwidth", message))
    logger, handler = logging.getLogger("fastasc.bandwidth"), logging.Handler()
    handler.emit = lambda record: once(record.getMessage())  # type: ignore[method-assign]
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """click would keep an option's last value, and say nothing of the others."""
    *_, given = ctx.command.make_parser(ctx).parse_args([*args])
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, click.Option) and not option.multiple | option.is_flag:
            raise click.UsageError(
                f"{option.opts[-1]} takes one value, but is given {count} times. "
                "Run the command once for each.",
                ctx,
            )


@click.group(
    cls=_Verbs,
    commands=_LazyCommands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="fastasc")
def main() -> None:
    """Train and run acoustic scene classifiers. Start with: fastasc demo"""
