"""The command that times the kernels."""

import click

from fastasc.backend import Device, Precision
from fastasc.benchmark import kernels as benchmark
from fastasc.cli.console import show, table
from fastasc.cli.options import device_options

_HEADINGS = ("Kernel", "Case", "Rate", "Share", "Of ceiling")
_NOTE = (
    "Shares count every operation of the textbook's method. A CPU can pass 100%\n"
    "by skipping zeros, convolving through spectra, or multiplying in bf16."
)


@click.command()
@click.argument("kernels", nargs=-1, type=click.Choice(list(benchmark.KERNELS)))
@device_options
def bench(
    kernels: tuple[str, ...], device: Device, threads: int | None, precision: Precision
) -> None:
    """Check and time the named kernels, or all, beside the most that the device can do."""
    result = benchmark.bench(*kernels, device=device, threads=threads, precision=precision)
    ceilings = ", ".join(
        f"{name} {rate.median / 1e9:,.0f} {'GB' if name == 'memory' else 'GFLOP'}/s"
        for name, rate in result.ceilings.items()
    )
    show(
        f"{result.device}\nCeilings: {ceilings}",
        table([_HEADINGS, *map(_row, result.measurements)], left=2),
        _NOTE,
    )


def _row(each: benchmark.Measurement) -> tuple[str, ...]:
    rate = f"{each.rate.median:,.0f} {each.unit}/s"
    return each.kernel, each.case, rate, f"{each.share:.0%}", each.ceiling
