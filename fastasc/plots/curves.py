"""The training loss, stage after stage."""

from collections.abc import Sequence
from itertools import pairwise

from fastasc.data.files import PathLike
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.descent import mean_loss
from fastasc.learning.journal import Descent
from fastasc.learning.schedule import Schedule
from fastasc.plots import canvas


def draw_curves(
    path: PathLike, taxonomy: Taxonomy, schedules: Sequence[Schedule], descents: Sequence[Descent]
) -> None:
    """``descents`` begins with one for each of the schedules."""
    with canvas.figure(path, 8, 4.5) as figure:
        axes, before = figure.subplots(), 0
        for schedule, descent in zip(schedules, descents, strict=False):
            stage, spans = schedule.stage, [*pairwise(descent.curve)]
            classes = " + ".join(str(len(taxonomy.classes(lvl))) for lvl in stage.levels)
            axes.plot(
                [before + (start.step + stop.step) / 2 for start, stop in spans],
                [mean_loss(schedule, *span) for span in spans],
                marker=".",
                label=f" {canvas.caption(stage.name)}: {classes} classes",  # a leading _ hides it
            )
            before += descent.reached.step
            axes.axvline(before, color="0.8", linewidth=0.8, zorder=0)
        axes.set(xlabel="Step", ylabel="Training loss, with dropout", xlim=(0, before))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=min(len(schedules), 3), frameon=False)
