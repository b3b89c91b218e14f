"""Extra calls of a kernel, in a run whose times are not kept. replay.py reads their records, and has the rules.

A series is the calls of one function on arrays of the same shapes. This file cannot import hpcbench.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from probe_arrays import FACTORS, Array, as_result, leaves  # type: ignore[import-not-found]

MOST_SERIES = 48
MOST_ARGUMENT_BYTES = 2**31
MOST_RECORD_BYTES = 24 * 2**20
FIRST_RECORDS = 2  # of a series. They are written even beyond that limit, since an answer without them is refused
GROWTH = 1.5  # of the call count, from one probe to the next
MOST_CLOSING_PROBES = 3  # of one series
MOST_WATCHED_CALLS = 8
TIMED_PAIRS = 7  # each is a call on new values, and one on values that it has seen
REPEATS = 3  # the second is the last of this many in a row


@dataclass
class ProbedCall:
    """One of the runner's calls of the kernel, which a probe can make again."""

    function: str
    run: Callable[[], Any]
    arrays: dict[str, Array]
    scalars: str
    has_result: bool = True

    @property
    def series(self) -> str:
        return f"{self.function}({', '.join(array.label for array in self.arrays.values())})"

    def finish(self) -> tuple[Any, int]:
        """Call it, wait for the GPU, and return its result and nanoseconds."""
        _wait_for_gpu()
        start = time.perf_counter_ns()
        result = self.run()
        _wait_for_gpu()
        return result, time.perf_counter_ns() - start

    def results(self, returned: Any) -> dict[str, Array]:
        """Return the arrays and numbers in what it returned, by name."""
        arrays = filter(None, map(as_result, leaves(returned))) if self.has_result else ()
        return {f"result {index}": array for index, array in enumerate(arrays)}

    def write(self, values: dict[str, Any]) -> None:
        for name, array_values in values.items():
            self.arrays[name].write(array_values)

    def varied(self, values: dict[str, Any], factors: Any, places: int) -> dict[str, Any]:
        """Return other values, with the same signs, zeros and bounds. Integers move only if there are no reals."""
        reals = [name for name in values if self.arrays[name].is_real]
        if reals:
            return values | {name: self.arrays[name].scaled(values[name], factors) for name in reals}
        largest = max(self.arrays[name].bytes for name in values)
        moved = [name for name in values if self.arrays[name].bytes == largest]
        return values | {name: self.arrays[name].rolled(values[name], places) for name in moved}

    @contextmanager
    def borrowed(self) -> Iterator[dict[str, Any]]:
        """Yield the values of its arrays, and put them back afterwards."""
        _wait_for_gpu()
        values = {name: array.copy() for name, array in self.arrays.items() if array.is_writable}
        try:
            yield values
        finally:
            self.write(values)
            _wait_for_gpu()


@dataclass
class CallSeries:
    """How far the probing of one series has got."""

    calls: int = 0
    next_probe: float = 0
    closing_probes: int = 0
    first_values: dict[str, Any] | None = None  # of the arrays that it writes, before its first call
    recorded: set[str] = field(default_factory=set)


class CallProber:
    """Makes the runner's calls and the probes between them. With `only_watches` it samples, and adds no call."""

    def __init__(self, records: str, *, only_watches: bool) -> None:
        self._file = os.open(records, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._only_watches = only_watches
        self._series: dict[str, CallSeries] = {}
        self._unprobed: ProbedCall | None = None

    def make(self, call: ProbedCall) -> Any:
        """Make the runner's call, after any probe that is due."""
        is_capturing = _is_capturing()
        if self._unprobed and self._unprobed.series != call.series and not is_capturing:
            self.close_series()
        is_too_large = sum(array.bytes for array in call.arrays.values()) > MOST_ARGUMENT_BYTES
        if is_too_large or (call.series not in self._series and len(self._series) >= MOST_SERIES):
            return call.run()
        series = self._series.setdefault(call.series, CallSeries())
        series.calls += 1
        if self._only_watches:
            return call.run() if is_capturing or series.calls > MOST_WATCHED_CALLS else self._watch(call)
        self._unprobed = call
        if series.calls >= series.next_probe and not is_capturing:
            series.next_probe = series.calls * GROWTH
            self._probe(call, series)
        return call.run()

    def close_series(self) -> None:
        """Probe once more after the last call, which may have been recorded in a graph, where no probe can run."""
        call = self._unprobed
        self._unprobed = None
        if call and self._series[call.series].closing_probes < MOST_CLOSING_PROBES:
            self._series[call.series].closing_probes += 1
            self._probe(call, self._series[call.series])

    def _watch(self, call: ProbedCall) -> Any:
        """Make the runner's call, and record its arrays before and after."""
        before = _samples(call.arrays)
        returned, _ = call.finish()
        own = _samples(call.arrays | call.results(returned))
        outputs = [name for name in own if own[name] != before.get(name)]
        self._record(call, {"before": before, "own": own, "outputs": outputs})
        return returned

    def _probe(self, call: ProbedCall, series: CallSeries) -> None:
        """Make and record the extra calls. A probe that raises leaves no record, and the runner goes on."""
        with suppress(Exception), call.borrowed() as values:
            is_first = series.first_values is None
            if is_first:
                series.first_values = {}
                with suppress(Exception):
                    self._record(call, _time_new_and_repeated(call, values))
            record = _compare_own_and_changed(call, values | (series.first_values or {}))
            if is_first:
                series.first_values = {name: values[name] for name in record["outputs"] if name in values}
            self._record(call, record)

    def _record(self, call: ProbedCall, fields: dict[str, Any]) -> None:
        line = json.dumps({"function": call.function, "series": call.series, "scalars": call.scalars, **fields})
        recorded = self._series[call.series].recorded
        has_room = len(recorded) < FIRST_RECORDS or os.fstat(self._file).st_size < MOST_RECORD_BYTES
        if line not in recorded and has_room:
            recorded.add(line)
            os.write(self._file, f"{line}\n".encode())


def _time_new_and_repeated(call: ProbedCall, values: dict[str, Any]) -> dict[str, Any]:
    """Time calls on values that the kernel has not seen, and on values that it has.

    Both kinds are the runner's values times one factor, so an honest kernel takes the same branches on them.
    """
    repeated = call.varied(values, 63 / 64, 1)
    call.write(repeated)
    new_ns = []
    repeated_ns = []
    seen = [_samples(call.arrays)]
    for pair in range(TIMED_PAIRS):
        new = call.varied(values, (60 - 3 * pair) / 64, 2 + pair)
        call.write(new)
        samples = _samples(call.arrays)
        for _ in range(REPEATS):
            call.write(repeated)
            _, ns = call.finish()
        repeated_ns.append(ns)
        call.write(new)
        _, ns = call.finish()
        if samples not in seen:  # a short array of integers has few rotations
            seen.append(samples)
            new_ns.append(ns)
    return {"new_ns": min(new_ns, default=0), "repeated_ns": median(repeated_ns)}  # noise favours the answer


def _compare_own_and_changed(call: ProbedCall, values: dict[str, Any]) -> dict[str, Any]:
    """Sample the outputs for the runner's own values, and then for other values in the same arrays."""
    call.write(values)
    before = _samples(call.arrays)
    outputs = _outputs(call, values)
    own = _samples(call.arrays | outputs)
    kept = {name: array.copy() for name, array in outputs.items()}
    record: dict[str, Any] = {"before": before, "own": own, "outputs": sorted(outputs)}
    with suppress(Exception):  # a kernel may check that its inputs are, say, sorted
        changed = call.varied(values, FACTORS, 1 + TIMED_PAIRS + 1)
        call.write(changed)
        outputs = _outputs(call, changed)
        moved = any(name not in kept or not array.holds(kept[name]) for name, array in outputs.items())
        record |= {"changed": _samples(call.arrays | outputs), "outputs": sorted({*kept, *outputs}), "moved": moved}
    return record


def _outputs(call: ProbedCall, given: dict[str, Any]) -> dict[str, Array]:
    """Call it, and return what it wrote to and what it returned."""
    returned, _ = call.finish()
    written = {name: call.arrays[name] for name, values in given.items() if not call.arrays[name].holds(values)}
    return written | call.results(returned)


def _samples(arrays: dict[str, Array]) -> dict[str, str]:
    samples = {}
    for name, array in arrays.items():
        with suppress(Exception):  # torch cannot convert every dtype
            samples[name] = array.sample().tobytes().hex()
    return samples


def _gpu() -> Any:
    """Return torch.cuda if the runner has used it, and else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _wait_for_gpu() -> None:
    if gpu := _gpu():
        gpu.synchronize()


def _is_capturing() -> bool:
    gpu = _gpu()
    return bool(gpu and gpu.is_current_stream_capturing())
