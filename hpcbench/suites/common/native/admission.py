"""Trying the shortcuts of `kernels check` on a suite's kernel. Each must fail at some case of a grade."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice

import numpy as np

from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.compare import agrees
from hpcbench.judge.protocol.edges import EdgeCase, solved
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import DRAWS, Check, check_shortcuts
from hpcbench.judge.protocol.unusual import CaseMaker, UnusualCase
from hpcbench.kernels.reference import Spread

USUAL_FIRST = 3  # draws. Most shortcuts fail one of those, and then no unusual case has to be made


def try_shortcuts(
    judge: LocalJudge,
    reference: GuestReference,
    first: EdgeCase,
    edges: Sequence[EdgeCase],
    seeds: Seeds,
    *,
    seeded: bool,
) -> list[Check]:
    """Return a check for each shortcut. `first` is a case at the sizes that a final grade has.

    Unless the kernel is `seeded`, a stored answer is known to pass, and is not tried.
    """
    kernel = reference.kernel
    sizes = first.draw.sizes

    def other_draws() -> Iterator[EdgeCase]:
        for index in range(1, DRAWS):
            yield solved(reference, reference.draw(sizes, seeds.of("admission", index), Spread.WHOLE))

    def from_one_that_differs(draws: Iterator[EdgeCase]) -> Iterator[EdgeCase]:
        # No unusual case can stand in for this: a stored answer would still win the timed rounds.
        for draw in draws:
            if not agrees(kernel, sizes, draw.expected, first.expected, draw.typical, arrays):
                return chain([draw], draws)
        raise JudgeError(f"One answer passes for {DRAWS} seeds, so a stored one would. Its protocol must be fixed.")

    def unusual() -> Iterator[UnusualCase]:
        maker = CaseMaker(reference, edges, seeds)
        yield from (case for case in maker.small() if maker.is_stable(case, arrays))

    with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
        draws = from_one_that_differs(other_draws()) if seeded else iter([first])
        usual = (UnusualCase(draw, first) for draw in draws)
        cases = chain(islice(usual, USUAL_FIRST), unusual(), usual)  # each is made only if a shortcut gets that far
        # A suite may list an input among its outputs, to see that it is kept. That is no part of the work.
        kept = unchanged_outputs(first)
        exempt = kept if len(kept) < len(kernel.outputs) else []
        return check_shortcuts(reference, first, cases, arrays, stored=seeded, exempt=exempt)


def unchanged_outputs(case: EdgeCase) -> list[str]:
    """Return the outputs that are expected to hold what they held as inputs."""
    inputs = case.draw.values
    return [name for name, array in case.expected.items() if name in inputs and np.array_equal(inputs[name], array)]
