"""Finding a way to make a task's outputs change with the seed, so that a stored answer cannot pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcbench.judge.host.guests import GuestError
from hpcbench.suites.common.numerical.arguments import KernelArg
from hpcbench.suites.common.numerical.probing import InputGenerator, Key, NumpyProber
from hpcbench.suites.common.numerical.task import Values

TRIES = 3  # an output of a few integers can be the same by chance
# The least relative change of an output that counts. Each is far beyond the judge's tolerance for that dtype.
NOTICED = {"float64": 1e-7, "complex128": 1e-7}
NOTICED_OTHERWISE = 2e-4
MOST_RESPONSE = 0.5  # to a jitter of 1%. More, and the values may be near the edge of the function's domain


@dataclass(frozen=True)
class Seeding:
    generator: InputGenerator
    seeded: bool  # one seed's answer fails for another
    tolerance: float | None


def choose_seeding(
    prober: NumpyProber, args: Sequence[KernelArg], base: Values, smallest: Values, notes: list[str]
) -> Seeding:
    """Prefer the task's own draws, then a jitter of its fixed inputs, and last those inputs as they are.

    `base` has the small sizes that the task was probed at, and `smallest` is its first preset.
    """
    task = prober.task
    generator = prober.generator
    outputs = [arg for arg in args if arg.is_output]
    keys = [output.key for output in outputs]
    thresholds = [max(NOTICED.get(output.dtype, NOTICED_OTHERWISE), 2 * (task.tolerance or 0)) for output in outputs]

    def noticed(changes: Sequence[float]) -> bool:
        return any(change > threshold for change, threshold in zip(changes, thresholds, strict=True))

    if generator is not InputGenerator.UNSEEDED:
        tries = TRIES if generator is InputGenerator.DECLARED else 2
        for number in range(tries):
            values = base if number == 0 else smallest
            if noticed(prober.output_changes(values, (generator, generator), 2 * number, keys)):
                return Seeding(generator, seeded=True, tolerance=task.tolerance)
    if generator is InputGenerator.DECLARED:
        notes.append("Its outputs are the same for every seed, so its protocol is fixed.")
        return Seeding(generator, seeded=False, tolerance=task.tolerance)

    if generator is InputGenerator.UNSEEDED:
        why = "Its shapes change with the seed"
    else:
        why = "Its initialiser ignores the seed"
    changes = _response_to_jitter(prober, smallest, keys)
    if max(changes, default=0) > MOST_RESPONSE:
        notes.append(f"{why}, and its outputs are too sensitive to move the inputs, so its protocol is fixed.")
        return Seeding(InputGenerator.UNSEEDED, seeded=False, tolerance=task.tolerance or task.suite_tolerance)
    if noticed(changes):
        notes.append(f"{why}, so each real of the suite's own inputs is moved by up to 1%.")
        return Seeding(InputGenerator.JITTERED, seeded=True, tolerance=task.tolerance)
    notes.append(f"{why}, and moving its reals changes no output, so its protocol is fixed.")
    return Seeding(InputGenerator.UNSEEDED, seeded=False, tolerance=task.tolerance)


def _response_to_jitter(prober: NumpyProber, values: Values, outputs: Sequence[Key]) -> list[float]:
    """Return how far each output moves when the inputs are jittered. It is infinite if the task then raises."""
    try:
        return prober.output_changes(values, (InputGenerator.UNSEEDED, InputGenerator.JITTERED), 0, outputs)
    except GuestError as error:
        if not error.raised:
            raise
        return [float("inf") for _ in outputs]
