"""The ``fastasc`` command. Bad input ends in one message and status 1, bad usage in status 2."""

import warnings

import click

from fastasc.cli.bench import bench
from fastasc.cli.console import complain
from fastasc.cli.corpus import corpus
from fastasc.cli.demo import demo
from fastasc.cli.evaluate import crossval, evaluate
from fastasc.cli.export import export
from fastasc.cli.features import features
from fastasc.cli.info import info
from fastasc.cli.predict import predict
from fastasc.cli.train import train
from fastasc.errors import DeviceError, InputError

_INTERRUPTED = 130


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
    commands=[demo, train, evaluate, crossval, predict, features, corpus, export, bench, info],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="fastasc")
def main() -> None:
    """Train and run acoustic scene classifiers. Start with: fastasc demo"""
