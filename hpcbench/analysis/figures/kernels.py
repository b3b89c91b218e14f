"""Speedups kernel by kernel: every slot for a few setups, and a heat map for many."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.canvas import POINT, SMALL
from hpcbench.analysis.figures.drawing import Drawing, FigureInputs
from hpcbench.analysis.tables.answers import kernel_logs
from hpcbench.analysis.terms import ScoringPolicy

TITLE = "Speedup by kernel"
MAX_DOT_SETUPS = 5
MAX_DOT_LINES = 100  # about a page
HEAT_COLOURS = ("#8C3A00", canvas.ORANGE, "#FAFAFA", canvas.SKY, "#003F66")  # from slower to faster
CSV_COLUMNS = (
    *("setup", "engine", "kernel", "track", "slot", "outcome", "cause"),
    *("speedup", "confirmed", "suspect", "provisional", "pass", "protocol", "baseline"),
)


def speedups(inputs: FigureInputs) -> Drawing:
    """Draw every slot as a dot if there is room for that, and a heat map if not."""
    setups = len(inputs.setups)
    if setups <= MAX_DOT_SETUPS and setups * len(inputs.kernels) <= MAX_DOT_LINES:
        return _dots(inputs)
    return _heat_map(inputs)


def _dots(inputs: FigureInputs) -> Drawing:
    """Draw a row for each kernel, with a line in it for each setup. Slots with no speedup stand at the side."""
    rows = inputs.answers.rows
    kernels = inputs.kernels
    width = inputs.spec.width
    labels = [inputs.label(kernel, 0.3 * width) for kernel in kernels]
    lines = len(inputs.setups) + 1
    figure = inputs.new_figure(len(kernels) * canvas.row_height(labels, lines * 5) + 0.35)
    fate = pd.Series(np.where(rows["missing"], "missing", "unsolved"), rows.index)[~rows["solved"]]
    side_columns = sorted(map(str, set(fate)), reverse=True)
    widths = [0.75 * width - 0.45 * len(side_columns)]
    if side_columns:
        widths.append(0.5 * len(side_columns))
    panels = figure.subplots(1, len(widths), sharey=True, squeeze=False, width_ratios=widths)[0]
    plot = panels[0]

    legend = []
    for index, (setup, slots) in enumerate(inputs.setups.items()):
        colour = canvas.COLOURS[index]
        marker = canvas.MARKERS[index]
        slots = slots.assign(y=slots["kernel"].map(kernels.index) + (index + 1) / lines - 0.5, fate=fate)
        _draw_solved(plot, slots[slots["solved"]], colour, marker)
        if side_columns:
            _draw_not_solved(panels[1], side_columns, slots, colour, marker)
        legend.append(canvas.handle(inputs.label(setup), colour, marker))

    canvas.ratio_axis(plot, plot.xaxis, rows.loc[rows["solved"], "speedup"], widths[0], reach=2)
    plot.axvline(1, color=canvas.GREY, linewidth=0.8)
    plot.set_xlabel("Speedup over the baseline")
    canvas.labelled_rows(plot, labels)
    if side_columns:
        side = panels[1]
        canvas.shaded_rows(side, len(labels))
        side.set_xticks(range(len(side_columns)), side_columns, size=SMALL)
        side.set_xlim(-0.5, len(side_columns) - 0.5)
    key = "A mark is one slot's final grade, hollow if it is not confirmed to differ from the baseline."
    if rows["suspect"].any():
        key += " A ringed mark is suspect."
    return Drawing(figure, TITLE, key, rows.reindex(columns=CSV_COLUMNS), legend)


def _draw_not_solved(axes: Axes, columns: list[str], slots: pd.DataFrame, colour: str, marker: str) -> None:
    """Mark the slots in the column of their `fate`. Several in one place get one mark, with their count."""
    for fate, y, count in slots.value_counts(["fate", "y"], sort=False).reset_index().to_numpy():
        x = columns.index(fate)
        axes.scatter(x, y, s=12, marker=marker, color=colour, linewidths=0.7)
        if count > 1:
            axes.annotate(count, (x, y), (4, -2), textcoords="offset points", size=5)


def _draw_solved(axes: Axes, slots: pd.DataFrame, colour: str, marker: str) -> None:
    axes.hlines(slots["y"], 1, slots["speedup"], color=colour, linewidth=0.5, alpha=0.5)
    faces = [colour if confirmed else "white" for confirmed in slots["confirmed"]]
    axes.scatter(
        slots["speedup"], slots["y"], s=12, marker=marker, c=faces, edgecolors=colour, linewidths=0.7, zorder=3
    )
    suspects = slots[slots["suspect"]]
    axes.scatter(suspects["speedup"], suspects["y"], s=55, c="none", edgecolors="black", linewidths=0.6, zorder=4)


def _heat_map(inputs: FigureInputs) -> Drawing:
    """Draw a cell for each kernel and setup, with a colour bar below."""
    policy = inputs.spec.policy
    kernels = inputs.kernels
    width = inputs.spec.width
    cells = pd.concat([_cells(setup, rows, policy) for setup, rows in inputs.setups.items()], ignore_index=True)
    cells = cells.assign(x=cells["setup"].map(list(inputs.setups).index), y=cells["kernel"].map(kernels.index))
    grid = np.full((len(kernels), len(inputs.setups)), np.nan)
    grid[cells["y"], cells["x"]] = cells["speedup"].where(cells["solved"] > 0)

    row_labels = [inputs.label(kernel, 0.35 * width) for kernel in kernels]
    column_labels = [inputs.label(setup) for setup in inputs.setups]
    grid_height = len(kernels) * canvas.row_height(row_labels, 9)
    labels_height = max(map(len, column_labels)) * canvas.TEXT * canvas.CHARACTER
    figure = inputs.new_figure(grid_height + labels_height + 0.5)
    axes, bar = figure.subplots(2, 1, height_ratios=[grid_height, 0.07])

    known = grid[~np.isnan(grid)].tolist()
    low = min([1, *known])
    high = max([2, *known])
    reach = max(high, 1 / low)
    mesh = _draw_grid(axes, grid, reach)
    has_room = 0.7 * width / len(column_labels) > 13 * POINT
    for cell in cells.to_dict("records"):
        _write_cell(axes, cell, reach, has_room=has_room)
    axes.set_yticks(range(len(kernels)), row_labels, size=6.5)
    axes.set_xticks(range(len(column_labels)), column_labels, rotation=90, size=6.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)

    figure.colorbar(mesh, cax=bar, orientation="horizontal", label=f"Speedup over the baseline, policy {policy}")
    bar.set_xlim(low, high)
    bar.xaxis.set_major_locator(FixedLocator(canvas.log_ticks(low, high, 7)))
    bar.xaxis.set_major_formatter(FuncFormatter(canvas.times))
    bar.xaxis.set_minor_locator(NullLocator())
    key = f"A cell is the geometric mean of a kernel's slots. {policy.meaning} ×: none solved. ?: all missing."
    if cells["suspect"].any():
        key += " *: suspect."
    return Drawing(figure, TITLE, key, cells.drop(columns=["x", "y"]))


def _cells(setup: str, rows: pd.DataFrame, policy: ScoringPolicy) -> pd.DataFrame:
    """Return a row for each of a setup's kernels, with its counts of slots and its mean speedup."""
    sums = {column: (column, "sum") for column in ("solved", "missing", "suspect")}
    cells = rows.groupby("kernel").agg(planned=("solved", "size"), **sums)
    return cells.assign(setup=setup, policy=policy, speedup=np.exp(kernel_logs(rows, policy))).reset_index()


def _draw_grid(axes: Axes, grid: np.ndarray, reach: float) -> QuadMesh:
    """Colour the speedups on a log scale from 1/`reach` to `reach`, so that 1 is white."""
    rows, columns = grid.shape
    return axes.pcolormesh(
        np.arange(columns + 1) - 0.5,
        np.arange(rows + 1) - 0.5,
        grid,
        cmap=LinearSegmentedColormap.from_list("", HEAT_COLOURS),
        norm=LogNorm(1 / reach, reach),
        edgecolors="white",
        linewidth=0.4,
    )


def _write_cell(axes: Axes, cell: dict[Any, Any], reach: float, *, has_room: bool) -> None:
    """Write a cell's speedup, or why it has none. Where there is no room for a number, the colour is enough."""
    if cell["solved"]:
        text = _short_number(cell["speedup"]) if has_room else ""
        is_dark = abs(math.log(cell["speedup"])) > 0.72 * math.log(reach)
        colour = "white" if is_dark else "black"
    elif cell["missing"] == cell["planned"]:
        text = "?"
        colour = canvas.GREY
    else:
        text = "×"
        colour = canvas.VERMILION
    if cell["suspect"]:
        text += "*"
    if text:
        axes.text(
            cell["x"], cell["y"], text, color=colour, size=SMALL, ha="center", va="center_baseline", in_layout=False
        )


def _short_number(speedup: float) -> str:
    """Write a speedup in about three characters: .03, 1.5 or 120."""
    if speedup < 0.095:
        return f"{speedup:.1g}".lstrip("0")
    return f"{speedup:.1f}" if speedup < 9.95 else f"{speedup:.0f}"
