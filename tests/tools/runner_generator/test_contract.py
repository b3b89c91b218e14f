"""COMMANDMENT.md, a runner's output, and the static checks."""

import ast

import pytest

from hpcbench.core.errors import UserError
from hpcbench.judge.backends.runner.geak import Mode, OutputError, parse_output
from hpcbench.suites.geak.task import find_task, parse_commandment
from hpcbench.tools.runner_generator.static_checks import CheckOutcome, check_tree

SECTIONS = ("Setup", "Correctness", "Benchmark", "Full Benchmark", "Profile")
FENCED = "".join(f"## {name}\n\nProse.\n\n```bash\necho {name}\n## a comment\n```\n" for name in SECTIONS)
SHAPES = "GEAK_SHAPES_USED=[0, (1, 2)]\n"
SOUND = """
FLAGS = "--correctness", "--profile", "--benchmark", "--full-benchmark", "--iterations", "GEAK_BENCHMARK_ITERATIONS"
"""


def test_both_forms_of_commandment_are_read():
    assert parse_commandment(FENCED).modes[Mode.FULL_BENCHMARK] == "echo Full Benchmark\n## a comment"
    bare = "".join(f"## {name.upper().replace(' ', '_')}\necho {name}\n" for name in SECTIONS)
    assert parse_commandment(bare).modes[Mode.FULL_BENCHMARK] == "echo Full Benchmark"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FENCED.replace("## Profile", "## Notes"), 'add a section "## Profile"'),
        (FENCED.replace("echo Correctness", ""), 'add a section "## Correctness"'),
        (FENCED + "## BENCHMARK\ntrue", 'a second "## BENCHMARK"'),
        (FENCED + "```", "never closed"),
    ],
)
def test_a_broken_commandment_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_commandment(text)


def test_output_gives_cases_and_latency():
    output = parse_output(f"noise\n{SHAPES}GEAK_RESULT_LATENCY_MS=1.5e-2\n", Mode.BENCHMARK)
    assert (output.shapes, output.latency_ms) == (("0", "(1, 2)"), 0.015)
    assert parse_output(SHAPES, Mode.CORRECTNESS).latency_ms is None


@pytest.mark.parametrize(
    "latency", ["0", "0.0000", "-1", "nan", "inf", "1e999", "", "1 ms", "1\nGEAK_RESULT_LATENCY_MS=1"]
)
def test_a_latency_that_shows_nothing_is_refused(latency):
    with pytest.raises(OutputError, match="GEAK_RESULT_LATENCY_MS"):
        parse_output(f"{SHAPES}GEAK_RESULT_LATENCY_MS={latency}", Mode.FULL_BENCHMARK)


@pytest.mark.parametrize("text", ["", "GEAK_SHAPES_USED=[]", "GEAK_SHAPES_USED=3", f"{SHAPES}unfinished{SHAPES}"])
def test_cases_must_be_listed_once(text):
    with pytest.raises(OutputError, match="GEAK_SHAPES_USED"):
        parse_output(text, Mode.CORRECTNESS)


def test_a_task_is_found_only_inside_its_folder(tmp_path):
    (folder := tmp_path / "task").mkdir()
    (folder / "check.py").write_text(SOUND)
    for path in (folder / "a.cu", tmp_path / "outside.cu"):
        path.write_text("__global__ void a() {}")
    task = find_task(folder)
    assert (task.kernel.name, task.runner.name) == ("a.cu", "check.py")
    (folder / "b.hip").write_text("__global__ void b() {}")
    with pytest.raises(UserError, match="2 files could be the kernel"):
        find_task(folder)
    (folder / "COMMANDMENT.md").write_text(f"Kernel: `../outside.cu`\n{FENCED}")
    with pytest.raises(UserError, match="not a file inside"):
        find_task(folder)


def alarms(source):
    return {each.check: each.outcome for each in check_tree(ast.parse(source), "r.py") if each.outcome != "passed"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("def run_profile():\n    torch.randn(size(1),\n device='cuda')", {"profile inputs": CheckOutcome.FAILED}),
        ("d = 'cuda'\ndef profile():\n    torch.zeros(1, device=d)", {"profile inputs": CheckOutcome.FAILED}),
        ("d = 'cpu'\ndef profile():\n    torch.zeros(1, device=d).to('cuda')", {}),
        ("def check():\n    torch.zeros(1, device='cuda')", {}),
        ("sys.path.insert(0, here)", {"paths": CheckOutcome.WARNING}),
        ("root = '/home/me/repo'", {"paths": CheckOutcome.WARNING}),
        ("# sys.path.insert(0, '/home/me')\nrocm = '/opt/rocm'", {}),
        ("close(a, b, atol=0.1)", {"tolerances": CheckOutcome.WARNING}),
        ("RTOL, ATOL = 1e-3, 1e-4 if wide else 1\ndef f(rtol=0.5): pass", {"tolerances": CheckOutcome.WARNING}),
        ("close(a, b, atol=2e-2)\ntotal = 0.5\nCODE_TOL = 1", {}),
    ],
)
def test_static_checks_read_code_and_not_text(line, expected):
    assert alarms(SOUND + line) == expected


def test_a_flag_in_a_docstring_is_not_a_mode():
    assert alarms('"--profile"' + SOUND.replace('"--profile", ', "")) == {"flags": CheckOutcome.FAILED}
    assert alarms(SOUND.replace('"--iterations", ', "")) == {"iterations": CheckOutcome.WARNING}
