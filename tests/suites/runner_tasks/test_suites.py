"""Adding, checking and searching suites whose tasks have runners."""

import json

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.judge.backends.runner.spec import initial_source, read_spec
from hpcbench.suites.aiter.held_out import folder_sha256
from hpcbench.suites.aiter.receipts import best_speedup
from hpcbench.suites.common.interface import CheckRequest
from hpcbench.suites.common.runner_tasks.checking import check
from hpcbench.suites.common.runner_tasks.drafting import read_files
from hpcbench.suites.overlap import find_overlap
from tests.suites.runner_tasks.support import FILES, SLOW_C, SLOW_PY, add, arena, geak, held_out, row, sha256, write
from tests.support import hpcbench, hpcbench_json


def reasons(index):
    return {each.task: each.reason for each in index.skipped}


def test_broken_rows_are_reported_with_their_lines_and_sound_tasks_load(tmp_path):
    rows = [
        row("sound"),
        '{"task_id": "cut',
        row("newer", schema_version="geak_kernel_held_out_eval_v2"),
        row("outside", initial_source={"path": "../elsewhere.c", "sha256": sha256(SLOW_C)}),
        json.dumps(row("../climbs")),
        row("other_source", source="other"),
        row("tampered"),
        row("smuggled"),
        row("linked"),
        json.dumps(row("sound")),
        "[1]",
        row("last"),
    ]
    root = held_out(tmp_path / "set", rows)
    write(tmp_path, {"elsewhere.c": SLOW_C})
    write(root / "artifacts/kernel", {"tampered/initial/scripts/task_runner.py": "", "smuggled/initial/json.py": ""})
    (root / "artifacts/kernel/linked/initial/data").symlink_to(tmp_path / "elsewhere.c")
    sums = (root / "checksums.sha256").read_text().splitlines()
    tampered = next(at for at, line in enumerate(sums, 1) if "tampered/initial/scripts" in line)
    extra = ["nonsense", f"{sha256('')}  ../elsewhere.c", f"{sha256('')}  manifest.json"]
    write(root, {"checksums.sha256": "\n".join(sums + extra)})

    index, kernels = add(tmp_path, "aiter", root)

    assert [each.id for each in kernels] == ["s_sound", "s_last"]
    assert initial_source(kernels[0]) == SLOW_C and kernels[0].manifest.origin.eval_only
    expected = {
        "line 2": "kernel.jsonl:2: not valid JSON",
        "newer": 'kernel.jsonl:3: schema_version: "geak_kernel_held_out_eval_v2" is not allowed',
        "outside": 'kernel.jsonl:4: "../elsewhere.c" leaves the suite',
        "../climbs": "kernel.jsonl:5: task_id",
        "other_source": "kernel.jsonl:6: initial_source.sha256",
        "tampered": f"checksums.sha256:{tampered}: artifacts/kernel/tampered/initial/scripts/task_runner.py has",
        "smuggled": "json.py is not in checksums.sha256",
        "linked": '"data" leaves the task',
        "line 10": 'kernel.jsonl:10: the task_id "sound" is used by an earlier row',
        "line 11": "kernel.jsonl:11: expected a mapping",
        f"checksums.sha256 line {len(sums) + 1}": "expected a SHA-256",
        f"checksums.sha256 line {len(sums) + 2}": "leaves the suite",
        "manifest.json": f"checksums.sha256:{len(sums) + 3}: manifest.json is missing",
    }
    found = reasons(index)
    assert found.keys() == expected.keys()
    assert {task: found[task] for task, part in expected.items() if part not in found[task]} == {}


def test_a_row_may_name_its_folder_and_that_folders_checksum(tmp_path):
    folder = "artifacts/kernel/one/initial"
    whole = folder_sha256(read_files(held_out(tmp_path / "first", [row("one")]) / folder))
    root = held_out(tmp_path / "set", [row("one", initial_source={"path": folder, "sha256": whole})])
    assert read_spec(add(tmp_path, "aiter", root)[1][0]).kernel == "kernel.c"


def test_a_set_with_no_checksums_is_refused(tmp_path):
    (held_out(tmp_path / "set", [row("one")]) / "checksums.sha256").unlink()
    with pytest.raises(UserError, match=r"checksums\.sha256: cannot read it"):
        add(tmp_path, "aiter", tmp_path / "set")


def test_tasks_are_selected_by_language_and_operator_and_shown(tmp_path):
    rows = [row("a"), row("b", language="opus"), row("c", language="opus", operator="rms-norm")]
    root = held_out(tmp_path / "set", rows)
    assert [each.id for each in add(tmp_path, "aiter", root, languages=["opus"], operators=["scale"])[1]] == ["s_b"]
    with pytest.raises(UserError, match='Did you mean "rms_norm"'):
        add(tmp_path, "aiter", root, operators=["scale", "rms_nrom"])
    add(tmp_path, "aiter", root)
    counts = hpcbench_json("suite", "show", "s", cwd=tmp_path)["counts"]
    assert (counts["language"], counts["operator"]) == ({"c": 1, "opus": 2}, {"scale": 2, "rms_norm": 1})
    assert hpcbench("kernels", "show", "s_b", "--stub", cwd=tmp_path).stdout == SLOW_C
    assert "suite check s" in hpcbench("kernels", "check", "s_a", cwd=tmp_path, code=2).stderr


def test_arena_tasks_that_cannot_be_graded_are_listed_with_the_reason(tmp_path):
    root = arena(tmp_path / "a")
    arena(root, "translated", task_type="torch2hip")
    arena(root, "timeless", config="compile_timeout: soon\n")
    for task, kernel in (("itself", "scripts/task_runner.py"), ("outside", "../scale/source/scale.py")):
        config = arena(root, task) / f"tasks/cpu/{task}/config.yaml"
        config.write_text(config.read_text().replace("source/scale.py", kernel))
    write(root, {"tasks/cpu/scale/build/performance_report.json": "[]"})
    index, (kernel,) = add(tmp_path, "aiter", root)
    found = reasons(index)
    assert "config.yaml:1: task_type: there is no initial source in hip" in found["cpu/translated"]
    assert "config.yaml:1: compile_timeout" in found["cpu/timeless"]
    assert "its own runner" in found["cpu/itself"] and "not a file inside" in found["cpu/outside"]
    assert read_spec(kernel).imports == ("numpy",) and not (kernel.folder / "task/build").exists()


@pytest.mark.parametrize(
    ("name", "text", "language", "device"),
    [
        ("kernel.cu", "#include <hip/hip_runtime.h>\n", "hip", "gpu"),
        ("kernel.cu", "__global__ void k() {}\n", "cuda", "gpu"),
        ("kernel.py", "import triton\n", "triton", "gpu"),
        ("kernel.py", "import torch\nx = torch.ones(1, device='cuda')\n", "python", "gpu"),
    ],
)
def test_a_geak_tasks_language_is_read_from_its_kernel(tmp_path, name, text, language, device):
    commandment = (FILES / "COMMANDMENT.md").read_text().replace("`kernel.c`", f"`{name}`")
    write(geak(tmp_path / "g"), {f"scale/{name}": text, "scale/COMMANDMENT.md": commandment, "bad/COMMANDMENT.md": ""})
    index, (kernel,) = add(tmp_path, "geak", tmp_path / "g")
    assert (kernel.manifest.languages, kernel.manifest.devices) == ((language,), (device,))
    assert 'add a section "## Setup"' in reasons(index)["bad"]


def checked(home, suite_format, root):
    checking = CheckRequest(workspace=Workspace.find(home), grading=Grading(threads=1))
    return {each.kernel: each for each in check(add(home, suite_format, root)[1], checking)}


def test_check_passes_a_sound_runner_and_refuses_one_that_takes_any_finite_output(tmp_path):
    sound = checked(tmp_path, "geak", geak(tmp_path / "g"))["s_scale"]
    assert (sound.status, sound.inputs, sound.zeros_pass, sound.empty_passes) == ("ok", "fixed", False, False)
    runner = (FILES / "held_out_runner.py").read_text().replace("== [3 * i for i in range(n)]", "< [float('inf')]")
    weak = checked(tmp_path, "aiter", held_out(tmp_path / "h", [row("one")], runner=runner))["s_one"]
    assert (weak.status, weak.zeros_pass, weak.empty_passes) == ("refused", True, True)


def test_check_does_not_take_a_mutant_that_fails_to_build_for_one_that_was_noticed(tmp_path):
    source = SLOW_C + "struct pair { int a, b; };\nvoid put(struct pair *out, struct pair one) { out[0] = one; }\n"
    runner = (FILES / "held_out_runner.py").read_text().replace("== [3 * i for i in range(n)]", "< [float('inf')]")
    runner = runner.replace('if sys.argv[1] == "compile":', 'if sys.argv[1] == "compile":\n    sys.exit()\nelse:')
    runner = runner.replace("sys.exit(subprocess.call(", "(subprocess.check_call(")
    weak = checked(tmp_path, "aiter", held_out(tmp_path / "h", [row("one", source)], source, runner))["s_one"]
    assert (weak.status, weak.detail) == ("refused", "Its runner passes a perturbed output.")


@pytest.mark.parametrize(("speedup", "ratio", "best"), [(1, 0.89, 0.89), (0.5, 0.6, 0.5), (1, 1.2, 1), (3, 2.9, 3)])
def test_a_receipt_does_not_round_a_loss_up_to_fast(speedup, ratio, best):
    assert best_speedup(speedup, ratio) == best


def test_check_perturbs_python_outputs_and_says_what_it_could_not_run(tmp_path):
    root = arena(tmp_path / "a")
    arena(root, "wrong", SLOW_PY.replace("3 *", "2 *"))
    arena(root, "lacking", f"import absent_library\n{SLOW_PY}")
    arena(root, "gpu", task_type="triton2triton", config="supported_archs: [gfx1]\n")
    found = checked(tmp_path, "aiter", root)
    statuses = {kernel.removeprefix("s_cpu_"): each.status for kernel, each in found.items()}
    assert statuses == {"scale": "ok", "wrong": "refused", "lacking": "unchecked", "gpu": "unchecked"}
    assert found["s_cpu_scale"].zeros_pass is False and "an output differs" in found["s_cpu_wrong"].detail
    assert "absent_library" in found["s_cpu_lacking"].detail


RESPACED_C = "/* mine */\n" + SLOW_C.replace("    ", "\t").replace(";\n", "; // it's so\n")
RESPACED_PY = '"""Mine."""\n' + SLOW_PY.replace("\n\n", "  # it's so\n")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"input": {"parent_source": {"kernel.c": SLOW_C}}}, {"c_one": "sha256"}),
        ({"source_sha256": sha256(SLOW_PY)}, {"py_cpu_scale": "sha256"}),
        ({"a": RESPACED_C, "b": [RESPACED_PY]}, {"c_one": "normalized", "py_cpu_scale": "normalized"}),
        ({"messages": [{"content": f"It's slow:\n```c\n{RESPACED_C}```\nWhy?"}]}, {"c_one": "normalized"}),
        ({"content": f"Context:\n{json.dumps({'source': SLOW_PY})}\nGo."}, {"py_cpu_scale": "sha256"}),
        ({"a": SLOW_C.replace("24", "25"), "b": SLOW_PY.replace("3", "4"), "c": "# nothing"}, {}),
    ],
)
def test_overlap_is_found_by_checksum_and_without_comments_and_spacing(tmp_path, value, expected):
    kernels = add(tmp_path, "aiter", held_out(tmp_path / "h", [row("one")]), "c")[1]
    kernels += add(tmp_path, "aiter", arena(tmp_path / "a"), "py")[1]
    result = find_overlap(kernels, [write(tmp_path, {"t.jsonl": f"{{}}\n{json.dumps(value)}\n"}) / "t.jsonl"])
    assert {each.kernel: each.by for each in result.matches} == expected
    assert all(each.where.endswith("t.jsonl:2") for each in result.matches) and result.rows == 2


def test_overlap_is_not_ruled_out_while_a_row_is_unreadable(tmp_path):
    add(tmp_path, "aiter", held_out(tmp_path / "h", [row("one")]))
    write(tmp_path, {"clean.jsonl": "{}\n", "cut.jsonl": '{}\n{"a": \n'})
    assert "0 of 1 kernels" in hpcbench("suite", "overlap", "s", "clean.jsonl", cwd=tmp_path).stdout
    assert "cut.jsonl:2: not valid" in hpcbench("suite", "overlap", "s", "cut.jsonl", cwd=tmp_path, code=1).stdout
