"""One side of a pair: a setup's value of each kernel, and how it differs from the other side."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hpcbench.analysis.tables.answers import AXES, MEASURED, Answers, listed, protocols_of, speedup_column
from hpcbench.analysis.terms import Leg, ScoringPolicy
from hpcbench.core.errors import UserError
from hpcbench.core.protocols import may_pool
from hpcbench.core.units import format_duration, is_duration

MODEL_LIMITS = ("budget_tokens", "max_turns")  # a compiler has none
LIMITS = (*MODEL_LIMITS, "budget_time", "call_timeout", "build_timeout", "memory_limit_gb", "sizes", "toolchain")
REFUSED = (*MEASURED, *LIMITS, "kernel")
# What a compiler shares with a model. Against a compiler, all other conditions are part of being a model.
SHARED_CONDITIONS = (
    "preset",
    "threads",
    "baseline",
    "isolation",
    "libraries",
    "standards",
    "lanes_per_socket",
    "platform",
    "judge",
)
SHOWN_CHARACTERS = 60


class IncomparableError(UserError):
    """Two setups were measured under conditions that would pass for an effect."""


@dataclass(frozen=True)
class PairSide:
    setup: str
    run: str | None
    values: Mapping[tuple[Leg, ScoringPolicy], Mapping[str, float]]  # by kernel; higher is better
    planned: frozenset[str]
    present: frozenset[str]  # kernels with a slot that is not missing
    solved: frozenset[str]
    timed: bool  # whether any slot is
    missing_slots: Mapping[str, int]
    provisional: frozenset[str]
    suspect: frozenset[str]
    scripted: bool
    imported: bool
    axes: Mapping[str, str | None]
    conditions: Mapping[str, str]
    measured: Mapping[str, Mapping[str, set[str]]]  # by column and kernel: the values that solved slots have
    protocols: tuple[set[str], set[str]]  # of solved slots: see protocols_of

    @classmethod
    def of(cls, answers: Answers, setup: str) -> Self:
        rows = answers.of_setup(setup)
        first, kernels = rows.iloc[0], rows["kernel"].to_numpy()
        run = None if pd.isna(first["run"]) else first["run"]
        facts = answers.runs.get(run or "")
        missing, solved = rows["missing"].to_numpy(), rows["solved"].to_numpy()
        cost = -np.log(rows["cost"].where(rows["cost"] > 0).to_numpy())
        values = {}
        for policy in ScoringPolicy:
            logs, counts = (
                np.log(rows[speedup_column(policy)].to_numpy()),
                solved if policy is ScoringPolicy.SOLVED else ~missing,
            )
            values[Leg.SPEED, policy] = _means(kernels, logs)
            values[Leg.SOLVED, policy] = _means(kernels, np.where(missing, np.nan, solved))
            values[Leg.COST, policy] = _means(kernels, np.where(counts, cost, np.nan))
        clocked = solved & rows["timed"].to_numpy()
        measured = {column: _sets(kernels[clocked], rows[column][clocked]) for column in MEASURED}
        measured["protocol"] = _sets(kernels[solved], rows["protocol"][solved])  # it also says how they were checked
        measured["kernel"] = {kernel: {facts.kernels[kernel][:12]} for kernel in kernels} if facts else {}
        return cls(
            setup=setup,
            run=run,
            values=values,
            planned=frozenset(kernels),
            present=frozenset(kernels[~missing]),
            solved=frozenset(kernels[solved]),
            timed=bool(rows["timed"].any()),
            missing_slots=dict(zip(*np.unique(kernels[missing], return_counts=True), strict=True)),
            provisional=frozenset(kernels[rows["provisional"]]),
            suspect=frozenset(kernels[rows["suspect"]]),
            scripted=bool(rows["scripted"].any()),
            imported=bool(rows["via"].isin(["imported"]).any()),
            axes={axis: None if pd.isna(first[axis]) else str(first[axis]) for axis in AXES},
            conditions=facts.conditions[first["setup"].partition("@")[0]] if facts else {},
            measured=measured,
            protocols=protocols_of(rows[solved]),
        )


def _means(kernels: np.ndarray, values: np.ndarray) -> dict[str, float]:
    known = ~np.isnan(values)
    index, names = pd.factorize(kernels[known])
    return dict(zip(names, np.bincount(index, values[known]) / np.bincount(index), strict=True))


def _sets(kernels: np.ndarray, values: "pd.Series[str]") -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for kernel, each, known in zip(kernels, values.tolist(), values.notna().tolist(), strict=True):
        if known:
            found.setdefault(kernel, set()).add(str(each))
    return found


def differences(treatment: PairSide, control: PairSide, vary: str | None, allow: Collection[str]) -> tuple[str, ...]:
    """Everything besides `vary` that differs. What would pass for an effect is refused, unless `allow` names it."""
    found = dict(_between_settings(treatment, control)) | dict(_between_grades(treatment, control))
    variants_differ = treatment.axes["variant"] != control.axes["variant"]  # then a limit may be the very treatment
    allowed = {*allow, *(LIMITS if variants_differ else ())}
    if not (treatment.axes["model"] and control.axes["model"]):
        allowed.add("budget_time")  # a model's time goes mostly on waiting for replies, so cannot match a compiler's
    if treatment.imported != control.imported:
        allowed.add("build_timeout")  # an import's is longer by default, since its author knew of no limit
    if refused := [name for name in found if name in REFUSED and name not in allowed]:
        raise IncomparableError(
            f"{treatment.setup} and {control.setup} cannot be compared:"
            f" {'; '.join(f'{name}: {found[name]}' for name in refused)}."
            f" To compare them anyway: --allow {','.join(refused)}"
        )
    implied = {vary, *(("model", "harness") if vary in ("optimizer", "compiler") else ())}
    return tuple(
        f"{name}: {text}{' (allowed)' if name in REFUSED and name in allow else ''}"
        for name, text in found.items()
        if name not in implied
    )


def _between_settings(treatment: PairSide, control: PairSide) -> Iterator[tuple[str, str]]:
    first, second = ({"run": side.run, **side.axes, **side.conditions} for side in (treatment, control))
    both_models = bool(first["model"] and second["model"])
    for name in first | second:
        if name == "optimizer" and (first["model"] or second["model"]):
            continue  # its model and harness say the same
        shared = name.partition(".")[0] in ("run", *AXES, *SHARED_CONDITIONS, *LIMITS) and name not in MODEL_LIMITS
        if first.get(name) != second.get(name) and (both_models or shared):
            yield name, " against ".join(_brief(name, each.get(name)) for each in (first, second))


def _between_grades(treatment: PairSide, control: PairSide) -> Iterator[tuple[str, str]]:
    """Kernel by kernel, since each may have its own baseline. Protocols are never pooled, even over kernels."""
    pooled = may_pool(*map(set.union, treatment.protocols, control.protocols))
    for name, first in treatment.measured.items():
        second = control.measured[name]
        kernels = sorted(kernel for kernel in first.keys() & second.keys() if len(first[kernel] | second[kernel]) > 1)
        ours, theirs = (set().union(*each.values()) for each in (first, second))
        if kernels:
            ours, theirs = first[kernels[0]], second[kernels[0]]
        if kernels or (name == "protocol" and not pooled):
            where = f" on {listed(kernels)}" if 0 < len(kernels) < len(first.keys() & second.keys()) else ""
            yield name, f"{' and '.join(sorted(ours))} against {' and '.join(sorted(theirs))}{where}"


def _brief(name: str, text: str | None) -> str:
    if text and is_duration(name):
        return format_duration(float(text))
    line = " ".join((text or "none").split())
    return line if len(line) <= SHOWN_CHARACTERS else f"{line[:SHOWN_CHARACTERS]}..."
