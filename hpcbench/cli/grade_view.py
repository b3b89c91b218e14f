"""Printing a grade for people."""

from collections.abc import Iterator

from hpcbench.core.grade import Grade
from hpcbench.core.text import printable
from hpcbench.core.timing_text import milliseconds, speedup_text


def print_grade(grade: Grade) -> None:
    print(f"{grade.kernel} in {grade.language}: {grade.status}")
    for label, text in _facts(grade):
        print(f"  {label:<10} {text}")
    if grade.detail:  # it may hold what a submission printed
        print(printable(grade.detail))


def _facts(grade: Grade) -> Iterator[tuple[str, str]]:
    if grade.flaw:
        yield "flaw", f"{grade.flaw}: {grade.flaw.meaning}"
    if not (grade.baseline_ns and grade.candidate_ns):
        return
    suspect = "  (suspect: faster than memory allows)" if grade.suspect else ""
    yield "speedup", f"{speedup_text(grade, 3)}{suspect}"
    if grade.p_value is not None:
        verdict = "confirmed" if grade.confirmed else "not confirmed"
        interval = f"95% interval {grade.ci_low:.3f} to {grade.ci_high:.3f}"
        yield "ratio", f"{grade.ratio:.3f}  ({interval}, p = {grade.p_value:.2g}, {verdict})"
    yield "candidate", milliseconds(grade.candidate_ns)
    yield "baseline", f"{milliseconds(grade.baseline_ns)}  ({grade.baseline})"
    if grade.candidate_host_ns is not None and grade.baseline_host_ns is not None:
        candidate = milliseconds(grade.candidate_host_ns)
        baseline = milliseconds(grade.baseline_host_ns)
        yield "host", f"{candidate} to make a call, against the baseline's {baseline}"
    if grade.roofline is not None:
        yield "roofline", f"{grade.roofline:.1%}"
    yield "protocol", f"{grade.protocol}, preset {grade.preset}, {grade.threads} threads, {grade.isolation}"
    if grade.ranks:
        yield "ranks", f"{grade.ranks} on {grade.rank_nodes} node(s), network {grade.rank_network}"
