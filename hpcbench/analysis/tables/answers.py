"""The answers as statistics and figures see them: what a slot is worth, and what a reader must be told."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hpcbench.analysis.tables.contents import RunFacts
from hpcbench.analysis.terms import ScoringPolicy
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.protocols import OWN_SIZE, may_pool
from hpcbench.core.terms import Engine, Language, Outcome, SuiteProtocol
from hpcbench.store.plan import CostCard, Pair

AXES = ("model", "language", "packet", "harness", "optimizer", "device", "variant")
OF_KERNEL = ("kernel", "suite", "track", "level", "operator")
PLANNED = ("study", "experiment", "run", "setup", "revision", *AXES, "engine", *OF_KERNEL, "slot")
MEASURED = ("platform", "protocol", "preset", "baseline", "threads")  # under what a speedup was timed
MISSING = (Outcome.UNCHECKED, Outcome.OWED, Outcome.ABANDONED)
UNTIMED = tuple(language for language in Language if not language.is_timed)
WEAKER = {
    SuiteProtocol.RUNNER: "the suite's own script checked and timed these kernels",
    SuiteProtocol.FIXED: "the inputs of these kernels are the same in every call",
}
LISTED = 3  # names in a note


@dataclass(frozen=True)
class Answers:
    rows: pd.DataFrame  # one for each slot
    pass_: str | None  # None for a bare table that names no pass
    title: str = ""
    runs: Mapping[str, RunFacts] = field(default_factory=dict)  # none for a bare table, where a lost slot has no row
    declared: tuple[Pair, ...] = ()
    exploratory: bool = False  # whether the slots were chosen or changed after launch
    remarks: tuple[str, ...] = ()  # how
    slice: str | None = None  # such as track=machine_learning

    @classmethod
    def of(cls, rows: pd.DataFrame, pass_: str | None, **fields: Any) -> Self:
        """Adds what each slot is worth, which is NaN where it does not count. An unknown flag earns no credit."""
        rows = rows.assign(
            **{flag: rows[flag].fillna(False).astype(bool) for flag in ("confirmed", "suspect", "provisional")},
            **{number: rows[number].astype(float) for number in ("speedup", "tokens")},
            **{
                column: None
                for column in (*PLANNED, *MEASURED, "cause", "stop", "status", "timed", "via")
                if column not in rows
            },
            solved=rows["outcome"].isin([Outcome.SOLVED]),
            missing=rows["outcome"].isin(MISSING),
            scripted=rows["engine"].isin([Engine.SCRIPTED]),
        ).reset_index(drop=True)
        rows["timed"] = rows["timed"].astype("boolean").fillna(~rows["language"].isin(UNTIMED)).astype(bool)
        rows["provisional"] &= rows["timed"]
        credited = rows["solved"] & rows["confirmed"] & (rows["speedup"] > 1)
        rows[speedup_column(ScoringPolicy.SERVED)] = (
            rows["speedup"].where(credited, 1.0).mask(rows["missing"] | ~rows["timed"])
        )
        rows[speedup_column(ScoringPolicy.SOLVED)] = rows["speedup"].where(rows["solved"])
        return cls(rows.assign(cost=rows["tokens"]), pass_, **fields)

    @cached_property
    def _positions(self) -> dict[Any, Any]:
        return self.rows.groupby("setup", sort=False).indices

    @cached_property
    def untimed(self) -> int:
        """How many slots can be solved or not, and have no speed."""
        return int((~self.rows["timed"]).sum())

    @cached_property
    def weaker(self) -> list[tuple[str, str]]:
        """Each protocol here that is weaker than the judge's own, with the reason."""
        found = []
        for protocol in sorted(map(str, self.rows["protocol"].dropna().unique())):
            found += [(protocol, reason) for stem, reason in WEAKER.items() if protocol.partition("-")[0] == stem]
            if protocol.endswith(OWN_SIZE):
                found.append((protocol, "these kernels were checked at their suite's own size alone"))
        return found

    @cached_property
    def setups(self) -> list[str]:
        return list(self.rows["setup"].unique())

    @cached_property
    def imports(self) -> set[str]:
        """Return the setups that are imports. Without a plan, only the column `via` shows them."""
        planned = {setup for facts in self.runs.values() for setup in facts.imports}
        return planned | set(self.rows.loc[self.rows["via"].isin(["imported"]), "setup"])

    @property
    def notes(self) -> tuple[str, ...]:
        rows = self.rows
        suspects = rows.loc[rows["suspect"], ["kernel", "setup"]].to_numpy()
        about = self.notes_on(rows.loc[rows["scripted"], "setup"], bool(rows["provisional"].any()), suspects)
        return *about, *self.unlike

    @cached_property
    def unlike(self) -> tuple[str, ...]:
        """A warning for tables and figures that put all setups side by side."""
        most = self.rows[self.rows["solved"] & self.rows["timed"]].groupby("kernel")[list(MEASURED)].nunique().max()
        differing = " and ".join(column for column in MEASURED if most[column] > 1)
        return (f"Not like for like: some kernels were timed under more than one {differing}.",) if differing else ()

    def notes_on(self, scripted: Iterable[str], provisional: bool, suspects: Iterable[Any]) -> tuple[str, ...]:
        """What must be said under a table or figure. `suspects` are pairs of kernel and setup."""
        sentences = []
        if names := ", ".join(dict.fromkeys(scripted)):
            sentences.append(f"Scripted replies, not a language model: {names}.")
        sentences += [f"Protocol {name}, weaker than the judge's own: {reason}." for name, reason in self.weaker]
        if self.untimed:
            sentences.append(f"Not timed: {self.untimed} slot(s) are only solved or not, and count in no speedup.")
        if provisional:
            sentences.append(
                f"Provisional: some solved slots were not timed in the {self.pass_ or 'requested'} pass,"
                " so an offset between jobs can look like an effect."
            )
        if names := listed(sorted({f"{kernel} in {setup}" for kernel, setup in suspects})):
            sentences.append(f"Suspect grades are counted, so read their sources: {names}.")
        return (*sentences, *self.remarks)

    def has(self, setup: str) -> bool:
        return setup in self._positions or setup.rpartition("@")[0] in self._positions

    def of_setup(self, setup: str) -> pd.DataFrame:
        """`SETUP@RUN` picks among runs."""
        if not self.has(setup):
            raise unknown("setup", setup, self.setups)
        if setup in self._positions:
            rows: pd.DataFrame = self.rows.iloc[self._positions[setup]]
        else:
            name, _, run = setup.rpartition("@")
            rows = self.rows.iloc[self._positions[name]]
            if run not in (runs := set(rows["run"].dropna())):
                raise unknown("run", run, runs, name)
            rows = rows[rows["run"] == run]
        require_one(rows, "run", "revision")
        if not may_pool(*protocols_of(rows)):
            require_one(rows, "protocol")
        return rows

    def priced(self, name: str) -> Self:
        """Weighs `cost` by a cost card. Where cached tokens are unknown and weigh differently, so is the cost."""
        card = self._cost_card(name)
        fresh, cached, output = (self.rows[f"{kind}_tokens"].astype(float) for kind in ("fresh", "cached", "output"))
        cached = cached.fillna(0) if card.cached == card.fresh else cached
        cost = card.fresh * fresh + card.cached * cached + card.output * output
        remark = f"Cost card {name}: fresh input {card.fresh:g}, cached input {card.cached:g}, output {card.output:g}."
        if count := (cost.isna() & self.rows["tokens"].notna()).sum():
            remark += f" The cost of {count} slot(s) is unknown, since their tokens are not split by kind."
        return replace(self, rows=self.rows.assign(cost=cost), remarks=(*self.remarks, remark))

    def _cost_card(self, name: str) -> CostCard:
        if not self.runs:
            raise UserError("cost cards are frozen in a run's plan. Give the run or its analysis folder.")
        for run, facts in self.runs.items():
            if name not in facts.cost_cards:
                raise unknown("cost card", name, facts.cost_cards, run)
        if len(cards := {facts.cost_cards[name] for facts in self.runs.values()}) > 1:
            raise UserError(f"cost card {name} differs between {', '.join(self.runs)}. Choose another.")
        return cards.pop()


def speedup_column(policy: ScoringPolicy) -> str:
    """The column of a slot's speedup under a policy."""
    return f"{policy}_speedup"


def kernel_logs(rows: pd.DataFrame, policy: ScoringPolicy) -> "pd.Series[float]":
    """One setup's value of each kernel that has one: the mean log speedup of its slots."""
    return rows[speedup_column(policy)].transform(np.log).groupby(rows["kernel"]).mean().dropna()


def fates(rows: pd.DataFrame) -> "pd.Series[str]":
    """What became of each slot: `solved`, why it is not, or how it is missing."""
    without_grade = "no_source:" + rows["stop"].astype("string")
    why = rows["cause"].astype("string").fillna(rows["status"].astype("string")).fillna(without_grade)
    return why.where(rows["outcome"] == Outcome.FAILED).fillna(rows["outcome"]).astype(str)


def protocols_of(rows: pd.DataFrame) -> tuple[set[str], set[str]]:
    """Return the protocols of the kernels that come from no suite, and those of the others."""
    protocols, from_suite = rows["protocol"], rows["suite"].notna()
    return set(protocols[~from_suite].dropna()), set(protocols[from_suite].dropna())


def require_one(rows: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        if len(values := rows[column].dropna().unique()) > 1:
            fix = "Pick one with SETUP@RUN or --where." if column == "run" else "Keep them apart with --where or --by."
            raise UserError(
                f"{' and '.join(rows['setup'].unique())}: results of more than one {column}"
                f" ({', '.join(sorted(map(str, values)))}) are never pooled. {fix}"
            )


def listed(names: list[str]) -> str:
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")
