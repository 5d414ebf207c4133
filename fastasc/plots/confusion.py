"""The confusion matrix, with the labels of one parent side by side."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from fastasc.data.files import PathLike
from fastasc.data.taxonomy import PARENT
from fastasc.data.wording import counted, percent
from fastasc.learning.metrics import Report
from fastasc.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELL_INCHES = 0.3
_LEAST_INCHES, _MOST_INCHES = 3, 24
_LETTER_INCHES = 0.075
_POINTS = 9
_LEAST_POINTS_FOR_COUNTS = 4


def draw_confusion(path: PathLike, report: Report) -> None:
    """A cell shows its clips, and is shaded by their share of the row."""
    lineages = report.taxonomy.lineages
    order = sorted(range(len(lineages)), key=lambda index: lineages[index][::-1])
    counts = report.confusion[np.ix_(order, order)]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    names = [canvas.caption(report.labels[index]) for index in order]
    parents = [canvas.caption(name) for i in order for name in lineages[i][PARENT : PARENT + 1]]

    side = float(np.clip(_CELL_INCHES * len(names), _LEAST_INCHES, _MOST_INCHES))
    cell_points = 72 * side / len(names)
    margin, parent_margin = (_LETTER_INCHES * max(map(len, n), default=0) for n in (names, parents))
    with canvas.figure(path, side + margin + parent_margin + 1.8, side + margin + 1) as figure:
        figure.set_layout_engine("compressed")
        axes = figure.subplots()
        image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100)
        figure.colorbar(image, label="% of the true label's clips", fraction=0.25 / side)
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(length=0, labelsize=min(_POINTS, 0.7 * cell_points))
        title = f"{percent(report.accuracy)} right, of {counted(report.clips, 'clip')}"
        axes.set(xlabel="Predicted", ylabel="True", title=title)

        points = min(_POINTS, 1.4 * cell_points / len(str(counts.max())))
        for row, column in np.argwhere(counts) if points >= _LEAST_POINTS_FOR_COUNTS else ():
            colour = "white" if shares[row, column] > 0.6 else "black"
            count = str(counts[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour, size=points)
        if parents:
            _frame_families(axes, parents)


def _frame_families(axes: Axes, parents: list[str]) -> None:
    """Rule off each run of rows and columns that share a parent, and name it on the right."""
    families = [(parent, len([*rows])) for parent, rows in groupby(parents)]
    names, sizes = zip(*families, strict=True)
    edges = np.cumsum(sizes) - 0.5
    for edge in edges[:-1]:
        axes.axhline(edge, color="0.3", linewidth=0.8)
        axes.axvline(edge, color="0.3", linewidth=0.8)
    right = axes.secondary_yaxis("right")
    right.set_ticks(edges - np.array(sizes) / 2, names, size=_POINTS, style="italic")
    right.tick_params(length=0)
