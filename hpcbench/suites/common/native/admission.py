"""A suite's kernel must refuse the shortcuts that `kernels check` tries, at some case of a grade."""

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


def admit(
    judge: LocalJudge,
    reference: GuestReference,
    first: EdgeCase,
    edges: Sequence[EdgeCase],
    seeds: Seeds,
    *,
    seeded: bool,
) -> list[Check]:
    """`first` is at the sizes that a final grade has. Under the protocol `fixed` a stored answer is known to pass."""
    kernel, sizes = reference.kernel, first.draw.sizes
    draws = (reference.draw(sizes, seeds.of("admission", index), Spread.WHOLE) for index in range(1, DRAWS))
    others: Iterator[EdgeCase] = (solved(reference, draw) for draw in draws)

    def unusual() -> Iterator[UnusualCase]:
        maker = CaseMaker(reference, edges, seeds)
        yield from (case for case in maker.small() if maker.is_stable(case, arrays))

    with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
        if seeded:
            # No unusual case can stand in for this: a stored answer would still win the timed rounds.
            differing = (
                edge
                for edge in others
                if not agrees(kernel, sizes, edge.expected, first.expected, edge.typical, arrays)
            )
            if (second := next(differing, None)) is None:
                raise JudgeError(
                    f"One answer passes for {DRAWS} seeds, so a stored one would. Its protocol must be fixed."
                )
        else:
            second, others = first, iter(())
        usual = (UnusualCase(edge, first) for edge in chain([second], others))
        cases = chain(islice(usual, USUAL_FIRST), unusual(), usual)
        # A suite may list an input among its outputs, to see that it is kept. That is no part of the work.
        kept = unchanged_outputs(first)
        exempt = kept if len(kept) < len(kernel.outputs) else []
        return check_shortcuts(reference, first, cases, arrays, stored=seeded, exempt=exempt)


def unchanged_outputs(case: EdgeCase) -> list[str]:
    inputs = case.draw.values
    return [name for name, array in case.expected.items() if name in inputs and np.array_equal(inputs[name], array)]
