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
SAMPLED_NS = 200_000_000
MOST_CALLS = 200
PERF_LIMIT_S = 20


def vectorization_report(source: Source, context: GradeContext) -> str:
    toolchain = LANGUAGES[source.language]
    if toolchain.compiler is None or toolchain.added:
        return f"Vectorization: there is no report for {source.language}."
    compiler = host_compiler(source.language, context.grading)
    if compiler.is_clang:
        remarks = ("-Rpass=loop-vectorize", "-Rpass-missed=loop-vectorize", "-Rpass-analysis=loop-vectorize")
        text = compile_for_host(source, context, LIBRARY, (*LINK_FLAGS, *remarks)).messages
    else:
        flags = (*LINK_FLAGS, f"-fopt-info-vec-optimized-missed={REPORT}")
        text = compile_for_host(source, context, REPORT, flags).product.decode(errors="replace")
    pattern = rf"^{re.escape(toolchain.filename)}:(\d+):\d+: +((?:optimized|missed|remark): .{{0,160}})"
    notes = sorted(dict.fromkeys(re.findall(pattern, text, re.MULTILINE)), key=lambda note: int(note[0]))
    lines = [f"  line {line}: {note.strip()}" for line, note in notes] or ["  it found no loop to vectorize"]
    more = [f"  and {len(lines) - REPORT_LINES} more"] if lines[REPORT_LINES:] else []
    return "\n".join([f"Vectorization, by {compiler.path.name}:", *lines[:REPORT_LINES], *more])


def profile_calls(rounds: HostRounds, candidate: Process, sizes: Sizes, context: GradeContext) -> str:
    """Samples further calls of the candidate, which count for nothing in its grade."""
    if not (perf := shutil.which("perf")):
        return "perf: not installed on the judge's machine."
    with context.toolkit.sandbox.folder() as folder, timing(context.lane):
        # perf starts its command once it is sampling, and stops when that ends. `cat` ends with its input.
        record = [perf, "record", "-q", "-N", "-B", "-e", "cpu-clock:u", "-F", "4000", "-o", "perf.data"]
        record += ["-p", str(candidate.pid), "--", "sh", "-c", "echo; exec cat"]
        pipe = subprocess.PIPE
        with subprocess.Popen(record, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as recorder:
            assert recorder.stdout is not None
            calls = spent = 0
            if recorder.stdout.readline():
                draw = rounds.reference.draw(sizes, rounds.seeds.of("profile"))
                while spent < SAMPLED_NS and calls < MOST_CALLS:
                    calls, spent = calls + 1, spent + rounds.call_candidate(draw)
            complaint = recorder.communicate()[1]
        if not calls:
            return f"perf: does not work on the judge's machine: {' '.join(complaint.split())[:300]}"
        return f"perf, share of samples over {calls} calls:\n{_summarize(perf, folder, candidate.policy, context)}"


def _summarize(perf: str, folder: Path, worker: Policy, context: GradeContext) -> str:
    """In the sandbox, since perf parses the submission's library."""
    readable = (worker.folder, *worker.readable, *installation(Path(perf)))
    environment = {"PATH": "/usr/bin:/bin"}
    policy = Policy(
        folder=folder,
        cores=worker.cores,
        memory_bytes=4096 * MIB,
        readable=readable,
        environment=environment,
        may_fork=True,
    )
    command = [perf, "report", "-i", "perf.data", "-f", "--stdio", "-q", "--sort", "dso,symbol", "--percent-limit", "1"]
    with context.toolkit.sandbox.start(command, policy, context.isolation) as process:
        turn, output = process.turn(PERF_LIMIT_S), process.output(head=True)
    rows = re.findall(r"^ *([\d.]+%) +(\S+) +\[\.\] +(.*?)[ -]*$", output, re.MULTILINE)
    if turn.event is not Event.EXITED or not rows:
        return f"  none: {' '.join(output.split())[:300] or 'the calls were too short'}"
    return "\n".join(f"  {share:>7}  {symbol[:100]}  ({library})" for share, library, symbol in rows[:15])
