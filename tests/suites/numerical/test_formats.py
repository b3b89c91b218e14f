"""NPBench and HPCAgent-Bench, from a user's copy to grades."""

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Kind, Language, Preset, SuiteFormat, Track
from hpcbench.judge.local import local_judge
from hpcbench.judge.statement.signatures import signature
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Symbol
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.adding import add_suite
from hpcbench.suites.common.interface import Adaptation, CheckRequest
from hpcbench.suites.common.native import checking as native
from tests.suites.numerical.tasks import hpcagent, npbench, write, write_hpcagent, write_npbench

BODIES = {
    "steps": "*result2 = *x > .5; for (int i = 1; i < N; i++) result1[i-1] = x[i] - x[i-1], *result2 += x[i] > .5;",
    "counting": "for (int i = 0; i < N; i++) x[i] += 1;",
    "mixed": "for (int i = 0; i < 2 * N; i++) result[i] = float_[i / 2] ? 0 : new_[i] * register_;",
    "gather": "for (int i = 0; i < N; i++) y[i] = a * x[at[i]];",
    "shifted": "for (int i = 0; i < N; i++) moved[i] = x[i] + shift;",
}


def in_c(kernel, body=None):
    body = body or BODIES[kernel.manifest.origin.task]
    return f"#include <stdint.h>\n{signature(kernel, Language.C)} {{ {body} }}\n"


def add(root, suite_format, path, **options):
    index = add_suite(
        Workspace(root, root), SuiteFormat(suite_format), Adaptation(suite=suite_format, path=path, **options)
    )
    kernels = {each.task: load_kernel(next(root.glob(f"suites/*/*/{each.kernel}"))) for each in index.kernels}
    return kernels, {each.task: each.note for each in index.kernels} | {
        each.task: each.reason for each in index.skipped
    }


def write_broken(root):
    numpy, agent = root / "numpy", root / "agent"
    npbench(numpy, "writes", "return x", f"open({str(root / 'escaped')!r}, 'w')")
    npbench(numpy, "hangs", "while True: pass")
    npbench(numpy, "greedy", "return np.ones(2**32)")
    npbench(numpy, "syntax", "return (")
    npbench(numpy, "leaves", "return x", relative_path="../../../agent")
    npbench(numpy, "orphan", "return x", args=["x", "y"])
    npbench(numpy, "misnamed", "x += 1; return 2 * x", output_args=["y"])
    npbench(numpy, "wordy", "return 'text'")
    npbench(numpy, "rigid", "return -x", "return np.random.default_rng().random(10**5)")
    write(numpy, "bench_info/cut.json", '{\n "benchmark": {\n')
    write(root, "secret.json", "{}")
    (numpy / "bench_info/linked.json").symlink_to(root / "secret.json")
    hpcagent(agent, "shapeless", "x", "x += 1", {"arrays": {"x": "(N,"}}, ["x"])
    hpcagent(agent, "complex", "x", "x += 1", {"arrays": {"x": {"shape": "(N,)", "dtype": "complex128"}}}, ["x"])
    hpcagent(agent, "sparse", "x", "x += 1", {}, ["x"], sparse_layouts={"A": {}})
    write(agent, "hpcagent_bench/benchmarks/extras/astray/astray.yaml", "name: astray\n")
    write(agent, "hpcagent_bench/benchmarks/machine_learning/torn/torn.yaml", "name: torn\ninit: [\n")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("numerical")


@pytest.fixture(scope="module")
def added(root):
    write_broken(root)
    first = add(root, "npbench", write_npbench(root / "numpy"), max_bytes=40_000, timeout=3)
    second = add(root, "hpcagent", write_hpcagent(root / "agent"))
    return first[0] | second[0], first[1] | second[1]


@pytest.fixture(scope="module")
def kernels(added):
    return added[0]


@pytest.fixture(scope="module")
def judge(kernels):
    with local_judge(list(kernels.values()), Grading(preset=Preset.M, threads=1)) as judge:
        yield judge


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("writes", "Its code raised"),
        ("hangs", "took longer than 3 s"),
        ("greedy", "MemoryError"),
        ("syntax", "syntax_numpy.py:3: not valid Python"),
        ("leaves", "leaves.json:4: benchmark.relative_path"),
        ("linked", "leaves the suite's folder"),
        ("orphan", '"y" is neither a parameter nor made by the initialiser'),
        ("misnamed", 'output_args names "y", which kernel() neither takes nor returns'),
        ("astray", "astray.yaml: it is in no track"),
        ("wordy", "result is a str"),
        ("rigid", "more than --max-mb"),
        ("cut", "cut.json:3: not valid JSON"),
        ("shapeless", "shapeless.yaml:10: init.arrays.x"),
        ("complex", "init.arrays.x: only reals"),
        ("sparse", "it takes a SciPy matrix"),
        ("torn", "torn.yaml:3: not valid YAML"),
    ],
)
def test_a_broken_task_is_skipped_with_its_reason(added, root, task, reason):
    assert task not in added[0] and reason in added[1][task]
    assert not (root / "escaped").exists()


def test_every_sound_task_passes_the_check(kernels):
    checks = native.check(list(kernels.values()), CheckRequest(workspace=Workspace.find(), grading=Grading()))
    found = {each.kernel.partition("_")[2]: (each.status, each.inputs, each.detail) for each in checks}
    seeded = dict.fromkeys(("steps", "formula", "mixed", "tall", "gather", "pairs", "shifted"), ("ok", "seeded", ""))
    assert found == seeded | {"counting": ("ok", "fixed", "")}


def test_each_protocol_has_a_tag(added, root):
    catalog = Catalog(Workspace(root, root))
    assert [each.id for each in catalog.tag("npbench-fixed")] == ["npbench_counting"]
    assert len(catalog.tag("npbench-seeded")) == 4 and "hpcagent-fixed" not in catalog.tags


def test_sizes_vary_only_where_the_code_allows(kernels):
    assert kernels["steps"].manifest.args["result1"].shape == ("N - 1",)
    assert kernels["steps"].manifest.symbols == {"N": Symbol(min=4)}
    assert kernels["pairs"].manifest.symbols == {"N": Symbol(min=4, multiple_of=2)}
    assert all(rule.fixed for rule in kernels["tall"].manifest.symbols.values())


def test_each_difference_from_the_suite_is_noted(added):
    kernels, notes = added
    assert kernels["steps"].sizes(Preset.M) == {"N": 2500} and "M is scaled down: N 4000 to 2500" in notes["steps"]
    assert "M has the sizes of S" in notes["tall"]
    assert "moved by up to 1%" in notes["formula"]
    assert "It changes spare" in notes["gather"] and not notes["pairs"]


@pytest.mark.parametrize("task", BODIES)
def test_an_answer_in_c_gets_a_final_grade_under_its_protocol(judge, kernels, task):
    grade = judge.grade(kernels[task], Source(language="c", source=in_c(kernels[task])), Kind.FINAL)
    assert (grade.status, grade.protocol) == ("ok", "fixed-cpu2" if task == "counting" else "mw4x5-cpu2"), grade.detail


def test_the_suite_s_formula_is_no_answer(judge, kernels):
    source = in_c(kernels["formula"], "for (int i = 0; i < N; i++) x[i] = 1.0 * i / N * i / N;")
    assert judge.grade(kernels["formula"], Source(language="c", source=source), Kind.SCORE).status == "wrong"


@pytest.mark.full
def test_a_mistake_in_the_wrapping_shows(tmp_path):
    kernels, _ = add(tmp_path, "npbench", write_npbench(tmp_path / "copy"), tasks=["mixed"])
    file = kernels["mixed"].reference_py
    file.write_text(file.read_text().replace('float_.view("bool")', "float_"))
    (checked,) = native.check([kernels["mixed"]], CheckRequest(workspace=Workspace.find(), grading=Grading()))
    assert checked.status == "refused" and "against the suite's own output" in checked.detail


def test_tasks_of_one_name_are_all_listed(tmp_path):
    for track in Track:
        write(tmp_path, f"hpcagent_bench/benchmarks/{track}/same/same.yaml", "init: [")
    assert len(add(tmp_path, "hpcagent", tmp_path)[1]) == len(Track) > 2


def test_a_length_that_two_sizes_bound_holds_at_every_preset(tmp_path):
    sizes = {"S": {"steps": 20, "N": 500, "float": 8}, "M": {"steps": 20, "N": 5000, "float": 50}}
    init = "return np.random.default_rng(7).random(N)[:float]"
    npbench(tmp_path, "head", "return steps * x", init, args=["x", "steps"], parameters=sizes)
    kernel = add(tmp_path, "npbench", tmp_path)[0]["head"]
    assert kernel.manifest.args["x"].shape == ("min(N, float_)",)
    assert [
        each.status for each in native.check([kernel], CheckRequest(workspace=Workspace.find(), grading=Grading()))
    ] == ["ok"]


def test_a_preset_at_which_an_array_loses_an_axis_is_noted(tmp_path):
    npbench(tmp_path, "flat", "return 2 * x", parameters={"S": {"N": 40}, "M": {"N": None}})
    assert "M has the sizes of S" in add(tmp_path, "npbench", tmp_path)[1]["flat"]


@pytest.mark.parametrize("suite_format", ["npbench", "hpcagent"])
def test_another_folder_is_refused(tmp_path, suite_format):
    with pytest.raises(UserError, match="Give the top folder"):
        add(tmp_path, suite_format, tmp_path)


@pytest.mark.full
def test_an_experiment_over_both_formats_gives_a_paired_table(lab):
    kernels = add(lab.root, "npbench", write_npbench(lab.root / "numpy"), tasks=["steps", "counting"])[0]
    kernels |= add(lab.root, "hpcagent", write_hpcagent(lab.root / "agent"), tasks=["gather"])[0]
    lab.experiment(study="npbench", models=["scripted"])
    assert "different protocols" in lab.command("plan", "x", code=2).stderr
    lab.write("tags/tiny.txt", "npbench-seeded\nhpcagent\n")
    submits = {
        kernel.id: [{"call": "write", "arguments": {"source": in_c(kernel)}}, {"call": "submit"}, {"say": "done"}]
        for kernel in kernels.values()
    }
    lab.script(lambda kernel: [{"say": "done"}], [{"when": f"Kernel: {k}\n", "replies": r} for k, r in submits.items()])
    pairs = [{"vary": "variant", "control": "default"}]
    lab.experiment(models=["scripted"], variants={"default": {}, "hot": {"temperature": 1}}, pairs=pairs)
    lab.submit()
    lab.assert_complete(4)
    measured = set(lab.answers().groupby(["suite", "protocol"]).groups)
    assert measured == {("npbench", "mw4x5-cpu2"), ("hpcagent", "mw4x5-cpu2")}
    assert {row["n"] for row in lab.json("paired", "x") if row["leg"] == "speed"} == {2}
