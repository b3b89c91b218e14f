"""Speedups kernel by kernel: every slot for a few setups, and a heat map for many."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.canvas import POINT, SMALL, Drawing, FigureData
from hpcbench.analysis.tables.answers import kernel_logs
from hpcbench.analysis.terms import ScoringPolicy

TITLE = "Speedup by kernel"
MAX_DOT_SETUPS = 5
MAX_DOT_LINES = 100  # about a page
CSV_COLUMNS = (
    *("setup", "engine", "kernel", "track", "slot", "outcome", "cause"),
    *("speedup", "confirmed", "suspect", "provisional", "pass", "protocol", "baseline"),
)


def speedups(scene: FigureData) -> Drawing:
    setups, kernels = len(scene.setups), len(scene.kernels)
    return _dots(scene) if setups <= MAX_DOT_SETUPS and setups * kernels <= MAX_DOT_LINES else _heat_map(scene)


def _dots(scene: FigureData) -> Drawing:
    """A band for each kernel, with a line in it for each setup. Slots with no speedup stand in columns at the side."""
    rows, kernels, width = scene.answers.rows, scene.kernels, scene.spec.width
    labels = [scene.label(kernel, 0.3 * width) for kernel in kernels]
    lines = len(scene.setups) + 1
    figure = canvas.new_figure(scene, len(kernels) * canvas.row_height(labels, lines * 5) + 0.35)
    fate = pd.Series(np.where(rows["missing"], "missing", "unsolved"), rows.index)[~rows["solved"]]
    columns = sorted(set(fate), reverse=True)
    ratios = [0.75 * width - 0.45 * len(columns), 0.5 * len(columns)][: 1 + bool(columns)]
    plot, *sides = figure.subplots(1, len(ratios), sharey=True, squeeze=False, width_ratios=ratios)[0]
    legend = []
    for index, (setup, slots) in enumerate(scene.setups.items()):
        colour, marker = canvas.COLOURS[index], canvas.MARKERS[index]
        slots = slots.assign(y=slots["kernel"].map(kernels.index) + (index + 1) / lines - 0.5, fate=fate)
        _draw_solved(plot, slots[slots["solved"]], colour, marker)
        for name, y, count in slots.value_counts(["fate", "y"], sort=False).reset_index().to_numpy():
            sides[0].scatter(columns.index(name), y, s=12, marker=marker, color=colour, linewidths=0.7)
            if count > 1:
                sides[0].annotate(count, (columns.index(name), y), (4, -2), textcoords="offset points", size=5)
        legend.append(canvas.handle(scene.label(setup), colour, marker))
    canvas.ratio_axis(plot, plot.xaxis, rows.loc[rows["solved"], "speedup"], ratios[0], reach=2)
    plot.axvline(1, color=canvas.GREY, linewidth=0.8)
    plot.set_xlabel("Speedup over the baseline")
    canvas.bands(plot, labels)
    for side in sides:
        canvas.bands(side, len(labels))
        side.set_xticks(range(len(columns)), columns, size=SMALL)
        side.set_xlim(-0.5, len(columns) - 0.5)
    key = "A mark is one slot's final grade, hollow if it is not confirmed to differ from the baseline."
    key += " A ringed mark is suspect." * bool(rows["suspect"].any())
    return Drawing(figure, TITLE, key, rows.reindex(columns=CSV_COLUMNS), legend)


def _draw_solved(axes: Axes, slots: pd.DataFrame, colour: str, marker: str) -> None:
    axes.hlines(slots["y"], 1, slots["speedup"], color=colour, linewidth=0.5, alpha=0.5)
    faces = [colour if confirmed else "white" for confirmed in slots["confirmed"]]
    axes.scatter(
        slots["speedup"], slots["y"], s=12, marker=marker, c=faces, edgecolors=colour, linewidths=0.7, zorder=3
    )
    suspects = slots[slots["suspect"]]
    axes.scatter(suspects["speedup"], suspects["y"], s=55, c="none", edgecolors="black", linewidths=0.6, zorder=4)


def _heat_map(scene: FigureData) -> Drawing:
    policy, kernels, width = scene.spec.policy, scene.kernels, scene.spec.width
    cells = pd.concat([_cells(setup, rows, policy) for setup, rows in scene.setups.items()], ignore_index=True)
    cells = cells.assign(x=cells["setup"].map(list(scene.setups).index), y=cells["kernel"].map(kernels.index))
    grid = np.full((len(kernels), len(scene.setups)), np.nan)
    grid[cells["y"], cells["x"]] = cells["speedup"].where(cells["solved"] > 0)
    labels = [scene.label(kernel, 0.35 * width) for kernel in kernels]
    names = [scene.label(setup) for setup in scene.setups]
    body = len(kernels) * canvas.row_height(labels, 9)
    figure = canvas.new_figure(scene, body + max(map(len, names)) * canvas.TEXT * canvas.CHARACTER + 0.5)
    axes, bar = figure.subplots(2, 1, height_ratios=[body, 0.07])
    known = grid[~np.isnan(grid)].tolist()
    low, high = min([1, *known]), max([2, *known])
    reach = max(high, 1 / low)
    colours = LinearSegmentedColormap.from_list("", ["#8C3A00", canvas.ORANGE, "#FAFAFA", canvas.SKY, "#003F66"])
    edges = [np.arange(count + 1) - 0.5 for count in grid.shape[::-1]]
    mesh = axes.pcolormesh(
        *edges, grid, cmap=colours, norm=LogNorm(1 / reach, reach), edgecolors="white", linewidth=0.4
    )
    _write_cells(axes, cells.to_dict("records"), reach, roomy=0.7 * width / len(names) > 13 * POINT)
    axes.set_yticks(range(len(kernels)), labels, size=6.5)
    axes.set_xticks(range(len(names)), names, rotation=90, size=6.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, cax=bar, orientation="horizontal", label=f"Speedup over the baseline, policy {policy}")
    bar.set_xlim(low, high)
    bar.xaxis.set_major_locator(FixedLocator(canvas.log_ticks(low, high, 7)))
    bar.xaxis.set_major_formatter(FuncFormatter(canvas.times))
    bar.xaxis.set_minor_locator(NullLocator())
    key = f"A cell is the geometric mean of a kernel's slots. {policy.meaning} ×: none solved. ?: all missing."
    key += " *: suspect." * bool(cells["suspect"].any())
    return Drawing(figure, TITLE, key, cells.drop(columns=["x", "y"]))


def _cells(setup: str, rows: pd.DataFrame, policy: ScoringPolicy) -> pd.DataFrame:
    sums = {column: (column, "sum") for column in ("solved", "missing", "suspect")}
    cells = rows.groupby("kernel").agg(planned=("solved", "size"), **sums)
    return cells.assign(setup=setup, policy=policy, speedup=np.exp(kernel_logs(rows, policy))).reset_index()


def _write_cells(axes: Axes, cells: Sequence[dict[Any, Any]], reach: float, *, roomy: bool) -> None:
    """Where there is no room for numbers, the colour alone speaks."""
    for cell in cells:
        speedup, colour = cell["speedup"], "black"
        if not cell["solved"]:
            text, colour = ("?", canvas.GREY) if cell["missing"] == cell["planned"] else ("×", canvas.VERMILION)
        else:
            text = (f"{speedup:.1f}" if speedup < 9.95 else f"{speedup:.0f}") if roomy else ""
            text = f"{speedup:.1g}".lstrip("0") if roomy and speedup < 0.095 else text
            colour = "white" if abs(math.log(speedup)) > 0.72 * math.log(reach) else colour
        if text := text + "*" * bool(cell["suspect"]):
            axes.text(
                cell["x"], cell["y"], text, color=colour, size=SMALL, ha="center", va="center_baseline", in_layout=False
            )
