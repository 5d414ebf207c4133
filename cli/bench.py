"""The command that times the kernels."""

import click

from fastasc.backend import Device, Precision
from fastasc.benchmark import kernels as benchmark
from fastasc.cli.options import device_options


@click.command()
@click.argument("kernels", nargs=-1, type=click.Choice(list(benchmark.KERNELS)))
@device_options
def bench(
    kernels: tuple[str, ...], device: Device, threads: int | None, precision: Precision
) -> None:
    """Time the named kernels, or all, with Xu's front end and network on random data."""
    result = benchmark.bench(*kernels, device=device, threads=threads, precision=precision)
    click.echo(result.device)
    for each in result.measurements:
        click.echo(f"{each.kernel:<10}{each.case:<24}{each.rate.median:>15,.0f} {each.unit}/s")
