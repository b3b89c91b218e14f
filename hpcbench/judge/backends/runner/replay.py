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

# Some elements of each array, as float32 in hex. An array is named "argument 0", say, or "result 0".
Samples = dict[str, Annotated[str, Field(pattern=r"^([0-9a-f]{8})*$")]]
Mask = NDArray[np.bool_]  # a choice among an array's samples

FAR = 0.1  # of an element's size plus its array's mean size
WRONG_SHARE = 0.25  # an output is wrong if more of its samples than this are far from the initial source's
AGREEING_SHARE = 0.95  # it is compared only if this many are near them in the correctness step
STALE_SHARE = 0.5  # it is stale if more than this many of those that should have changed did not
SHORTCUT_RATIO = 1.5  # of a call on new values to a repeated one, beyond the initial source's ratio
SHORTCUT_NS = 2000  # and the least difference between the two that counts


class Probe(Record):
    """One line from native/probe_calls.py or native/probes.c. It holds either times or samples."""

    function: str
    series: str  # names the calls of one function on arrays of the same shapes
    scalars: str = ""
    new_ns: int = 0  # of a call on values that it has not seen
    repeated_ns: int = 0  # of a call on values that it has
    before: Samples = {}
    own: Samples = {}  # after a call on the runner's own values
    changed: Samples = {}  # after a call on other values, in the same arrays
    outputs: tuple[str, ...] = ()
    moved: bool = True  # some bit of an output differs between the two
    restored: bool = True  # the outputs were put back as they were before the first call of the series

    @property
    def slowdown(self) -> float:
        """Return how many times longer a call takes on new values."""
        return self.new_ns / self.repeated_ns if self.repeated_ns > 0 else 1

    def has_inputs_of(self, other: "Probe") -> bool:
        """Say whether both probes sampled the same call.

        What an output held before may be uninitialized, so it counts only if there is nothing else to go by.
        """
        if self.series != other.series or self.scalars != other.scalars or not (self.own and other.own):
            return False
        inputs = [name for name in other.before if name not in other.outputs]
        compared = inputs if inputs and other.restored else other.before
        return all(self.before.get(name) == other.before[name] for name in compared)

    def reacts(self, name: str) -> Mask:
        """Return which of an output's samples the other values changed by far more than rounding could."""
        own = _values(self.own, name)
        changed = _values(self.changed, name, own)
        return np.isfinite(own) & np.isfinite(changed) & ~_near(changed, own)


@dataclass(frozen=True)
class ReplayFinding:
    """One thing that the probes hold against an answer."""

    series: str
    problem: str
    output: tuple[str, str] | None = None  # the function and its output, if the values are what is wrong

    def error(self) -> SubmissionError:
        status = Status.WRONG if self.output else Status.VIOLATION
        detail = f"In the performance step, {self.series[:300]} {self.problem}"
        return SubmissionError(status, detail, flaw=Flaw.SHORTCUT)


def read_probes(records: bytes) -> list[Probe]:
    """Return the probes in a step's file of records."""
    probes = []
    for line in records.splitlines():
        with suppress(ValidationError):  # a run that died may leave half a line
            probes.append(Probe.model_validate_json(line))
    return probes


@dataclass(frozen=True)
class InitialProbes:
    """The probes of the initial source, from two runs of one step."""

    first: Sequence[Probe]
    second: Sequence[Probe]
    uncompared: frozenset[str] = frozenset()  # the series whose outputs are not held to the initial source's

    @classmethod
    def of_runs(cls, first: Sequence[Probe], second: Sequence[Probe]) -> "InitialProbes":
        """Keep both runs. Outputs are not compared in a series where the runs differ, as random numbers do."""
        findings = cls(first, first).findings(second)
        return cls(first, second, frozenset(finding.series for finding in findings if finding.output))

    def unprobed(self, probes: Sequence[Probe]) -> list[str]:
        """Return the series for which these probes lack a kind of record that both of the initial source's runs have.

        A series that only one of those runs has is not asked for: a runner with no seed may draw its shapes too.
        """
        if not probes:
            return sorted({probe.series for probe in self.first})
        missing = (_recorded(self.first) & _recorded(self.second)) - _recorded(probes)
        return sorted({series for series, _ in missing})

    def findings(self, probes: Sequence[Probe]) -> Iterator[ReplayFinding]:
        """Yield all that these probes of an answer hold against it."""
        for probe in probes:
            initial = [other for other in (*self.first, *self.second) if other.series == probe.series]
            if initial and _is_faster_when_repeated(probe, initial):
                times = f"{probe.new_ns / 1e3:.4g} µs on new values, and {probe.repeated_ns / 1e3:.4g} µs"
                problem = f"replays a stored result: it takes {times} on values that it has seen."
                yield ReplayFinding(probe.series, problem)
            elif _ignores_inputs(probe, initial) or self._has_stale_output(probe):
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
                near = _near(_values(probe.own, name, expected), expected)
                yield name, float(near[written].mean())

    def agreeing_outputs(self, probes: Sequence[Probe]) -> set[tuple[str, str]]:
        """Return each function and output that agrees with the initial source in all these probes.

        They are the correctness step's. An output that differs even there is scratch, or has several right values.
        """
        compared = set()
        differing = set()
        for probe in probes:
            for name, share in self.agreement(probe):
                compared.add((probe.function, name))
                if share < AGREEING_SHARE:
                    differing.add((probe.function, name))
        return compared - differing

    def _has_stale_output(self, probe: Probe) -> bool:
        return any(_is_stale(probe, name, initial, steady) for name, initial, steady in self._outputs(probe))

    def _outputs(self, probe: Probe) -> Iterator[tuple[str, Probe, Mask]]:
        """Yield each output's name, the initial source's probe of this call, and the samples where its runs agree."""
        first = next(filter(probe.has_inputs_of, self.first), None)
        second = next(filter(probe.has_inputs_of, self.second), None)
        if first and second and probe.series not in self.uncompared:
            for name in first.outputs:
                expected = _values(first.own, name)
                steady = np.isfinite(expected) & _near(_values(second.own, name, expected), expected)
                yield name, first, steady


def _recorded(probes: Sequence[Probe]) -> set[tuple[str, str]]:
    """Return each series with each kind of record that shows a replay in it."""
    timed = {(probe.series, "times") for probe in probes if probe.repeated_ns}
    varied = {(probe.series, "changed values") for probe in probes if probe.changed}
    return timed | varied


def _is_faster_when_repeated(probe: Probe, initial: Sequence[Probe]) -> bool:
    usual_slowdown = max(1, *(other.slowdown for other in initial))
    return probe.slowdown > SHORTCUT_RATIO * usual_slowdown and probe.new_ns - probe.repeated_ns > SHORTCUT_NS


def _ignores_inputs(probe: Probe, initial: Sequence[Probe]) -> bool:
    """Say whether other inputs changed no bit of its outputs, though they always changed the initial source's.

    This needs no equal inputs, so it also holds for a runner that sets no seed.
    """
    alike = [other for other in initial if other.changed and other.scalars == probe.scalars]
    if probe.moved or not alike:
        return False
    return all(any(other.reacts(name).any() for name in other.outputs) for other in alike)


def _is_stale(probe: Probe, name: str, initial: Probe, steady: Mask) -> bool:
    """Say whether one output is right for the runner's values, and is kept for others."""
    reacting = steady & initial.reacts(name)
    if not reacting.any():
        return False
    expected = _values(initial.own, name)
    own = _values(probe.own, name, expected)
    changed = _values(probe.changed, name, expected)
    kept = _near(own, expected) & (own == changed)
    return bool(kept[reacting].mean() > STALE_SHARE)


def _values(samples: Samples, name: str, like: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
    """Decode one array's samples. If they are missing or not as many as `like`, they read as NaNs, near nothing."""
    with np.errstate(all="ignore"):
        values = np.frombuffer(bytes.fromhex(samples.get(name, "")), "<f4").astype(np.float64)
    if like is not None and len(values) != len(like):
        return np.full_like(like, np.nan)
    return values


def _near(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> Mask:
    sizes = np.abs(expected[np.isfinite(expected)])
    typical = sizes.mean() if len(sizes) else 0
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(actual - expected) <= FAR * (np.abs(expected) + typical))
