"""Cross-validates the default recipe, and then the recipe with one thing changed at a time.

    python bench/default_recipe.py DATA...

Prints Markdown: for each data set, the accuracy as mean and deviation over seeds, and the log-loss.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import numpy as np

import fastasc
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import STATISTICS, TextureLayout
from fastasc.backend.values import Floats
from fastasc.cli.options import device_options
from fastasc.frontend.blocks import Batch
from fastasc.frontend.rows import Textures
from fastasc.learning.built_in import default


@dataclass(frozen=True, kw_only=True)
class Masked(Textures):
    """Textures in which some kinds of statistic are 0."""

    kinds: tuple[str, ...]

    @property
    def mask(self) -> Floats:
        groups = TextureLayout(self.bands).groups
        names = np.repeat([name.split()[0] for name in STATISTICS], groups)
        columns = np.concatenate([np.repeat(["mean", "cepstrum"], self.bands), names])
        return np.isin(columns, self.kinds, invert=True).astype(np.float32)

    @property
    def decibel(self) -> Floats:
        return super().decibel * self.mask

    def of(self, backend: Backend, frames: Batch) -> Batch:
        rows = super().of(backend, frames)
        return rows.with_values(backend.to_host(rows.values) * self.mask)


@dataclass(frozen=True, kw_only=True)
class Without(fastasc.LogMel):
    kinds: tuple[str, ...]

    @cached_property
    def rows(self) -> Masked:
        return Masked(self.bands, self.texture, kinds=self.kinds)


def without(*kinds: str) -> dict[str, Any]:
    recipe = default()
    return {"recipe": replace(recipe, front_end=Without(**asdict(recipe.front_end), kinds=kinds))}


CHANGES: dict[str, dict[str, Any]] = {
    "The default recipe": {},
    "No calibration": {"settings": {"calibrate": False}},
    "No mixup": {"settings": {"mixup": 0}},
    "No random gain": {"settings": {"gain": 0}},
    "Windows of 1 s": {"settings": {"texture": 50}},
    "No cepstrum": without("cepstrum"),
    "No deviation, peak or trough": without("deviation", "peak", "trough"),
    "No ripple": without("ripple"),
    "No change": without("change"),
    "No asymmetry or coherence": without("asymmetry", "coherence"),
}


@click.command(help=__doc__)
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", type=click.IntRange(min=2), default=3, show_default=True)
@device_options
def main(data: tuple[Path, ...], seeds: int, **device: Any) -> None:
    click.echo(f"| | {' | '.join(f'{path.name} | Log-loss | ECE' for path in data)} |")
    click.echo(f"|---|{'--:|' * 3 * len(data)}")
    for name, change in CHANGES.items():
        cells = [name]
        for path in data:
            runs = [fastasc.crossval(path, seed=seed, **change, **device) for seed in range(seeds)]
            percent = [100 * run.accuracy for run in runs]
            cells += [
                f"{np.mean(percent):.1f} ± {np.std(percent, ddof=1):.1f}",
                f"{np.mean([run.pooled.log_loss for run in runs]):.2f}",
                f"{np.mean([100 * run.pooled.calibration_error for run in runs]):.1f}",
            ]
        click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
