"""From what two clocks read of a call to the time that it is charged. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

SHORTEST_NS = 1000  # two events with nothing between them are no closer
SWITCH_SHARE = 0.6  # of an empty span: less than the GPU takes to turn to a worker and back
LEAD_DOUBT = 0.02  # of a lead, which copies all the inputs
# How far an honest call's span may exceed its events and an empty span. Longer calls leave the caches colder.
DOUBT_NS, GROWING_DOUBT_NS, GROWING_SHARE, DOUBT_SHARE = 5_000, 8_000, 0.2, 0.01
WAITING_DOUBT_NS = 40_000  # more, if the host queued the end of the call while the GPU waited
COLD_CODE_NS, NOISE_NS = 4_000, 1_000  # the most that cold code adds to a call, and that two readings differ by chance
COLD_HOST_NS = 80_000  # the most that a worker's cold host code adds to a call that waits for the GPU
LAUNCH_NS, LAUNCH_FACTOR = 200_000, 2  # host time is hidden up to this, plus this many times the baseline's


@dataclass(frozen=True)
class ClockReading:
    """One timed call."""

    device_ns: int  # between the worker's events
    span_ns: int  # between the judge's, from the go to the sample
    lead_ns: int  # between the judge's, from before the inputs appeared to the go
    host_ns: int
    waited: bool  # it did not return before the go, since it waits for the GPU


@dataclass(frozen=True)
class EmptySpan:
    """What the judge's own events read around a call that does nothing."""

    lead_ns: int
    span_ns: int

    def early_ns(self, reading: ClockReading) -> int:
        """Return the time of work that began before the go. A little more lead is noise, being too short for any."""
        noise_ns = SWITCH_SHARE * self.span_ns + LEAD_DOUBT * self.lead_ns
        return max(0, round(reading.lead_ns - self.lead_ns - noise_ns))

    def unreported_ns(self, reading: ClockReading) -> int:
        """Return the time on the GPU that the worker's events left out, or 0 if that is within the doubt."""
        excess_ns = reading.span_ns - self.span_ns - reading.device_ns
        doubt_ns = DOUBT_NS + min(GROWING_DOUBT_NS, GROWING_SHARE * reading.device_ns) + DOUBT_SHARE * reading.device_ns
        if reading.waited:
            doubt_ns += WAITING_DOUBT_NS
        return self.early_ns(reading) + (excess_ns if excess_ns > doubt_ns else 0)


def round_ns(readings: Sequence[ClockReading], unreported: Sequence[int], repeated: Sequence[int]) -> int:
    """Return one side's time in a round, from its spans, what their events left out, and any repeated calls.

    That is the median, or the least for a call that waits: host code is part of its time, and a host's noise only adds.
    """
    waited = all(reading.waited for reading in readings)
    charged = [(reading.device_ns + more_ns, more_ns) for reading, more_ns in zip(readings, unreported, strict=True)]
    span_ns, more_ns = min(charged) if waited else median_low(charged)
    if more_ns or not repeated:
        return span_ns
    return with_warm_code(span_ns, min(repeated) if waited else median_low(repeated), waited=waited)


def with_warm_code(span_ns: int, repeated_ns: int, *, waited: bool) -> int:
    """Return the time of a call that was also repeated. Nothing vouches for those, so they take only a little off."""
    if repeated_ns > span_ns + NOISE_NS:  # the host fell behind
        return span_ns
    cold_ns = COLD_CODE_NS + (COLD_HOST_NS if waited else 0)
    return max(repeated_ns, span_ns - cold_ns)


def unhidden_host_ns(host_ns: int, baseline_host_ns: int) -> int:
    """Return the part of a call's host time that is more than a launch. The GPU would have to wait for that."""
    return max(0, host_ns - LAUNCH_NS - LAUNCH_FACTOR * baseline_host_ns)
