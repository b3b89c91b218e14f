"""What /profile adds to a preview: the compiler's vectorization report, and perf's samples where perf works."""

import re
import shutil
import subprocess
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.judge.backends.shared.rounds import HostRounds
from hpcbench.judge.build.compiling import LIBRARY, LINK_FLAGS
from hpcbench.judge.build.cpu.build import compile_for_host
from hpcbench.judge.build.cpu.compiler import host_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.lanes import timing
from hpcbench.judge.host.toolkit import installation
from hpcbench.kernels.manifest import Sizes
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import Event, Process

REPORT = "vectorization.txt"
REPORT_LINES = 40
CLANG_REMARKS = ("-Rpass=loop-vectorize", "-Rpass-missed=loop-vectorize", "-Rpass-analysis=loop-vectorize")
SAMPLED_NS = 200_000_000
MOST_CALLS = 200
MOST_SYMBOLS = 15
PERF_LIMIT_S = 20
PERF_ROW = re.compile(r"^ *([\d.]+%) +(\S+) +\[\.\] +(.*?)[ -]*$", re.MULTILINE)  # share, library, symbol


def vectorization_report(source: Source, context: GradeContext) -> str:
    """Compile the source again, and return what the compiler says of each loop."""
    toolchain = LANGUAGES[source.language]
    if toolchain.compiler is None or toolchain.added:
        return f"Vectorization: there is no report for {source.language}."
    compiler = host_compiler(source.language, context.grading)
    if compiler.is_clang:
        text = compile_for_host(source, context, LIBRARY, (*LINK_FLAGS, *CLANG_REMARKS)).messages
    else:
        flags = (*LINK_FLAGS, f"-fopt-info-vec-optimized-missed={REPORT}")
        text = compile_for_host(source, context, REPORT, flags).product.decode(errors="replace")
    pattern = rf"^{re.escape(toolchain.filename)}:(\d+):\d+: +((?:optimized|missed|remark): .{{0,160}})"
    notes = list(dict.fromkeys(re.findall(pattern, text, re.MULTILINE)))  # each is a line number and a text
    notes.sort(key=lambda note: int(note[0]))
    lines = [f"Vectorization, by {compiler.path.name}:"]
    lines += [f"  line {number}: {note.strip()}" for number, note in notes[:REPORT_LINES]]
    if not notes:
        lines.append("  it found no loop to vectorize")
    if len(notes) > REPORT_LINES:
        lines.append(f"  and {len(notes) - REPORT_LINES} more")
    return "\n".join(lines)


def profile_calls(rounds: HostRounds, candidate: Process, sizes: Sizes, context: GradeContext) -> str:
    """Sample further calls of the candidate with perf, and return its report. They count for nothing in the grade."""
    perf = shutil.which("perf")
    if not perf:
        return "perf: not installed on the judge's machine."
    # perf starts its command once it is sampling, and stops when that ends. `cat` ends with its input.
    record = [perf, "record", "-q", "-N", "-B", "-e", "cpu-clock:u", "-F", "4000", "-o", "perf.data"]
    record += ["-p", str(candidate.pid), "--", "sh", "-c", "echo; exec cat"]
    pipe = subprocess.PIPE
    with context.toolkit.sandbox.folder() as folder, timing(context.lane):
        with subprocess.Popen(record, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as recorder:
            assert recorder.stdout is not None
            is_sampling = bool(recorder.stdout.readline())
            calls = _call_repeatedly(rounds, sizes) if is_sampling else 0
            _, complaint = recorder.communicate()
        if not calls:
            return f"perf: does not work on the judge's machine: {_one_line(complaint)}"
        return f"perf, share of samples over {calls} calls:\n{_summarize(perf, folder, candidate.policy, context)}"


def _call_repeatedly(rounds: HostRounds, sizes: Sizes) -> int:
    """Call the candidate until perf has samples enough, and return the number of calls."""
    draw = rounds.reference.draw(sizes, rounds.seeds.of("profile"))
    calls = 0
    spent_ns = 0
    while spent_ns < SAMPLED_NS and calls < MOST_CALLS:
        spent_ns += rounds.call_candidate(draw)
        calls += 1
    return calls


def _summarize(perf: str, folder: Path, worker: Policy, context: GradeContext) -> str:
    """Return the symbols with the most samples. perf runs in the sandbox, since it parses the submission's library."""
    policy = Policy(
        folder=folder,
        cores=worker.cores,
        memory_bytes=4096 * MIB,
        readable=(worker.folder, *worker.readable, *installation(Path(perf))),
        environment={"PATH": "/usr/bin:/bin"},
        may_fork=True,
    )
    command = [perf, "report", "-i", "perf.data", "-f", "--stdio", "-q", "--sort", "dso,symbol", "--percent-limit", "1"]
    with context.toolkit.sandbox.start(command, policy, context.isolation) as process:
        turn = process.turn(PERF_LIMIT_S)
        output = process.output(head=True)
    rows = PERF_ROW.findall(output)
    if turn.event is not Event.EXITED or not rows:
        return f"  none: {_one_line(output) or 'the calls were too short'}"
    return "\n".join(f"  {share:>7}  {symbol[:100]}  ({library})" for share, library, symbol in rows[:MOST_SYMBOLS])


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300]
