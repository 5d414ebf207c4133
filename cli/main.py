"""The ``fastasc`` command. Bad input ends in one message and status 1, bad usage in status 2."""

import gc
import warnings
from collections import UserDict
from functools import cache
from importlib import import_module
from typing import Any

import click

from fastasc.cli.console import complain
from fastasc.errors import DeviceError, InputError

_INTERRUPTED = 130
_COMMANDS = {
    "demo": "demo.demo",
    "train": "train.train",
    "eval": "evaluate.evaluate",
    "crossval": "evaluate.crossval",
    "predict": "predict.predict",
    "features": "features.features",
    "corpus": "corpus.corpus",
    "export": "export.export",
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
    gc.disable()
    try:
        return getattr(import_module(f"fastasc.cli.{module}"), function)
    finally:
        gc.freeze()
        gc.enable()


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: complain("Warning", message)
                super().invoke(ctx)
                return
        except BrokenPipeError:
            raise  # click ends quietly
        except (InputError, DeviceError) as error:
            complain("Error", error)
        except OSError as error:
            complain("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
        except MemoryError:
            complain("Error", "Out of memory. Choose a smaller batch or network.")
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", [])
            complain("Interrupted", "\n".join(["no file is left half written.", *notes]))
            ctx.exit(_INTERRUPTED)
        ctx.exit(1)


@click.group(
    cls=_Verbs,
    commands=_LazyCommands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="fastasc")
def main() -> None:
    """Train and run acoustic scene classifiers. Start with: fastasc demo"""
