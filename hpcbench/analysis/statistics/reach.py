"""Whether a plan's pairs have enough kernels to reach significance at all.

`hpcbench plan` uses this, so it imports no numerical library.
"""

from hpcbench.analysis.terms import ALPHA, FLIPS, MAX_EXACT, MIN_DIFFERENCES
from hpcbench.store.plan import Pair, Plan


def smallest_p(kernels: int) -> float:
    """Return the sign-flip test's p when every kernel favours the same side."""
    return min(1.0, 2.0 ** (1 - kernels)) if kernels <= MAX_EXACT else 1 / (FLIPS + 1)


def reach_warnings(plan: Plan) -> list[str]:
    """Warn of the pairs that could never be significant, and of those that could not be so alone."""
    kernels = {setup.setup: frozenset(setup.kernels) for setup in plan.setups}
    shared = {pair: len(kernels[pair.treatment] & kernels[pair.control]) for pair in plan.pairs}
    never = [pair for pair, count in shared.items() if count < MIN_DIFFERENCES]
    not_alone = [pair for pair, n in shared.items() if n >= MIN_DIFFERENCES and smallest_p(n) * len(shared) > ALPHA]
    warnings = []
    if never:
        warnings.append(
            f"{_named(never)} cannot reach significance on {shared[never[0]]} kernel(s), whatever the repeats."
            f" It takes at least {MIN_DIFFERENCES}; see hpcbench power."
        )
    if not_alone:
        warnings.append(
            f"{_named(not_alone)} can reach significance on {shared[not_alone[0]]} kernels only if others of the"
            f" {len(shared)} pairs do too. Add kernels or declare fewer pairs; see hpcbench power."
        )
    return warnings


def _named(pairs: list[Pair]) -> str:
    more = f" and {len(pairs) - 1} more" if len(pairs) > 1 else ""
    return f"the pair {pairs[0].treatment},{pairs[0].control}{more}"
