"""What needs no torch: a problem's numbers, the rules of shapes, and TileBench's result files."""

import ast

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.paths import ResultPaths
from hpcbench.kernels.expression import extent
from hpcbench.suites.common.pytorch.probing import UnfitTaskError
from hpcbench.suites.common.pytorch.wrapping import fit_expression
from hpcbench.suites.kernelbench.problem import Problem
from hpcbench.tools.sweep.results.rows import add_row, read_rows
from hpcbench.tools.sweep.results.tilebench import export_results, import_results
from tests.support import hpcbench

STAMP = "20260101-000000"
LINES = [
    "params,dtype,torch_ms,triton_ms,cutile_ms,speedup_triton,speedup_cutile,triton_vs_cutile,tilelang_ms,"
    "speedup_tilelang,torch_nki_ms,nki_ms,speedup_nki",
    "K=512,fp32,0.0400,0.0200,0.0800,2.00,0.50,4.0000,0.0100,4.00,3.0000,2.0000,1.50",
    "K=512,fp8_e4m3fn,0.0300,,0.0100,,3.00,,0.0600,0.50,,,",
    '"K=1024, M=2",fp32,0.1000,0.012345,0.0500,8.10,2.00,4.0502,0.2000,0.50,8.0000,16.0000,0.50',
]


def problem(text):
    return Problem("p.py", text, ast.parse(text))


def test_scaling_changes_a_problems_numbers_and_nothing_else():
    old = problem("é = 'é'; a, b = 64, 2 * 16  # 64\nh = w = 32\nlayers = [128] * 16\np, on = 0.5, True\nc = a\n")
    assert old.numbers == {"a": 64, "b": 32, "h = w": 32, "layers[0]": 128}
    new = old.with_numbers({"a": 8, "b": 16, "h = w": 32, "layers[0]": 64})
    assert new.text == "é = 'é'; a, b = 8, 16  # 64\nh = w = 32\nlayers = [64] * 16\np, on = 0.5, True\nc = a\n"


def test_a_number_that_the_model_reads_is_no_size_symbol():
    model = "class Model:\n    def forward(self, x):\n        a = len(x)\n        return a + b\n"
    assert problem(
        f"{model}a = 1\nb = 2\nc = 3\nd = c\ndef get_inputs():\n    a, b, c\n"
    ).numbers_of_inputs_alone() == ["a"]


@pytest.mark.parametrize("rule", ["7", "n", "3 * n - 2", "n // 128", "5 * n * n", "(n - 2) // 2 + 1"])
def test_a_rule_that_is_found_holds_at_other_sizes(rule):
    trials = [{"m": 3 + n % 7, "n": n} for n in (256, 512, 1024)]
    found = fit_expression(trials, [extent(rule, sizes) for sizes in trials])
    assert extent(found, {"m": 1, "n": 768}) == extent(rule, {"n": 768})


def test_no_rule_is_made_up():
    for sizes, values in (((1, 2, 3, 4), (1, 2, 4, 8)), ((2, 4), (3, 4))):
        with pytest.raises(UnfitTaskError):
            fit_expression([{"n": n} for n in sizes], values)


@pytest.fixture
def places(tmp_path):
    return ResultPaths(tmp_path / "results/b200"), ResultPaths(tmp_path / "results/trn2")


def saved(folder, lines, name="gemm_autotune.csv"):
    (folder / name).write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    return folder / name


def test_a_file_with_crlf_comes_back_byte_for_byte(tmp_path):
    file, options = saved(tmp_path, LINES), ("--platform", "b200", "--nki-platform", "trn2", "--workspace", tmp_path)
    hpcbench("init", tmp_path)
    assert "Added 11 rows to b200" in hpcbench("suite", "import", "tilebench", file, *options).stdout
    hpcbench("suite", "export", "tilebench", "--out", tmp_path / "out", *options)
    assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()


def test_nki_is_measured_against_its_own_machines_torch(tmp_path, places):
    import_results([saved(tmp_path, LINES[:2])], *places, STAMP)
    gpu, nki = ({row.framework: (row.baseline_ns, row.candidate_ns) for row in read_rows(each)} for each in places)
    assert nki == {"torch": (3_000_000, 3_000_000), "nki": (3_000_000, 2_000_000)}
    assert gpu["triton"] == (40_000, 20_000) and "nki" not in gpu
    (file,) = export_results(places[0], None, tmp_path / "out")
    assert "nki" not in file.read_text()


@pytest.mark.parametrize("mark", ";\t")
def test_a_spreadsheets_other_separators_give_the_same_rows(tmp_path, places, mark):
    assert import_results([saved(tmp_path, LINES[:3])], *places, STAMP)
    assert not import_results([saved(tmp_path, [line.replace(",", mark) for line in LINES[:3]])], *places, STAMP)


def test_importing_again_adds_only_what_changed(tmp_path, places):
    import_results([saved(tmp_path, LINES)], *places, STAMP)
    changed = saved(tmp_path, [line.replace("0.0200", "0.0250") for line in LINES])
    assert [row.candidate_ns for row in import_results([changed], *places, "20260102-000000")] == [25_000]


def test_a_time_with_no_torch_beside_it_gets_no_speedup(tmp_path, places):
    import_results([saved(tmp_path, [LINES[0], LINES[1].replace("3.0000", "nan")])], *places, STAMP)
    assert [(row.status, row.detail[:9]) for row in read_rows(places[1])] == [("unsupported", "2.0000 ms")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*LINES, "K=1,fp32,0.1"], ":5: 3 cells under 13 columns"),
        ([*LINES[:2], LINES[2].replace("0.0300", "0")], ':3: torch_ms: "0" is no time'),
        ([*LINES[:2], LINES[2].replace("0.0600", "fast")], ':3: tilelang_ms: "fast" is no time'),
        ([*LINES, LINES[1].replace("0.0200", "0.0300")], ":5: this case came before"),
        ([LINES[0].replace("cutile_ms", "cute_ms"), *LINES[1:]], ':1: "cute_ms" is repeated or unknown'),
        ([], ":1: params, dtype or torch_ms is missing"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_nothing_is_written(tmp_path, places, lines, message):
    sound = saved(tmp_path, LINES, "sound_default.csv")
    with pytest.raises(UserError, match=f"gemm_autotune.csv{message}"):
        import_results([sound, saved(tmp_path, lines)], *places, STAMP)
    assert not (tmp_path / "results").exists()


def test_times_of_two_machines_or_two_clocks_never_share_a_platform(tmp_path, places):
    file, (gpu, nki) = saved(tmp_path, LINES), places
    for other, message in ((None, ":2: its NKI times are of another machine"), (gpu, "a label of its own")):
        with pytest.raises(UserError, match=message):
            import_results([file], gpu, other, STAMP)
    row = import_results([file], ResultPaths(tmp_path / "other"), nki, STAMP)[0]
    add_row(gpu.csv("own"), row.model_copy(update={"platform": "b200", "card": "B200", "protocol": "mw1x5-gpu"}))
    with pytest.raises(UserError, match="holds sweeps of B200"):
        import_results([file], gpu, nki, STAMP)
