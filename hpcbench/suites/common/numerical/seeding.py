"""How a task's values can be made to change with the seed, if they can."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcbench.judge.host.guests import GuestError
from hpcbench.suites.common.numerical.arguments import KernelArg
from hpcbench.suites.common.numerical.probing import InputGenerator, NumpyProber
from hpcbench.suites.common.numerical.task import Values

TRIES = 3  # an output of a few integers can be the same by chance
NOTICED = {"float64": 1e-7, "complex128": 1e-7}  # a change that is far beyond the tolerance
NOTICED_OTHERWISE = 2e-4
MOST_RESPONSE = 0.5  # to a jitter of 1%. More, and the values may be near the edge of the function's domain


@dataclass(frozen=True)
class Seeding:
    drawing: InputGenerator
    seeded: bool  # one seed's answer fails for another
    tolerance: float | None


def choose_seeding(
    probes: NumpyProber, args: Sequence[KernelArg], small: Values, smallest: Values, notes: list[str]
) -> Seeding:
    """`smallest` is its first preset."""
    task, outputs = probes.task, [each for each in args if each.is_output]
    keys = [each.key for each in outputs]

    def noticed(shares: Sequence[float]) -> bool:
        least = (max(NOTICED.get(each.dtype, NOTICED_OTHERWISE), 2 * (task.tolerance or 0)) for each in outputs)
        return any(share > each for share, each in zip(shares, least, strict=True))

    if probes.drawing is not InputGenerator.UNSEEDED:
        points = [small, *[smallest] * (TRIES - 1 if probes.drawing is InputGenerator.DECLARED else 1)]
        if any(noticed(probes.change(at, [probes.drawing] * 2, 2 * n, keys)) for n, at in enumerate(points)):
            return Seeding(probes.drawing, True, task.tolerance)
    if probes.drawing is InputGenerator.DECLARED:
        notes.append("Its outputs are the same for every seed, so its protocol is fixed.")
        return Seeding(probes.drawing, False, task.tolerance)
    why = (
        "Its shapes change with the seed"
        if probes.drawing is InputGenerator.UNSEEDED
        else "Its initialiser ignores the seed"
    )
    try:
        shares = probes.change(smallest, [InputGenerator.UNSEEDED, InputGenerator.JITTERED], 0, keys)
    except GuestError as error:
        if not error.raised:
            raise
        shares = [float("inf")] * len(keys)
    sensitive = max(shares, default=0) > MOST_RESPONSE
    if noticed(shares) and not sensitive:
        notes.append(f"{why}, so each real of the suite's own inputs is moved by up to 1%.")
        return Seeding(InputGenerator.JITTERED, True, task.tolerance)
    cause = "its outputs are too sensitive to move the inputs" if sensitive else "moving its reals changes no output"
    notes.append(f"{why}, and {cause}, so its protocol is fixed.")
    return Seeding(InputGenerator.UNSEEDED, False, task.tolerance or (task.suite_tolerance if sensitive else None))
