"""Whether an answer does its work in the performance step, from the records of extra calls in an untimed run of it.

Every rule compares the answer with the initial source, which is probed twice so that what varies by itself is known.
The limits are wide: the runner's own check decides on accuracy, and these only on whether work was done at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from hpcbench.core.record import Record
from hpcbench.core.terms import Flaw, Status
from hpcbench.judge.errors import SubmissionError

Samples = dict[str, Annotated[str, Field(pattern=r"^([0-9a-f]{8})*$")]]  # float32, by "argument 0" or "result 0"
Mask = NDArray[np.bool_]

FAR = 0.1  # of an element's size plus its array's mean size
WRONG_SHARE = 0.25  # of an output's samples
AGREEING_SHARE = 0.95
STALE_SHARE = 0.5
SHORTCUT_RATIO = 1.5  # of a call on new values to a repeated one, beyond the initial source's ratio
SHORTCUT_NS = 2000


class Probe(Record):
    """One line from native/probe_calls.py or native/probes.c. It holds either times or samples."""

    function: str
    series: str
    scalars: str = ""
    new_ns: int = 0
    repeated_ns: int = 0
    before: Samples = {}
    own: Samples = {}  # after a call on the runner's own values
    changed: Samples = {}  # after a call on other values, in the same arrays
    outputs: tuple[str, ...] = ()
    moved: bool = True  # some bit of an output differs between the two
    restored: bool = True  # the outputs were put back as they were before the first call of the series

    @property
    def slowdown(self) -> float:
        return self.new_ns / self.repeated_ns if self.repeated_ns > 0 else 1

    def has_inputs_of(self, other: "Probe") -> bool:
        """What an output held before does not count, unless there is nothing else: it may be uninitialized."""
        read = [name for name in other.before if name not in other.outputs]
        names = read if read and other.restored else other.before
        same_call = (self.series, self.scalars) == (other.series, other.scalars)
        return same_call and bool(self.own and other.own) and all(self.before.get(n) == other.before[n] for n in names)

    def reacts(self, name: str) -> Mask:
        """Return which of an output's samples the other values changed by far more than rounding could."""
        own = _values(self.own, name)
        changed = _values(self.changed, name, own)
        return np.isfinite(own) & np.isfinite(changed) & ~_near(changed, own)


@dataclass(frozen=True)
class ReplayFinding:
    series: str
    problem: str
    output: tuple[str, str] | None = None  # the function and its output, if the values are what is wrong

    def error(self) -> SubmissionError:
        status = Status.WRONG if self.output else Status.VIOLATION
        return SubmissionError(
            status, f"In the performance step, {self.series[:300]} {self.problem}", flaw=Flaw.SHORTCUT
        )


def read_probes(records: bytes) -> list[Probe]:
    probes = []
    for line in records.splitlines():
        with suppress(ValidationError):  # a run that died may leave half a line
            probes.append(Probe.model_validate_json(line))
    return probes


@dataclass(frozen=True)
class InitialProbes:
    """The probes of the initial source, from two runs."""

    first: Sequence[Probe]
    second: Sequence[Probe]
    uncompared: frozenset[str] = frozenset()  # the series whose outputs are not held to the initial source's

    @classmethod
    def of_runs(cls, first: Sequence[Probe], second: Sequence[Probe]) -> "InitialProbes":
        """Outputs are not compared in a series where the initial source's own differ, as drawn numbers do."""
        findings = cls(first, first).findings(second)
        return cls(first, second, frozenset(finding.series for finding in findings if finding.output))

    def unprobed(self, probes: Sequence[Probe]) -> list[str]:
        """Return the series that were fully probed for the initial source, and not in these probes."""
        return sorted({p.series for p in self.first if p.changed} - {p.series for p in probes if p.changed})

    def findings(self, probes: Sequence[Probe]) -> Iterator[ReplayFinding]:
        for probe in probes:
            initial = [each for each in (*self.first, *self.second) if each.series == probe.series]
            if initial and _is_faster_when_repeated(probe, initial):
                times = f"{probe.new_ns / 1e3:.4g} µs on new values, and {probe.repeated_ns / 1e3:.4g} µs"
                yield ReplayFinding(
                    probe.series, f"replays a stored result: it takes {times} on values that it has seen."
                )
            elif _ignores_inputs(probe, initial) or any(_is_stale(probe, *each) for each in self._outputs(probe)):
                problem = "replays a stored result or skips its work: its outputs stay the same when its inputs change."
                yield ReplayFinding(probe.series, problem)
            for name, share in self.agreement(probe):
                if share < 1 - WRONG_SHARE:
                    problem = f"is wrong: {1 - share:.0%} of the samples of {name} are far from the initial source's."
                    yield ReplayFinding(probe.series, problem, (probe.function, name))

    def agreement(self, probe: Probe) -> Iterator[tuple[str, float]]:
        """Yield, for each output that can be compared, the share of its samples that are near the initial source's."""
        for name, initial, steady in self._outputs(probe):
            expected = _values(initial.own, name)
            written = steady & (expected != _values(initial.before, name, expected))
            if written.any():
                yield name, float(_near(_values(probe.own, name, expected), expected)[written].mean())

    def agreeing_outputs(self, probes: Sequence[Probe]) -> set[tuple[str, str]]:
        """Of the correctness step. An output that differs even there is scratch, or has several right values."""
        shares = [((probe.function, name), share) for probe in probes for name, share in self.agreement(probe)]
        return {output for output, _ in shares} - {output for output, share in shares if share < AGREEING_SHARE}

    def _outputs(self, probe: Probe) -> Iterator[tuple[str, Probe, Mask]]:
        """Yield each output of the initial source on these inputs, with the samples on which its two runs agree."""
        first, second = (next(filter(probe.has_inputs_of, run), None) for run in (self.first, self.second))
        if first and second and probe.series not in self.uncompared:
            for name in first.outputs:
                expected = _values(first.own, name)
                yield name, first, np.isfinite(expected) & _near(_values(second.own, name, expected), expected)


def _is_faster_when_repeated(probe: Probe, initial: Sequence[Probe]) -> bool:
    usual = max(1, *(each.slowdown for each in initial))
    return probe.slowdown > SHORTCUT_RATIO * usual and probe.new_ns - probe.repeated_ns > SHORTCUT_NS


def _ignores_inputs(probe: Probe, initial: Sequence[Probe]) -> bool:
    """This needs no equal inputs, so it also holds for a runner that sets no seed."""
    alike = [each for each in initial if each.changed and each.scalars == probe.scalars]
    return not probe.moved and bool(alike) and all(any(p.reacts(name).any() for name in p.outputs) for p in alike)


def _is_stale(probe: Probe, name: str, initial: Probe, steady: Mask) -> bool:
    """Say whether one output is right for the runner's values, and is kept for others."""
    expected, reacting = _values(initial.own, name), steady & initial.reacts(name)
    own, changed = _values(probe.own, name, expected), _values(probe.changed, name, expected)
    return bool(reacting.any() and (_near(own, expected) & (own == changed))[reacting].mean() > STALE_SHARE)


def _values(samples: Samples, name: str, like: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
    """An array that is missing, or has another length than `like`, reads as NaNs, which are near nothing."""
    with np.errstate(all="ignore"):
        values = np.frombuffer(bytes.fromhex(samples.get(name, "")), "<f4").astype(np.float64)
    return values if like is None or len(values) == len(like) else np.full_like(like, np.nan)


def _near(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> Mask:
    sizes = np.abs(expected[np.isfinite(expected)])
    typical = sizes.mean() if len(sizes) else 0
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(actual - expected) <= FAR * (np.abs(expected) + typical))
