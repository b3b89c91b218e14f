"""A row for each setup: what became of its slots, and how far its repeats lie apart."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.drawing import Drawing, FigureInputs, NothingToDrawError
from hpcbench.analysis.tables.answers import MISSING, fates, speedup_column

LOOKS = {  # colour and hatch, in the order of the bar
    "solved": (canvas.BLUE, ""),
    "wrong": (canvas.ORANGE, ""),
    "build error": (canvas.SKY, ""),
    "crash": (canvas.VERMILION, ""),
    "timeout or memory": (canvas.GREEN, ""),
    "violation": (canvas.BLACK, ""),
    "no source": (canvas.PURPLE, ""),
    "other": (canvas.GREY, ""),
    "missing": ("white", "//////"),
}
DARK_COLOURS = (canvas.BLUE, canvas.BLACK, canvas.GREY, canvas.VERMILION)  # text on them is white
GROUP_OF_LIMIT = {"timeout": "timeout or memory", "memory": "timeout or memory", "budget": "no source"}


def failures(inputs: FigureInputs) -> Drawing:
    """Draw a bar for each setup, divided by what became of its slots."""
    figure, axes = _figure_of_rows(inputs, list(inputs.setups))
    counts = {setup: fates(rows).value_counts().sort_index() for setup, rows in inputs.setups.items()}
    data = pd.concat(counts, names=["setup", "cause"]).rename("slots").reset_index()
    by_group = data.groupby(["setup", data["cause"].map(_group)])["slots"].sum()
    table = by_group.unstack(fill_value=0).loc[list(counts)]  # a row for each setup, and a column for each group
    planned = table.sum(axis=1).to_numpy()
    left = np.zeros(len(table))
    legend = []
    for group, (colour, hatch) in LOOKS.items():
        if group not in table:
            continue
        slots = table[group].to_numpy()
        shares = slots / planned
        edge = "#999999" if hatch else "white"
        axes.barh(range(len(table)), shares, 0.78, left, color=colour, hatch=hatch, edgecolor=edge, linewidth=0.4)
        digits = 1 + np.log10(slots + 1).astype(int)
        count_fits = shares * inputs.spec.width > 0.11 * digits
        ink = "white" if colour in DARK_COLOURS else "black"
        box = {"facecolor": "white", "linewidth": 0, "pad": 0.3} if hatch else None
        for y in np.flatnonzero(count_fits).tolist():
            middle = left[y] + shares[y] / 2
            axes.text(middle, y, slots[y], color=ink, size=6, ha="center", va="center_baseline", bbox=box)
        left += shares
        legend.append(Patch(label=group, facecolor=colour, hatch=hatch, edgecolor=edge, linewidth=0.4))
    axes.set(xlim=(0, 1), xlabel="Share of planned slots")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    key = "Numbers count slots. A missing slot was lost to the infrastructure or is still owed, and is not a failure."
    return Drawing(figure, "What became of each slot", key, data, legend)


def _group(fate: str) -> str:
    """Return the key of LOOKS under which a fate is drawn."""
    if fate in MISSING:
        return "missing"
    if fate in GROUP_OF_LIMIT:
        return GROUP_OF_LIMIT[fate]
    name = fate.partition(":")[0].replace("_", " ")
    return name if name in LOOKS else "other"


def repeats(inputs: FigureInputs) -> Drawing:
    """Draw, for each setup and kernel, the ratio of the best slot's speedup to the worst one's."""
    found = {}
    for setup, rows in inputs.setups.items():
        kernels = rows.groupby("kernel")[speedup_column(inputs.spec.policy)].agg(slots="count", worst="min", best="max")
        kernels = kernels[kernels["slots"] > 1]
        if len(kernels):
            found[setup] = kernels.assign(ratio=kernels["best"] / kernels["worst"])
    if not found:
        raise NothingToDrawError("no kernel has two slots that count. Run with `repeats: 2` or more.")
    figure, axes = _figure_of_rows(inputs, list(found), 14)
    for y, kernels in enumerate(found.values()):
        jitter = (np.arange(len(kernels)) * 0.618 % 1 - 0.5) * 0.6  # steps of the golden ratio fill a band evenly
        axes.scatter(kernels["ratio"], y + jitter, s=6, color=canvas.BLUE, alpha=0.6, linewidths=0, zorder=3)
        axes.vlines(kernels["ratio"].median(), y - 0.42, y + 0.42, color="black", linewidth=1.3, zorder=4)
    data = pd.concat(found, names=["setup"]).reset_index()
    canvas.ratio_axis(axes, axes.xaxis, data["ratio"], 0.6 * inputs.spec.width)
    axes.set_xlabel("Best repeat over worst")
    key = f"A dot is one kernel, and the bar is the median. {inputs.spec.policy.meaning}"
    return Drawing(figure, "Spread of repeats", key, data)


def _figure_of_rows(inputs: FigureInputs, setups: list[str], points: float = 12) -> tuple[Figure, Axes]:
    """Return a figure with an empty row for each setup, which is at least `points` high."""
    labels = [inputs.label(setup, 0.46 * inputs.spec.width) for setup in setups]
    figure = inputs.new_figure(len(labels) * canvas.row_height(labels, points) + 0.35)
    axes = figure.subplots()
    canvas.labelled_rows(axes, labels)
    return figure, axes
