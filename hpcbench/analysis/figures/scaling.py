"""The figure of `hpcbench scaling`: time and efficiency against the number of ranks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from hpcbench.analysis.figures.canvas import BLUE, GREY, ORANGE, SMALL, STYLE, TITLE, wrapped

SIDES = {"baseline": (ORANGE, "s"), "candidate": (BLUE, "o")}
HEADINGS = {"strong": "Strong: the same problem", "weak": "Weak: the problem grows with the ranks"}
COLUMN_INCHES = 3.2


def write_scaling(rows: list[dict[str, Any]], folder: Path) -> None:
    """Write scaling.csv, .pdf and .png."""
    frame = pd.DataFrame(rows)
    frame.astype(dict.fromkeys(("median_ns", "q1_ns", "q3_ns"), "Int64")).to_csv(folder / "scaling.csv", index=False)
    draw_scaling(frame, [folder / "scaling.pdf", folder / "scaling.png"])


def draw_scaling(rows: pd.DataFrame, files: Sequence[Path]) -> None:
    """Draw a column for each mode, with the times above the efficiencies."""
    modes = list(rows["mode"].unique())
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(COLUMN_INCHES * len(modes), 4.2), layout="constrained")
        grid = figure.subplots(2, len(modes), sharex=True, sharey="row", squeeze=False)
        for mode, (times, shares) in zip(modes, grid.T, strict=True):
            _draw_mode(rows[rows["mode"] == mode], mode, times, shares)
        first = rows.iloc[0]
        grid[0, 0].set_ylabel("time to the slowest rank (ms)")
        grid[1, 0].set_ylabel("parallel efficiency")
        grid[1, 0].set_ylim(0, 1.1 * max([1, *rows["efficiency"].dropna()]))
        grid[0, 0].legend(frameon=False)
        figure.suptitle(f"Scaling of {first['kernel']}", x=0.01, ha="left", size=TITLE, weight="bold")
        note = f"Medians of {rows['calls'].max()} checked calls; bars span the quartiles. Dotted lines are ideal."
        note += f" {first['protocol']} on {first['platform']}."
        if first["protocol"].endswith("-gloo"):
            note += " These are times of gloo on CPUs, not of GPUs."
        if rows["median_ns"].isna().any():
            note += " × marks a count at which the grade failed."
        figure.supxlabel(wrapped(note, figure.get_figwidth(), SMALL), x=0.01, ha="left", size=SMALL, color=GREY)
        for file in files:
            figure.savefig(file, dpi=200)


def _draw_mode(rows: pd.DataFrame, mode: str, times: Axes, shares: Axes) -> None:
    for side, own in rows.groupby("side"):
        colour, marker = SIDES[str(side)]
        ranks = own["ranks"].to_numpy(float)
        low, middle, high = (own[column].to_numpy(float) / 1e6 for column in ("q1_ns", "median_ns", "q3_ns"))
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1}
        times.errorbar(ranks, middle, (middle - low, high - middle), capsize=2, label=str(side), **style)
        ideal_share = ranks[0] / ranks if mode == "strong" else np.ones(len(ranks))
        times.plot(ranks, middle[0] * ideal_share, ":", color=colour, linewidth=0.8)
        shares.plot(ranks, own["efficiency"].to_numpy(float), **style)
    failed = rows.loc[rows["median_ns"].isna(), "ranks"]
    shares.plot(failed, [0] * len(failed), "x", color=GREY, clip_on=False, in_layout=False)
    shares.axhline(1, linestyle=":", color=GREY, linewidth=0.8)
    counts = rows.drop_duplicates("ranks")
    spans_nodes = (counts["rank_nodes"] > 1).any()
    labels = [f"{row.ranks}\n({row.rank_nodes})" if spans_nodes else f"{row.ranks}" for row in counts.itertuples()]
    times.set(title=HEADINGS[mode], xscale="log", yscale="log" if len(failed) < len(rows) else "linear")
    shares.set_xticks(counts["ranks"], labels)
    shares.set_xlabel("ranks (nodes)" if spans_nodes else "ranks")
    shares.xaxis.set_minor_locator(NullLocator())
    shares.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if times.get_yscale() == "log":
        bottom, top = times.get_ylim()
        times.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if top < 20 * bottom else (1, 3)))
        times.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        times.yaxis.set_minor_locator(NullLocator())
    for axes in (times, shares):
        axes.grid(True)
