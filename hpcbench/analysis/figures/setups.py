"""A row for each setup: what became of its slots, and how far its repeats lie apart."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.canvas import Drawing, FigureData, NothingToDrawError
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
LIMITS = {"timeout": "timeout or memory", "memory": "timeout or memory", "budget": "no source"}


def failures(scene: FigureData) -> Drawing:
    figure, axes = _rows(scene, list(scene.setups))
    counts = {setup: fates(rows).value_counts().sort_index() for setup, rows in scene.setups.items()}
    data = pd.concat(counts, names=["setup", "cause"]).rename("slots").reset_index()
    table = data.groupby(["setup", data["cause"].map(_group)])["slots"].sum().unstack(fill_value=0).loc[list(counts)]
    planned = table.sum(axis=1).to_numpy()
    left, legend = np.zeros(len(table)), []
    for group in (group for group in LOOKS if group in table):
        (colour, hatch), slots = LOOKS[group], table[group].to_numpy()
        edge = "#999999" if hatch else "white"
        shares = slots / planned
        axes.barh(range(len(table)), shares, 0.78, left, color=colour, hatch=hatch, edgecolor=edge, linewidth=0.4)
        for y in np.flatnonzero(shares * scene.spec.width > 0.11 * (1 + np.log10(slots + 1).astype(int))).tolist():
            ink = "white" if colour in (canvas.BLUE, canvas.BLACK, canvas.GREY, canvas.VERMILION) else "black"
            box = {"facecolor": "white", "linewidth": 0, "pad": 0.3} if hatch else None
            axes.text(
                left[y] + shares[y] / 2, y, slots[y], color=ink, size=6, ha="center", va="center_baseline", bbox=box
            )
        left += shares
        legend.append(Patch(label=group, facecolor=colour, hatch=hatch, edgecolor=edge, linewidth=0.4))
    axes.set(xlim=(0, 1), xlabel="Share of planned slots")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    key = "Numbers count slots. A missing slot was lost to the infrastructure or is still owed, and is not a failure."
    return Drawing(figure, "What became of each slot", key, data, legend)


def _group(fate: str) -> str:
    name = "missing" if fate in MISSING else LIMITS.get(fate, fate.partition(":")[0].replace("_", " "))
    return name if name in LOOKS else "other"


def repeats(scene: FigureData) -> Drawing:
    found = {}
    for setup, rows in scene.setups.items():
        kernels = rows.groupby("kernel")[speedup_column(scene.spec.policy)].agg(slots="count", worst="min", best="max")
        if len(kernels := kernels[kernels["slots"] > 1]):
            found[setup] = kernels.assign(ratio=kernels["best"] / kernels["worst"])
    if not found:
        raise NothingToDrawError("no kernel has two slots that count. Run with `repeats: 2` or more.")
    figure, axes = _rows(scene, list(found), 14)
    for y, kernels in enumerate(found.values()):
        jitter = (np.arange(len(kernels)) * 0.618 % 1 - 0.5) * 0.6  # steps of the golden ratio fill a band evenly
        axes.scatter(kernels["ratio"], y + jitter, s=6, color=canvas.BLUE, alpha=0.6, linewidths=0, zorder=3)
        axes.vlines(kernels["ratio"].median(), y - 0.42, y + 0.42, color="black", linewidth=1.3, zorder=4)
    data = pd.concat(found, names=["setup"]).reset_index()
    canvas.ratio_axis(axes, axes.xaxis, data["ratio"], 0.6 * scene.spec.width)
    axes.set_xlabel("Best repeat over worst")
    key = f"A dot is one kernel, and the bar is the median. {scene.spec.policy.meaning}"
    return Drawing(figure, "Spread of repeats", key, data)


def _rows(scene: FigureData, setups: list[str], points: float = 12) -> tuple[Figure, Axes]:
    labels = [scene.label(setup, 0.46 * scene.spec.width) for setup in setups]
    figure = canvas.new_figure(scene, len(labels) * canvas.row_height(labels, points) + 0.35)
    canvas.bands(axes := figure.subplots(), labels)
    return figure, axes
