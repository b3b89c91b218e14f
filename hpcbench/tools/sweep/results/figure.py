"""The roofline figure: a panel for each dtype, with a point for each timed case."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.rendering import DPI
from hpcbench.analysis.tables.export import publishing
from hpcbench.core.paths import ResultPaths
from hpcbench.core.sweep import SweepRow
from hpcbench.core.terms import Framework, SweepMode
from hpcbench.tools.sweep.results.summary import grouped

WIDTH, PANEL_HEIGHT = 7.0, 2.9  # inches
LEADER = "#B0B0B0"
SUFFIXES = ("png", "pdf")
LOOKS = dict(zip(Framework, zip((canvas.BLACK, *canvas.COLOURS), canvas.MARKERS, strict=False), strict=False))
Point = tuple[float, float]  # FLOP a byte, TFLOP/s


def write_figures(results: ResultPaths, rows: Sequence[SweepRow]) -> list[Path]:
    """None if no case has both a time and its flops and bytes."""
    paths = [results.figure("roofline", suffix) for suffix in SUFFIXES]
    if not any(map(_point, rows)):
        for path in paths:
            path.unlink(missing_ok=True)
        return []
    with matplotlib.style.context(["default", canvas.STYLE]):
        figure = roofline(rows)
        for path, suffix in zip(paths, SUFFIXES, strict=True):
            with publishing(path) as draft:
                figure.savefig(
                    draft, format=suffix, dpi=DPI, metadata={"CreationDate": None} if suffix == "pdf" else {}
                )
    return paths


def roofline(rows: Sequence[SweepRow]) -> Figure:
    drawn = [row for row in rows if _point(row)]
    panels = grouped(drawn, lambda row: row.dtype)
    columns = min(2, len(panels))
    lines = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(WIDTH, lines * PANEL_HEIGHT + 0.7), layout="constrained")
    for index, dtype in enumerate(sorted(panels), 1):
        _panel(figure.add_subplot(lines, columns, index), dtype, panels[dtype])
    shown = {row.framework for row in drawn}
    handles = [canvas.handle(each, *LOOKS[each], fillstyle="none") for each in Framework if each in shown]
    if any(row.mode is SweepMode.AUTOTUNE for row in drawn):
        handles.append(canvas.handle("filled: autotuned", canvas.GREY, "s"))
    figure.legend(handles=handles, ncols=len(handles), loc="outside upper right", frameon=False, handletextpad=0.2)
    figure.suptitle(f"Roofline of {rows[0].card}", x=0.005, ha="left", size=canvas.TITLE, weight="bold")
    untimed, left = sum(not row.candidate_ns for row in rows), len(rows) - len(drawn)
    note = "Each point is a framework on one case. Flops and bytes are the least that the manifest says a call needs."
    if left:
        note += f"\nNot drawn: {untimed} that were not timed, and {left - untimed} with no flops."
    figure.supxlabel(note, x=0.005, ha="left", size=canvas.SMALL, color=canvas.GREY)
    return figure


def _point(row: SweepRow) -> Point | None:
    if row.flops and row.bytes and row.candidate_ns:
        return row.flops / row.bytes, row.flops / row.candidate_ns / 1e3
    return None


def _panel(axes: Axes, dtype: str, rows: Sequence[SweepRow]) -> None:
    points = {row: point for row in rows if (point := _point(row))}
    for (framework, mode), same in grouped(rows, lambda row: (row.framework, row.mode)).items():
        colour, marker = LOOKS[framework]
        fill = "full" if mode is SweepMode.AUTOTUNE and framework is not Framework.TORCH else "none"
        style: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "fillstyle": fill,
            "markersize": 3.5,
            "markeredgewidth": 0.7,
        }
        axes.plot(*zip(*map(points.__getitem__, same), strict=True), linestyle="", **style)
    xs, ys = map(list, zip(*points.values(), strict=True))
    last, title = max(rows, key=lambda row: row.stamp), f"{dtype}: no peaks are known"
    if last.peak_gb_per_s and last.peak_tflops:
        slope, top = last.peak_gb_per_s / 1e3, last.peak_tflops
        xs = [min(*xs, top / slope) / 2, top / slope, max(*xs, top / slope) * 4]
        axes.plot(xs, [slope * xs[0], top, top], color=canvas.GREY, linewidth=0.9, zorder=1)
        ys, title = [*ys, top], f"{dtype}: {last.peak_gb_per_s:,g} GB/s, {top:,g} TFLOP/s"
    else:
        xs = [min(xs) / 2, max(xs) * 4]
    if last.peak_gb_per_s and not last.peak_tflops:
        axes.plot(xs, roof := [x * last.peak_gb_per_s / 1e3 for x in xs], color=canvas.GREY, linewidth=0.9, zorder=1)
        ys, title = [*ys, *roof], f"{dtype}: {last.peak_gb_per_s:,g} GB/s, no known rate"
    axes.set(xscale="log", yscale="log", xlim=(xs[0], xs[-1]), ylim=(min(ys) / 3, max(ys) * 2))
    axes.set(xlabel="FLOP a byte", ylabel="TFLOP/s")
    axes.set_title(title, loc="left")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(canvas.log_ticks(*axis.get_view_interval(), 5 if axis is axes.xaxis else 8))
        axis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:,g}"))
        axis.set_minor_locator(NullLocator())
        axis.grid(True)
    kernels = grouped(rows, lambda row: row.kernel)
    _name(axes, {kernel: max(map(points.__getitem__, same), key=lambda p: p[1]) for kernel, same in kernels.items()})


def _name(axes: Axes, anchors: dict[str, Point]) -> None:
    """In the right margin, a line apart, each with a leader to the kernel's fastest point."""
    heights = {name: (axes.transScale + axes.transLimits).transform(point)[1] for name, point in anchors.items()}
    line, y = min(canvas.SMALL * 1.2 * canvas.POINT / (PANEL_HEIGHT - 0.5), 1 / len(heights)), 1.0
    leader = {"arrowstyle": "-", "color": LEADER, "linewidth": 0.4, "relpos": (0, 0.5), "shrinkA": 0, "shrinkB": 3}
    style: dict[str, Any] = {"size": canvas.SMALL, "va": "center", "zorder": 1.5, "arrowprops": leader}
    for index, name in enumerate(sorted(heights, key=lambda name: -heights[name])):
        y = min(y - line, max(heights[name] - line, (len(heights) - index - 1) * line))
        axes.annotate(name, anchors[name], (1.02, y), textcoords="axes fraction", **style)
