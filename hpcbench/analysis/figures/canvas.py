"""What all figures share: names, colours, log axes, and a frame of exactly the asked width."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from hpcbench.analysis.statistics.samples import ACROSS_RUNS, Comparison
from hpcbench.analysis.study import FigureSpec
from hpcbench.analysis.tables.answers import Answers
from hpcbench.core.errors import UserError
from hpcbench.core.terms import DEFAULT_VARIANT, NO_PACKET

# Okabe and Ito's colours, without the faint yellow. Shape and position tell setups apart too.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK = COLOURS
GREY, LIGHT, BAND = "#555555", "#D5D5D5", "#F3F3F3"
MARKERS = "osD^vPX"
POINT = 1 / 72  # inches
TEXT, SMALL, TITLE = 7, 6, 8.5  # points
CHARACTER = 0.56 * POINT  # the mean width of one, for each point of its size
STYLE: dict[Any, Any] = {
    "font.size": TEXT,
    "axes.titlesize": TEXT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    **{f"{axis}tick.{key}": size for axis in "xy" for key, size in (("major.size", 2), ("major.pad", 2))},
}


class NothingToDrawError(UserError):
    """The results lack what this kind of figure shows."""


@dataclass(frozen=True)
class FigureData:
    answers: Answers
    spec: FigureSpec
    steps: Callable[[], pa.Table | None]
    comparisons: Sequence[Comparison] = ()

    @cached_property
    def setups(self) -> dict[str, pd.DataFrame]:
        return {setup: self.answers.of_setup(setup) for setup in self.ordered(self.answers.setups)}

    @cached_property
    def kernels(self) -> list[str]:
        return self.ordered(self.answers.rows.sort_values("track", kind="stable")["kernel"].unique())

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.answers.notes, *[ACROSS_RUNS] * any(ACROSS_RUNS in each.notes for each in self.comparisons)

    def ordered(self, names: Iterable[str]) -> list[str]:
        order = self.spec.order
        return sorted(names, key=lambda name: order.index(name) if name in order else len(order))

    def label(self, name: str, room: float = math.inf) -> str:
        """Of a setup or kernel, in lines of at most `room` inches."""
        text = self.spec.labels.get(name) or self._short_names.get(name, name)
        if name in self._scripted and "scripted" not in text:
            text += " (scripted)"
        return text if room == math.inf else wrapped(text, room, TEXT)

    @cached_property
    def _scripted(self) -> set[str]:
        return set(self.answers.rows.loc[self.answers.rows["scripted"], "setup"])

    @cached_property
    def _short_names(self) -> dict[str, str]:
        """Each setup by its model or compiler and the axes on which the setups differ, if that tells them apart."""
        setups = self.answers.rows.drop_duplicates("setup").set_index("setup")
        setups = setups.assign(writer=setups["model"].astype(object).fillna(setups["optimizer"]))
        axes = [axis for axis in ("language", "packet", "harness", "device", "variant") if setups[axis].nunique() > 1]
        for columns in (["writer", *axes], ["experiment", "writer", *axes]):
            names = [
                ", ".join(part for part in row if pd.notna(part) and part not in (NO_PACKET, DEFAULT_VARIANT))
                for row in setups[columns].to_numpy()
            ]
            if all(names) and len(set(names)) == len(names):
                return dict(zip(setups.index, names, strict=True))
        return {}


@dataclass(frozen=True)
class Drawing:
    """The axes of a figure, with what goes around them."""

    figure: Figure
    title: str
    key: str  # how to read it
    data: pd.DataFrame
    legend: Sequence[Artist] = ()

    def heading(self, scene: FigureData) -> str:
        return (scene.spec.title or self.title) + (f", {scene.answers.slice}" if scene.answers.slice else "")

    def finished(self, scene: FigureData) -> Figure:
        """The figure grows in height to hold its title, legend and notes."""
        figure, width, margin = self.figure, self.figure.get_figwidth(), 3 * POINT
        title = wrapped(self.heading(scene), width, TITLE * 1.15)
        notes = "\n".join(wrapped(note, width, SMALL * 0.95) for note in (self.key, *scene.notes))
        longest = max((len(str(each.get_label())) for each in self.legend), default=0)
        lines = math.ceil(len(self.legend) / max(1, int(width / ((longest + 5) * TEXT * CHARACTER))))
        above_legend = (title.count("\n") + 1) * TITLE * 1.25 * POINT + margin
        top = above_legend + lines * TEXT * 1.4 * POINT + margin
        bottom = (notes.count("\n") + 1) * SMALL * 1.25 * POINT + 2 * margin
        figure.set_figheight(height := figure.get_figheight() + top + bottom)
        rect = (0, bottom / height, 1, 1 - (top + bottom) / height)
        ConstrainedLayoutEngine(rect=rect, h_pad=0.03, w_pad=0.03, hspace=0, wspace=0).execute(figure)
        inches = figure.dpi_scale_trans
        figure.text(margin / width, 1 - margin / height, title, size=TITLE, weight="bold", va="top")
        figure.text(margin / width, (bottom - margin) / height, notes, size=SMALL, color=GREY, va="top")
        if self.legend:
            spacing = {"borderpad": 0, "borderaxespad": 0.3, "handletextpad": 0.4, "columnspacing": 1.1}
            figure.legend(
                handles=self.legend,
                ncols=math.ceil(len(self.legend) / lines),
                loc="upper left",
                bbox_to_anchor=(0, height - above_legend),
                bbox_transform=inches,
                frameon=False,
                handlelength=1.3,
                labelspacing=0.3,
                **spacing,
            )
        return figure


def new_figure(scene: FigureData, height: float) -> Figure:
    """`height` is that of the axes with their labels, in inches."""
    figure = Figure(figsize=(scene.spec.width, height))
    figure.set_layout_engine("none")
    return figure


def wrapped(text: str, inches: float, size: float) -> str:
    return textwrap.fill(text, max(6, int(inches / (size * CHARACTER))), break_on_hyphens=False)


def handle(label: str, colour: str, marker: str = "s", **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", markersize=4, color=colour, marker=marker, label=label, **style)


def log_ticks(low: float, high: float, most: int) -> list[float]:
    """The finest of some round series that has at most `most` ticks in the range. Each has one at 1."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    series = [[step**power for power in range(-40, 41)] for step in (10.0, 100.0, 1e4)]
    series.insert(0, [step * 10.0**decade for decade in decades for step in (1, 3)])
    series.insert(0, [step * 10.0**decade for decade in decades for step in (1, 2, 5)])
    if high / low < 5:
        series[:0] = [[0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 4], [0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5]]
    within = [[tick for tick in ticks if low <= tick <= high] for ticks in series]
    return next((ticks for ticks in within if len(ticks) <= most), [1.0])


def ratio_axis(axes: Axes, axis: Axis, ratios: Iterable[float], inches: float, reach: float = 1.3) -> None:
    """A log axis that holds these ratios, 1 and `reach`, with as many ticks as its length has room for."""
    low, high = min(known := [1, reach, *(ratio for ratio in ratios if 0 < ratio < math.inf)]), max(known)
    pad = (high / low) ** 0.06
    low, high, name = low / pad, high * pad, "x" if axis is axes.xaxis else "y"
    axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
    axis.set_major_locator(FixedLocator(log_ticks(low, high, max(3, int(inches / (0.36 if name == "x" else 0.25))))))
    axis.set_major_formatter(FuncFormatter(times))
    axis.set_minor_locator(NullLocator())
    axis.grid(True)


def times(ratio: float, _: object = None) -> str:
    return f"{ratio:.3g}×" if ratio < 1000 else f"{ratio:,.0f}×"


def bands(axes: Axes, labels: Sequence[str] | int) -> None:
    """A shaded row for every other label, from the top down."""
    count = labels if isinstance(labels, int) else len(labels)
    if not isinstance(labels, int):
        axes.set_yticks(range(count), labels, linespacing=1.0)
    axes.set_ylim(count - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    for row in range(0, count, 2):
        axes.axhspan(row - 0.5, row + 0.5, color=BAND, linewidth=0, zorder=0)


def row_height(labels: Iterable[str], least: float = 11) -> float:
    """In inches, for rows with these labels. `least` is in points."""
    return max(least, *((label.count("\n") + 1) * TEXT * 1.05 + 3 for label in labels)) * POINT
