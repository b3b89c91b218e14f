"""The forest plot: each pair's effect and interval, leg by leg."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hpcbench.analysis.figures import canvas
from hpcbench.analysis.figures.canvas import Drawing, FigureData
from hpcbench.analysis.statistics.paired import EQUIVALENT_RATIO
from hpcbench.analysis.statistics.samples import Comparison
from hpcbench.analysis.terms import Leg, Verdict

LOOKS = {  # colour, marker, whether filled
    Verdict.BETTER: (canvas.BLUE, "o", True),
    Verdict.WORSE: (canvas.VERMILION, "D", True),
    Verdict.EQUIVALENT: (canvas.GREEN, "s", True),
    Verdict.INCONCLUSIVE: (canvas.GREY, "o", False),
    Verdict.UNDERPOWERED: (canvas.GREY, "x", True),
}
LEGS = {Leg.SPEED: "Speed ratio", Leg.SOLVED: "Solved (points)", Leg.COST: "Token saving"}
ALL_LEGS_WIDTH = 5  # inches; a narrower figure shows speed alone


def forest(scene: FigureData) -> Drawing:
    width = scene.spec.width
    legs = [leg for leg in Leg if any(each.leg is leg for each in scene.comparisons)][
        : 3 if width >= ALL_LEGS_WIDTH else 1
    ]
    shown = [each for each in scene.comparisons if each.leg in legs]
    pairs = {_key(each): each for each in shown}
    order = scene.ordered(dict.fromkeys(each.treatment for each in shown))
    keys = sorted(pairs, key=lambda key: (pairs[key].overall, order.index(key[0])))
    labels = [_label(scene, pairs[key], min(0.48 * width, 2.4)) for key in keys]
    figure = canvas.new_figure(scene, len(keys) * canvas.row_height(labels, 14) + 0.35)
    panels = figure.subplots(1, len(legs), sharey=True, squeeze=False, width_ratios=[3, 2, 2][: len(legs)])[0]
    for axes, leg in zip(panels, legs, strict=True):
        rows = {keys.index(_key(each)): each for each in shown if each.leg is leg}
        _panel(axes, leg, rows, 0.55 * width / len(legs) * (1.3 if leg is Leg.SPEED and len(legs) > 1 else 1))
        canvas.bands(axes, labels)
    for tick, key in zip(panels[0].get_yticklabels(), keys, strict=True):
        tick.set_fontweight("bold" if pairs[key].overall else "normal")
    verdicts = [verdict for verdict in LOOKS if any(each.verdict is verdict and each.n for each in shown)]
    key_text = (
        f"To the right favours the first setup. Bars: 95% intervals, dotted if unbounded. Verdicts use adjusted p."
        f" Policy {scene.spec.policy}." + " * Exploratory." * any(each.exploratory for each in shown)
    )
    data = pd.DataFrame([each.model_dump(mode="json") | {"differences": "; ".join(each.differences)} for each in shown])
    legend = [canvas.handle(verdict, LOOKS[verdict][0], LOOKS[verdict][1], **_face(verdict)) for verdict in verdicts]
    return Drawing(figure, "Treatments against their controls", key_text, data, legend)


def _key(each: Comparison) -> tuple[str, str, str | None, bool]:
    return each.treatment, each.control, each.slice, each.exploratory


def _label(scene: FigureData, each: Comparison, room: float) -> str:
    if each.overall:
        text = f"All: {each.treatment.partition('=')[2]} vs {each.control.partition('=')[2]}"
    else:
        ours, theirs = (scene.label(setup).split(", ") for setup in (each.treatment, each.control))
        shared = [part for part in ours if part in theirs]
        sides = (", ".join(part for part in parts if part not in shared) or "none" for parts in (ours, theirs))
        text = f"{', '.join(shared)}: " * bool(shared) + " vs ".join(sides)
    text += (f", {each.slice.partition('=')[2]}" if each.slice else "") + "*" * each.exploratory
    return canvas.wrapped(text, room, canvas.TEXT)


def _face(verdict: Verdict) -> dict[str, str]:
    colour, _, filled = LOOKS[verdict]
    return {"markerfacecolor": colour if filled else "white"}


def _panel(axes: Axes, leg: Leg, rows: Mapping[int, Comparison], inches: float) -> None:
    effects = {y: each.difference if leg is Leg.SOLVED else each.ratio for y, each in rows.items()}
    values = [v for y, each in rows.items() for v in (effects[y], each.ci_low, each.ci_high) if v is not None]
    if leg is Leg.SOLVED:
        reach = 1.1 * max([0.1, *map(abs, values)])
        axes.set_xlim(-reach, reach)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], symmetric=True))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:+.0f}" if value else "0"))
        axes.xaxis.grid(True)
    else:
        canvas.ratio_axis(axes, axes.xaxis, [*values, 1 / EQUIVALENT_RATIO], inches)
    axes.axvline(0 if leg is Leg.SOLVED else 1, color=canvas.GREY, linewidth=0.8)
    axes.set_xlabel(LEGS[leg])
    for y, each in rows.items():
        colour, marker, _ = LOOKS[each.verdict]
        if (effect := effects[y]) is None:
            axes.text(0.98, y, "no kernels", transform=axes.get_yaxis_transform(), ha="right", va="center", size=6)
            continue
        if each.ci_low is None or each.ci_high is None:
            axes.axhline(y, color=colour, linewidth=0.8, linestyle=":")
        else:
            axes.hlines(y, each.ci_low, each.ci_high, color=colour, linewidth=1.2)
        face = _face(each.verdict)["markerfacecolor"]
        axes.plot(effect, y, marker, color=colour, markerfacecolor=face, markersize=5.5 if each.overall else 4)
