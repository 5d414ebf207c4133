"""The training loss, stage after stage."""

from collections.abc import Sequence

from fastasc.data.files import PathLike
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.callbacks import Curve
from fastasc.plots import canvas


def draw_curves(path: PathLike, taxonomy: Taxonomy, curves: Sequence[Curve]) -> None:
    """Draw the stages' curves end to end, each labelled with its numbers of classes."""
    with canvas.figure(path, 8, 4.5) as figure:
        axes, before = figure.subplots(), 0
        for stage, steps, middles, losses in curves:
            classes = " + ".join(str(len(taxonomy.classes(lvl))) for lvl in stage.levels)
            axes.plot(
                [before + middle for middle in middles],
                losses,
                marker=".",
                label=f" {canvas.caption(stage.name)}: {classes} classes",  # a leading _ hides it
            )
            before += steps
            axes.axvline(before, color="0.8", linewidth=0.8, zorder=0)
        axes.set(xlabel="Step", ylabel="Training loss, with dropout", xlim=(0, before))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=min(len(curves), 3), frameon=False)
