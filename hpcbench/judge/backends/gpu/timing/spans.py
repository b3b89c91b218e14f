"""Turning the two clocks' readings of a call into the time that it is charged. clock.py has a diagram of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

SHORTEST_NS = 1000  # two events with nothing between them are no closer
SWITCH_SHARE = 0.6  # of an empty span: less than the GPU takes to switch to a worker and back
SETUP_MARGIN_SHARE = 0.02  # of the set-up, which copies all the inputs

# An honest call's span may exceed its events plus an empty span by a margin, which is the sum of these parts.
MARGIN_NS = 5_000
GROWING_SHARE = 0.2  # of the call's time, since a longer call leaves the caches colder
GROWING_MARGIN_NS = 8_000  # the most that the part above can be
MARGIN_SHARE = 0.01  # of the call's time
WAITING_MARGIN_NS = 40_000  # only if the host queued the end of the call while the GPU waited

COLD_CODE_NS = 4_000  # the most that cold code adds to a call
COLD_HOST_NS = 80_000  # the most that a worker's cold host code adds to a call that waits for the GPU
NOISE_NS = 1_000  # the most that two readings differ by chance

# A call's host time is not charged up to LAUNCH_NS, plus LAUNCH_FACTOR times the baseline's.
LAUNCH_NS = 200_000
LAUNCH_FACTOR = 2


@dataclass(frozen=True)
class ClockReading:
    """What the clocks read of one timed call."""

    device_ns: int  # between the worker's events
    span_ns: int  # between the judge's, from the go to the sample
    setup_ns: int  # between the judge's, from before the inputs appeared to the go
    host_ns: int  # from the call to its return, by the worker's host clock
    waited: bool  # it did not return before the go, since it waits for the GPU


@dataclass(frozen=True)
class EmptySpan:
    """What the judge's own events read around a call that does nothing."""

    setup_ns: int
    span_ns: int

    def early_ns(self, reading: ClockReading) -> int:
        """Return the time of work that began before the go.

        A kernel could start before the clock does, and would then lengthen the judge's set-up. A small excess is
        noise, since the GPU could not have switched to a worker in that time.
        """
        noise_ns = SWITCH_SHARE * self.span_ns + SETUP_MARGIN_SHARE * self.setup_ns
        return max(0, round(reading.setup_ns - self.setup_ns - noise_ns))

    def unreported_ns(self, reading: ClockReading) -> int:
        """Return the time on the GPU that the worker's events left out, or 0 if that is within the margin."""
        excess_ns = reading.span_ns - self.span_ns - reading.device_ns
        growing_ns = min(GROWING_MARGIN_NS, GROWING_SHARE * reading.device_ns)
        margin_ns = MARGIN_NS + growing_ns + MARGIN_SHARE * reading.device_ns
        if reading.waited:
            margin_ns += WAITING_MARGIN_NS
        return self.early_ns(reading) + (excess_ns if excess_ns > margin_ns else 0)


def round_ns(readings: Sequence[ClockReading], unreported: Sequence[int], repeated: Sequence[int]) -> int:
    """Return one side's time in a round, from its spans, what their events left out, and any repeated calls.

    That is the median, or the least for a call that waits: host code is part of its time, and a host's noise only adds.
    """
    waited = all(reading.waited for reading in readings)
    charged = [(reading.device_ns + more_ns, more_ns) for reading, more_ns in zip(readings, unreported, strict=True)]
    span_ns, more_ns = min(charged) if waited else median_low(charged)
    if more_ns or not repeated:
        return span_ns
    repeated_ns = min(repeated) if waited else median_low(repeated)
    return with_warm_code(span_ns, repeated_ns, waited=waited)


def with_warm_code(span_ns: int, repeated_ns: int, *, waited: bool) -> int:
    """Return the time of a call that was also timed with warm code.

    Only the worker's events time a repeated call, and they could be forged. So it takes no more off the span's time
    than cold code can explain.
    """
    if repeated_ns > span_ns + NOISE_NS:  # the host fell behind
        return span_ns
    cold_ns = COLD_CODE_NS + (COLD_HOST_NS if waited else 0)
    return max(repeated_ns, span_ns - cold_ns)


def unhidden_host_ns(host_ns: int, baseline_host_ns: int) -> int:
    """Return the part of a call's host time that is more than a launch. The GPU would have to wait for that."""
    return max(0, host_ns - LAUNCH_NS - LAUNCH_FACTOR * baseline_host_ns)
