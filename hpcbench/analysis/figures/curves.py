"""A curve for each setup: fast_p, and speedup against the token budget."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FixedLocator, NullLocator, PercentFormatter

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.canvas import Drawing, FigureData, NothingToDrawError
from hpcbench.analysis.statistics.summary import fast_p
from hpcbench.analysis.tables.answers import Answers, kernel_logs, speedup_column
from hpcbench.analysis.tables.budget import at_budget
from hpcbench.analysis.terms import ScoringPolicy

MAX_TOGETHER = 4  # more curves get a panel each
LINES = ("-", "--", "-.", ":")
BUDGETS = 10


def fast_p_curves(scene: FigureData) -> Drawing:
    served = scene.answers.rows[speedup_column(ScoringPolicy.SERVED)]
    if served.isna().all():
        raise NothingToDrawError("every slot is missing.")
    end, curves = max(served.max(), 2) * 1.1, {}
    for setup, rows in scene.setups.items():
        thresholds = sorted({1.0, end, *rows[speedup_column(ScoringPolicy.SERVED)].dropna()})
        curves[setup] = pd.DataFrame({"p": thresholds, "fast_p": fast_p(rows, thresholds)})
    figure, panels, legend = _plot(scene, curves, "Speedup p over the baseline", "Slots faster than p", "steps-post")
    for axes in panels:
        canvas.ratio_axis(axes, axes.xaxis, [end], _inches(scene, panels))
        axes.set(xlim=(1, end), ylim=(-0.02, 1.02), yticks=[0, 0.5, 1] if len(panels) > 1 else np.linspace(0, 1, 5))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.grid(True)
    key = "The share of slots that are correct, confirmed and more than p times faster. Missing slots are left out."
    return Drawing(figure, "How often, how fast (fast_p)", key + _others(panels), _table(curves), legend)


def token_curves(scene: FigureData) -> Drawing:
    answers = scene.answers
    spent = {setup: rows.loc[~rows["missing"], "tokens"] for setup, rows in scene.setups.items()}
    most = {setup: int(tokens.max()) for setup, tokens in spent.items() if len(tokens) and (tokens > 0).all()}
    if not most:
        raise NothingToDrawError("no setup has token counts for all of its slots.")
    steps, earlier = scene.steps(), {}
    if steps is not None:
        least = min(spent[setup].min() for setup in most) / 4
        budgets = np.geomspace(max(least, max(most.values()) / 100), max(most.values()), BUDGETS + 1)[:-1]
        earlier = {budget: at_budget(answers, steps, budget) for budget in (int(float(f"{b:.2g}")) for b in budgets)}
    curves = {}
    for setup, last in most.items():
        points = {budget: each for budget, each in earlier.items() if budget < last} | {last: answers}
        speedups = [_mean(each, setup, scene.spec.policy) for each in points.values()]
        curves[setup] = pd.DataFrame({"budget": list(points), "speedup": speedups})
    figure, panels, legend = _plot(scene, curves, "Token budget of an episode", "Mean speedup", "default")
    data = _table(curves)
    low, high = data["budget"].min() / 1.2, data["budget"].max() * 1.25
    for axes in panels:
        canvas.ratio_axis(axes, axes.yaxis, data["speedup"], 1.6 if len(panels) == 1 else 0.7)
        axes.set(xscale="log", xlim=(low, high))
        ticks = [
            t for t in canvas.log_ticks(low, high, max(2, int(_inches(scene, panels) / 0.36))) if t == float(f"{t:.1g}")
        ]
        axes.xaxis.set_major_locator(FixedLocator(ticks or [float(f"{math.sqrt(low * high):.2g}")]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.grid(True)
    key = f"Geometric mean over kernels, policy {scene.spec.policy}. The mark is the result, at the most tokens used."
    key += " The line scores the episodes as if stopped earlier, by live final grades alone, so it errs low." * bool(
        earlier
    )
    key += " Setups without token counts are left out." * (len(most) < len(spent))
    return Drawing(figure, "Speedup against tokens", key + _others(panels), data, legend)


def _mean(answers: Answers, setup: str, policy: ScoringPolicy) -> float:
    return math.exp(kernel_logs(answers.of_setup(setup), policy).mean())


def _plot(
    scene: FigureData, curves: Mapping[str, pd.DataFrame], x: str, y: str, drawstyle: str
) -> tuple[Figure, list[Axes], list[Line2D]]:
    """Few curves share a panel. Many get one each, with the others in grey behind."""
    width, legend = scene.spec.width, []
    style: dict[str, Any] = {
        "drawstyle": drawstyle,
        "markersize": 4,
        "markevery": [-1] if drawstyle == "default" else [],
    }
    if len(curves) <= MAX_TOGETHER:
        axes = (figure := canvas.new_figure(scene, min(0.6 * width, 2.6))).subplots()
        for (setup, curve), colour, marker, line in zip(
            curves.items(), canvas.COLOURS, canvas.MARKERS, LINES, strict=False
        ):
            looks: dict[str, Any] = style | {
                "marker": marker if style["markevery"] else "",
                "linestyle": line,
                "linewidth": 1.3,
            }
            legend += axes.plot(*curve.to_numpy().T, color=colour, label=scene.label(setup), **looks)
        axes.set(xlabel=x, ylabel=y)
        return figure, [axes], legend
    rows = math.ceil(len(curves) / int(width / 1.1))
    columns = math.ceil(len(curves) / rows)
    titles = [scene.label(setup, (width - 0.45) / columns) for setup in curves]
    figure = canvas.new_figure(scene, rows * (0.75 + canvas.row_height(titles)) + 0.3)
    panels = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for axes, title, own in zip(panels, titles, curves.values(), strict=False):
        for curve in curves.values():
            axes.plot(*curve.to_numpy().T, color=canvas.LIGHT, linewidth=0.5, drawstyle=drawstyle)
        axes.plot(*own.to_numpy().T, color=canvas.BLUE, linewidth=1.3, marker="o", **style)
        axes.set_title(title, loc="left", pad=2, size=6.5)
    for spare, above in zip(panels[len(curves) :], panels[len(curves) - columns :], strict=False):
        spare.set_visible(False)
        above.tick_params(labelbottom=True)
    panels[(rows - 1) * columns + (len(curves) - 1) % columns // 2].set_xlabel(x)
    panels[rows // 2 * columns].set_ylabel(y)
    return figure, panels[: len(curves)], legend


def _inches(scene: FigureData, panels: list[Axes]) -> float:
    return panels[0].get_position().width * scene.spec.width * 1.2


def _others(panels: list[Axes]) -> str:
    return " Grey: the other setups." * (len(panels) > 1)


def _table(curves: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(curves, names=["setup"]).reset_index(level="setup")
