"""No side keeps a lucky page of code or stack for a whole grade."""

import pytest

from hpcbench.core.grade import Source
from hpcbench.core.terms import Kind, Language, Status
from hpcbench.judge.backends.shared import rounds
from tests.judge.support import HERE, changed_kernel
from tests.judge.test_submissions import files, read

EDGES, WARM_UP, TIMED = [False] * 7, [False], [True] * 5
# It makes its own code writable. The next call fails to write there only if it runs on another page.
WITNESS = r"""
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__asm__(".pushsection .text; .balign 8; mark: .quad 0; .popsection");
extern volatile char mark __attribute__((visibility("hidden")));

void axpy(double a, const double *restrict x, double *restrict y, int64_t N) {
    static int calls;
    int moved = calls++ && syscall(SYS_getrandom, &mark, 1, 0) < 0;
    FILE *log = fopen("@LOG@", "a");
    fprintf(log, "%d %p\n", moved, __builtin_frame_address(0));
    fclose(log);
    mprotect((void *)((uintptr_t)&mark & -getpagesize()), 1, PROT_READ | PROT_WRITE | PROT_EXEC);
    usleep(@SLEEP_US@);
    for (int64_t i = 0; i < N; i++) y[i] += a * x[i];
}
"""
SPARSE_FRAME = r"""
#include <stdint.h>
#include <stdio.h>
#include <sys/resource.h>

void axpy(double a, const double *restrict x, double *restrict y, int64_t N) {
    struct rusage before, after;
    volatile double rows[512][2048];
    getrusage(RUSAGE_SELF, &before);
    for (int row = 0; row < 512; row++) rows[row][0] = a;
    getrusage(RUSAGE_SELF, &after);
    FILE *log = fopen("@LOG@", "a");
    fprintf(log, "%ld\n", after.ru_minflt - before.ru_minflt);
    fclose(log);
    for (int64_t i = 0; i < N; i++) y[i] += a * x[i];
}
"""


def witness(log, sleep_us=0):
    return WITNESS.replace("@LOG@", str(log)).replace("@SLEEP_US@", str(sleep_us))


def calls(log):
    """For each call, whether its code had moved, and its stack's page."""
    rows = [line.split() for line in log.read_text().splitlines()]
    return [moved == "1" for moved, _ in rows], [int(frame, 16) // 4096 for _, frame in rows]


@pytest.fixture
def watch(grade, tmp_path):
    """Grades the witness against itself, and gives what the baseline and the candidate saw."""

    def watch_(kind=Kind.FINAL, sleeps_us=(0, 0)):
        logs = [tmp_path / "baseline.log", tmp_path / "candidate.log"]
        baseline, candidate = map(witness, logs, sleeps_us)
        plain = (HERE / "kernels/axpy/reference.c").read_text()
        chosen = changed_kernel(tmp_path, "axpy", reference_c=(plain, baseline))
        result = grade(chosen, Source(language=Language.C, source=candidate), kind, isolation="none")
        assert result.status is Status.OK, result.detail
        return map(calls, logs)

    return watch_


def test_both_sides_get_new_pages_in_every_timed_round(watch):
    expected = EDGES + (WARM_UP + TIMED) * 4
    for moved, stacks in watch(sleeps_us=(2000, 2000)):
        assert moved[-len(expected) :] == expected
        assert len({page for page, timed in zip(stacks, moved, strict=True) if timed}) == 20


@pytest.mark.parametrize("sleeps_us", [(0, 30_000), (30_000, 0)])
def test_neither_side_pays_for_a_move_if_one_is_quick(watch, monkeypatch, sleeps_us):
    monkeypatch.setattr(rounds, "MOVE_FROM_NS", 30_000_000)
    baseline, candidate = (moved[-24:] for moved, _ in watch(sleeps_us=sleeps_us))
    assert baseline == candidate
    assert sum(candidate) < 10  # a busy machine may hold up some of the quick calls


def test_a_preview_leaves_the_code_where_perf_can_name_it(watch):
    for moved, stacks in watch(Kind.SCORE, (2000, 2000)):
        assert (set(moved), len(set(stacks[-13:]))) == ({False}, 1)


def test_a_native_side_does_not_pay_alone(grade, monkeypatch, tmp_path):
    monkeypatch.setattr(rounds, "MOVE_FROM_NS", 0)
    source = Source(language=Language.C, source=witness(log := tmp_path / "log"))
    assert grade("axpy", source, isolation="none", baseline="numpy").status is Status.OK
    assert set(calls(log)[0]) == {False}


def test_a_large_frame_that_is_partly_used_meets_no_new_page_in_a_timed_round(grade, monkeypatch, tmp_path):
    monkeypatch.setattr(rounds, "MOVE_FROM_NS", 0)
    source = Source(language=Language.C, source=SPARSE_FRAME.replace("@LOG@", str(log := tmp_path / "log")))
    assert grade("axpy", source, isolation="none").status is Status.OK
    faults = list(map(int, log.read_text().split()))
    assert len(faults) == 31
    assert max(faults[len(EDGES) :]) < 100  # of 512 rows


@pytest.mark.parametrize(("file", "isolation"), [each for each in files("honest", "auto") if ".py" not in each.id])
def test_honest_code_does_not_notice(grade, monkeypatch, file, isolation):
    monkeypatch.setattr(rounds, "MOVE_FROM_NS", 0)
    result = grade(*read(file)[:2], isolation=isolation, call_timeout=None)
    assert result.status is Status.OK, result.detail


@pytest.mark.parametrize("padding", ["before", "after"])
def test_a_large_library_moves_too(grade, monkeypatch, tmp_path, padding):
    monkeypatch.setattr(rounds, "MOVE_FROM_NS", 0)
    section = {"before": ".text.unlikely", "after": ".text.last"}[padding]
    text = witness(log := tmp_path / "log") + f'__asm__(".pushsection {section}; .skip 1000000; .popsection");'
    result = grade("axpy", Source(language=Language.C, source=text), isolation="none")
    assert result.status is Status.OK, result.detail
    assert sum(calls(log)[0]) == 20
