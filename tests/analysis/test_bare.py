"""Pairs from a CSV or Parquet file."""

import pandas as pd
import pytest

from hpcbench.analysis.api import paired
from hpcbench.analysis.tables.bare import read_bare
from hpcbench.core.errors import UserError
from tests.store.runs import add_pass, add_wave, make_run, make_setup

HEADER = "setup,kernel,correct,speedup"
PLAIN = f"{HEADER}\nt,dot,true,4.5\nt,gemm,false,\nnone,dot,true,1.125\nnone,gemm,true,1\n"


@pytest.fixture
def speed(workspace):
    def read(text, encoding="utf-8", **options):
        (workspace / "table.csv").write_bytes(text.encode(encoding))
        return paired(observations=workspace / "table.csv", pairs=["t,none"], **options).iloc[0]

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN.replace("\n", "\r\n").replace("true", "TRUE").replace("false", "no"), "utf-8-sig"),
        (PLAIN.replace(",", ";").replace(".", ","), "utf-8"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        ("My results\n\n" + PLAIN.replace(HEADER, HEADER.title()).replace(",", " , ") + ",,,\n", "utf-8"),
        (PLAIN.replace("false,", "false,NaN"), "utf-8"),
        (PLAIN.replace("false,", "false,50"), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(speed, text, encoding):
    row = speed(text, encoding)
    assert (row.n, row.n_missing, row.ratio, row.provisional) == (2, 0, pytest.approx(2), False)


def test_rows_of_one_kernel_are_repeats_and_a_kernel_on_one_side_is_missing(speed):
    row = speed(f"{HEADER}\nt,dot,1,2\nt,dot,1,8\nnone,dot,1,1\nnone,gemm,1,9\n")
    assert (row.n, row.n_missing, row.ratio) == (1, 1, pytest.approx(4))


def test_only_final_grades_count_and_a_retiming_replaces_its_submission(speed):
    rows = "t,dot,1,50,score\nt,dot,1,60,probe\nt,dot,1,70,submit\nt,dot,1,6,final\nnone,dot,1,2,promoted\n"
    assert speed(f"{HEADER},kind\n{rows}").ratio == pytest.approx(3)


def test_an_episode_counts_its_last_accepted_submission(speed):
    rows = "t,dot,1,3,e,2\nt,dot,0,,e,3\nt,dot,1,9,e,1\nnone,dot,1,1,f,1\n"
    assert speed(f"{HEADER},episode_id,ts_ms\n{rows}").ratio == pytest.approx(3)


@pytest.mark.parametrize(("language", "correct", "counted"), [("c", "0", 1), ("c", "", 1), ("aie", "0", 0)])
def test_unsupported_is_unsolved_unless_it_is_aie_code(tmp_path, language, correct, counted):
    (path := tmp_path / "t.csv").write_text(f"{HEADER},status,language\nt,dot,{correct},,unsupported,{language}\n")
    assert list(read_bare(path, None).rows.outcome) == ["unsupported" if counted else "unchecked"]


def test_a_judge_fault_is_missing_and_not_a_failure(speed):
    row = speed(f"{HEADER},status\nt,dot,0,,judge_fault\nnone,dot,1,2,ok\n")
    assert (row.n, row.n_missing) == (0, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column setup"),
        (f"{HEADER}\n", "no final grades"),
        ("setup,kernel,speedup\nt,dot,2\n", "no column correct"),
        (f"{HEADER},Speedup\nt,dot,1,2,3\n", "two columns are named speedup"),
        (f"{HEADER}\nt,dot,maybe,2\n", "csv:2: correct is 'maybe'"),
        (f"{HEADER}\nt,,1,2\n", "csv:2: kernel is blank"),
        (f"{HEADER}\nt,dot,1,2\nnone,Dot,1,2\n", 'is kernel "Dot" the same as "dot"'),
        (f"title\n{HEADER}\n\nt,dot,1,2,5\n", "csv:4: 5 cells under 4"),
        (f'{HEADER}\nt,dot,1,"1,234"\n', "speedup is '1,234'"),
        ("setup;kernel;correct;speedup\nt;dot;1;1.234\nt;gemm;1;2,5\n", "speedup is '2,5'"),
        (f'{HEADER}\nt,"dot,1,2\n', "not CSV"),
        *((f"{HEADER}\nt,dot,1,{value}\n", "csv:2: .*speedup") for value in ("", "0", "-2", "inf", "1e300")),
        (f"{HEADER},tokens\nt,dot,1,2,12.000\n", "separator of thousands"),
        (f"{HEADER},confirmed\nt,dot,1,2,\n", "confirmed is blank"),
        (f"{HEADER},kind\nt,dot,1,2,finale\n", "kind is 'finale'"),
        (f"{HEADER},slot\nt,dot,1,2,1\nt,dot,1,3,1\n", "slot 1 of dot in t has several"),
        *(
            (f"{HEADER},{column}\nt,dot,1,2,1\nt,gemm,1,2,2\nnone,dot,1,1,1\nnone,gemm,1,1,1\n", f"than one {column}")
            for column in ("run", "revision", "protocol")
        ),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(speed, text, message):
    with pytest.raises(UserError, match=message):
        speed(text)


def test_a_file_that_is_not_parquet_is_named(workspace):
    (workspace / "table.parquet").write_text(PLAIN)
    with pytest.raises(UserError, match=r"table\.parquet: cannot read it as Parquet"):
        paired(observations=workspace / "table.parquet", pairs=["t,none"])


@pytest.mark.parametrize("closing", [False, True])
def test_a_runs_own_tables_give_its_result(workspace, command, closing):
    treatment, control = make_setup("t", engine="scripted"), make_setup("c")
    run = make_run(workspace, treatment, control, pairs=[("t", "c")])
    waves = add_wave(run, treatment, [2, 3, 4, None, 6, 7, 8, "skip"]), add_wave(run, control, [1.5] * 8)
    if closing:
        add_pass(run, {waves[0]: [3, 4, 5, None, 7, 8], waves[1]: [1.25] * 8})
    command("extract", "trial", "--csv")
    expected = paired(run.root)
    for name in ("", "answers.csv", "answers.parquet", "observations.csv", "observations.parquet"):
        found = paired(observations=run.analysis / name, pairs=["t,c"])
        of_a_plan = ["n_missing_slots", "exploratory", "differences"]
        pd.testing.assert_frame_equal(found.drop(columns=of_a_plan), expected.drop(columns=of_a_plan))
        assert found["exploratory"].all() == bool(name)
