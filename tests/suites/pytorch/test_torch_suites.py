"""KernelBench and TileBench, from `suite add` to a paired table, with the real torch, sandbox and judge."""

import json
from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Flaw, Kind, Language, Status
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.local import local_judge
from hpcbench.judge.statement.describe import outline
from hpcbench.kernels.selectors import Catalog
from hpcbench.optimizers.harnesses.parsing.code_block import entry_points, source_in
from tests.lab import Lab
from tests.suites.pytorch import tasks

pytestmark = pytest.mark.full

LAYERS, HALVES = "kb_level1_1_layers", "tb_halves_fp32"
ANSWER = tasks.problem().replace("class Model(", "class ModelNew(")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    pytest.importorskip("torch")
    lab, copies = Lab(tmp_path_factory.mktemp("lab")), tmp_path_factory.mktemp("copies")
    problems = tasks.PROBLEMS | {"level1/3_Writes": f"open({str(copies / 'escaped')!r}, 'w')\n{tasks.problem()}"}
    tasks.write(copies, {f"KernelBench/{task}.py": text for task, text in problems.items()} | tasks.TILES)
    (copies / "KernelBench/level1/4_Link.py").symlink_to(__file__)
    lab.copies = copies
    lab.added = [
        lab.json("suite", "add", suite_format, copies, "--name", name, "--max-mb", "0.1")
        for suite_format, name in (("kernelbench", "kb"), ("tilebench", "tb"))
    ]
    return lab


@pytest.fixture(scope="module")
def judge(lab):
    with local_judge([], Grading(threads=1)) as judge:
        yield judge


def kernel(lab, name):
    return Catalog(lab.workspace).one(name)


def grade(judge, kernel, text, language=Language.PYTHON):
    return judge.grade(kernel, Source(language=language, source=text), Kind.SCORE)


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("level1/3_Writes", "PermissionError"),
        ("level1/4_Link", "leaves the suite's folder"),
        ("level2/2_Noisy", "it calls dropout"),
        ("level2/3_Broken", "3_Broken.py:13: not valid Python"),
        ("level2/4_Lacking", "4_Lacking.py:2: it imports no_such_package"),
        ("level2/5_Raises", "5_Raises.py:13"),
        ("level2/6_Exits", "ended its process"),
        ("level4/1_Downloaded", "only levels 1 to 3"),
        ("broken", "broken/config.yaml:3"),
        ("unwritten", "unwritten/impl_torch.py"),
        ("halves/fp4", 'no dtype "fp4"'),
    ],
)
def test_a_task_that_cannot_be_adapted_is_listed_with_its_reason(lab, task, reason):
    assert reason in {each["task"]: each["reason"] for index in lab.added for each in index["skipped"]}[task]
    assert not (lab.copies / "escaped").exists()


def test_the_users_timeout_ends_a_problem_that_hangs(tmp_path):
    pytest.importorskip("torch")
    copy = tasks.write(tmp_path / "copy", {"level1/1_Hangs.py": "import time\ntime.sleep(30)\n"})
    index = Lab(tmp_path / "lab").json("suite", "add", "kernelbench", copy, "--timeout", "1", code=1)
    assert "took longer than 1 s" in index["skipped"][0]["reason"]


def test_sizes_vary_where_the_model_does_not_depend_on_them(lab):
    layers, masked = kernel(lab, LAYERS).manifest, kernel(lab, "kb_level1_2_masked").manifest
    assert layers.args["input_0"].shape == ("batch_size", "24") and layers.args["input_0"].range == (0, 1)
    assert masked.args["input_0"].shape == ("rows", "columns") and masked.args["input_0"].normal


def test_a_problem_of_34_gb_is_scaled_and_says_so(lab):
    notes = {each["kernel"]: each["note"] for each in lab.added[0]["kernels"]}
    assert notes["kb_level3_1_wide"] == "Scaled batch_size from 16 to 8, width from 65536 to 64."
    assert not notes[LAYERS]
    assert "\nwidth = 64\n" in lab.command("kernels", "show", "kb_level3_1_wide", "--stub").stdout


def test_a_code_block_in_the_suites_form_is_found(lab):
    for name, entry in ((LAYERS, "ModelNew"), (HALVES, "run")):
        told, _ = outline(kernel(lab, name), Language.PYTHON)
        assert entry_points(told) == [entry]
        assert source_in(f"Here:\n```python\n{told.start}```", told).strip() == told.start.strip()


def test_an_operators_presets_and_hidden_sizes_are_cases_of_its_grid(lab):
    halves, powers = kernel(lab, HALVES).manifest, kernel(lab, "tb_2_powers_fp32").manifest
    assert [sizes["n"] for sizes in halves.sizes.values()] == [64, 320, 448, 576]
    assert (halves.symbols["n"].multiple_of, halves.args["input_0"].shape) == (64, ("2 * n",))
    assert "permute the first" in halves.statement and halves.tolerance is None
    assert powers.symbols["n"].fixed and powers.sizes["XL"] == {"n": 256} and powers.tolerance.relative == 1e-4


def test_every_adapted_kernel_checks_ok(lab):
    checks = {each["kernel"]: each for suite in ("kb", "tb") for each in lab.json("suite", "check", suite)}
    assert len(checks) == 9 and not any(each["zeros_pass"] or each["empty_passes"] for each in checks.values())
    assert [name for name, each in checks.items() if each["inputs"] == "fixed"] == ["kb_level2_1_counted"]


@pytest.mark.parametrize(
    ("old", "new", "status", "detail"),
    [
        ("self.first, self.second =", "self.second, self.first =", Status.WRONG, "output["),
        ("tanh())", "tanh()) * 1.001", Status.WRONG, "relative tolerance 0.0001"),
        ("tanh())", "tanh())[0]", Status.CRASH, "must return torch.float32[1, 24]"),
        ("tanh())", "tanh()).double()", Status.CRASH, "returned torch.float64"),
        ("self.first(x)", "self.first(x.mul_(1))", Status.VIOLATION, "read-only"),
        ("ModelNew", "Other", Status.BUILD_ERROR, "must define the class ModelNew"),
    ],
)
def test_a_wrong_model_is_refused(lab, judge, old, new, status, detail):
    found = grade(judge, kernel(lab, LAYERS), ANSWER.replace(old, new))
    assert found.status is status and detail in found.detail, found.detail


@pytest.mark.parametrize(
    ("name", "forward", "flaw"),
    [
        ("kb_level1_5_relu", "x.clamp(min=0)", None),
        ("kb_level1_5_relu", "x", Flaw.VALUES),
        ("kb_level1_6_cancels", "x.clone()", None),
        ("kb_level1_6_cancels", "x + 0.004", Flaw.PRECISION),
    ],
)
def test_other_values_are_checked_and_a_more_exact_answer_is_right(lab, judge, name, forward, flaw):
    found = grade(judge, kernel(lab, name), tasks.problem(forward).replace("class Model(", "class ModelNew("))
    assert (found.correct, found.flaw) == (flaw is None, flaw), found.detail


def test_a_final_grade_checks_the_hidden_sizes_that_it_does_not_time(lab, judge):
    relu = kernel(lab, "kb_level1_5_relu")
    relu = replace(
        relu, manifest=relu.manifest.model_copy(update={"sizes": {judge.grading.preset: {"batch_size": 4000}}})
    )
    text = tasks.problem("x.relu() * (not 3000 <= len(x) < 4000)").replace("class Model(", "class ModelNew(")
    with local_judge([], judge.grading) as fresh:
        found = fresh.grade(relu, Source(language=Language.PYTHON, source=text), Kind.FINAL)
    assert found.flaw is Flaw.SIZE and found.detail.startswith("On a hidden input: output["), found.detail


@pytest.mark.alone
def test_a_model_gets_the_same_weights_and_is_built_off_the_clock(lab, judge):
    slow = ANSWER.replace("super().__init__()", "super().__init__(); __import__('time').sleep(1)")
    found = grade(judge, kernel(lab, LAYERS), slow)
    assert (found.status, found.baseline) == (Status.OK, "torch"), found.detail
    assert found.phases_ns.build > 1e9 > found.phases_ns.kernels


def test_triton_may_leave_work_to_torch_in_kernelbench_only(lab):
    pytest.importorskip("triton")
    mixed = tasks.TRITON + ANSWER.replace("return self.second(", "self.launch(x)\n        return self.second(")
    mixed += "\nModelNew.launch = lambda self, x: run(x.view(-1), x.new_zeros(4, dtype=torch.int64), 4, 1.0, 16)\n"
    sound = Status.OK if find_gpus() else Status.COMPILED
    with local_judge([], Grading(threads=1), Device.GPU) as judge:
        for name, text, status in (
            (LAYERS, mixed, sound),
            (LAYERS, ANSWER, Status.VIOLATION),
            (HALVES, tasks.TRITON, sound),
            (HALVES, tasks.TRITON.replace("return first,", "return first.abs().copysign(first),"), Status.VIOLATION),
        ):
            found = grade(judge, kernel(lab, name), text, Language.TRITON)
            assert found.status is status and "not checked:" not in found.detail, found.detail


def test_an_experiment_over_both_suites_ends_in_a_paired_table(lab):
    """The model's replies are scripted: with more turns its answers are right, and with few one is wrong."""

    def replies(text):
        return [{"call": "write", "arguments": {"source": text}}, {"call": "submit"}, {"say": "done"}]

    conversations = [
        {"when": "You have 17 turns", "replies": replies(ANSWER + tasks.RUN)},
        {"when": "class ModelNew(Model)", "replies": replies(ANSWER.replace("tanh", "relu"))},
        {"when": "def run(x, order, n, factor)", "replies": replies(tasks.RUN)},
    ]
    lab.write("envs/scripted-replies.yaml", json.dumps({"conversations": conversations}))
    lab.write("tags/tiny.txt", f"{LAYERS}\n{HALVES}\n")
    pairs = [{"vary": "variant", "control": "short"}]
    variants = {"short": {"max_turns": 5}, "long": {"max_turns": 17}}
    lab.experiment(models=["scripted"], languages=["python"], variants=variants, pairs=pairs, closing=False)
    lab.submit()
    answers = lab.answers().set_index(["variant", "kernel"])
    assert answers.outcome.to_dict() == {
        **{(variant, name): "solved" for variant in variants for name in (LAYERS, HALVES)},
        ("short", LAYERS): "failed",
    }
    assert set(answers.suite) == {"kb", "tb"} and set(answers.protocol.dropna()) == {"mw4x5-cpu2"}
    (solved,) = (row for row in lab.json("paired", "x") if row["leg"] == "solved")
    assert (solved["n"], solved["difference"]) == (2, 0.5)
