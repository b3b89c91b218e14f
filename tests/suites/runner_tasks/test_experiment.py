"""One experiment over tasks of the three formats, with a scripted model, through to what is published."""

import json
import tarfile

import pytest

from hpcbench.cli.main import main
from tests.lab import Lab
from tests.suites.runner_tasks.support import COMMANDS, FAST_C, FILES, SLOW_C, add, arena, geak, held_out, row, write

pytestmark = [pytest.mark.full, pytest.mark.alone]

SECRET = "kept_from_training"  # it is in the held-out tasks, in their answers, and in what their builds print
WRONG = f"#error {SECRET}\n"
ANSWERS = {
    "held_one": f"// {SECRET}\n{FAST_C}",
    "held_two": WRONG,
    "mine_scale": FAST_C,
    "arena_cpu_scale": f"// public\n{FAST_C}",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab") / "my étude", {"HPCBENCH_SYSTEM": "local"})
    source = f"// {SECRET}\n{SLOW_C}"
    held = held_out(lab.root / "h", [row("one", source), row("two", source)], source)
    lab.command("suite", "add", "aiter", held, "--name", "held")
    task = {
        "config.yaml": f"task_type: c2c\nsource_file_path: kernel.c\nprompt: Triple x.\n{COMMANDS}",
        "kernel.c": SLOW_C,
        "scripts/task_runner.py": (FILES / "held_out_runner.py").read_text(),
    }
    write(arena(lab.root / "a", "in_python") / "tasks/cpu/scale", task)
    add(lab.root, "aiter", lab.root / "a", "arena")
    add(lab.root, "geak", geak(lab.root / "g"), "mine")
    lab.write("tags/tiny.txt", "held\narena\nmine\n")
    lab.write("layers/common.env", "THREADS=1\nBUDGET_TIME=200s\n")
    conversations = [{"when": "You have 1 turns", "replies": [{"call": "write", "arguments": {"source": "?"}}]}]
    conversations += [
        {
            "when": f"Kernel: {kernel}\n",
            "replies": [{"call": "write", "arguments": {"source": source}}, {"call": "submit"}, {"say": "done"}],
        }
        for kernel, source in ANSWERS.items()
    ]
    lab.write("envs/scripted-replies.yaml", json.dumps({"conversations": conversations}))
    lab.experiment(
        models=["scripted"],
        variants={"default": {}, "short": {"max_turns": 1}},
        pairs=[{"treatment": "x-scripted-c", "control": "x-scripted-c-short"}],
    )
    lab.submit()
    return lab


@pytest.fixture
def command(lab, capsys):
    """What a command prints. It runs in this process, so the analysis libraries are imported once."""

    def command(*arguments, workspace=lab.root):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments), "--workspace", str(workspace)])
        printed = capsys.readouterr()
        assert end.value.code == 0, printed
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return command


def test_each_task_is_planned_for_its_own_language_and_graded_by_its_runner(lab):
    answers = lab.answers()
    in_c = {"held_one": "solved", "held_two": "failed", "mine_scale": "solved", "arena_cpu_scale": "solved"}
    assert {setup: dict(zip(rows.kernel, rows.outcome, strict=True)) for setup, rows in answers.groupby("setup")} == {
        "x-scripted-c": in_c,
        "x-scripted-c-short": dict.fromkeys(in_c, "failed"),
    }, lab.logs()
    solved = answers[answers.outcome == "solved"]
    assert (
        set(answers.protocol.dropna()) == {"runner"}
        and set(solved["pass"]) == {"closing"}
        and (solved.speedup > 2).all()
    )


def test_the_prompt_has_the_runner_and_the_initial_source_and_not_the_judges_rules(lab):
    texts = (file.read_text() for job in lab.run.jobs() for file in job.transcripts())
    text = next(each for each in texts if "Kernel: arena_cpu_scale" in each)
    assert all(part in text for part in ("Triple x.", "ctypes.CDLL", "volatile double sum", "task's own runner"))
    assert "hidden inputs" not in text and "in NumPy" not in text


def test_tables_and_figures_name_the_protocol(lab, command):
    speed = next(each for each in command("paired", "x", "--json") if each["leg"] == "speed")
    assert speed["n"] == 4 and speed["ratio"] > 2
    assert any("Protocol runner" in note for note in speed["notes"])
    assert "Protocol runner" in command("summary", "x", "--format", "latex")
    for file in ("figures/speedups.csv", "report.html"):
        assert "Protocol runner" in (lab.run.analysis / file).read_text()


def test_receipts_are_in_the_sets_own_format(lab, command):
    command("suite", "export", "aiter", "x")
    folder = lab.run.analysis / "receipts/geak-flow-x-scripted-c"
    rows = {each["task_id"]: each for each in json.loads((folder / "results.json").read_text())}
    answers = lab.answers().set_index(["setup", "kernel"])
    assert rows["one"]["best_speedup"] == answers.speedup["x-scripted-c", "held_one"]
    assert rows["one"]["best_candidate_ms"] == answers.candidate_ns["x-scripted-c", "held_one"] / 1e6
    assert (rows["one"]["turns_used"], rows["one"]["tool_calls"], rows["one"]["elapsed_s"] > 0) == (3, 2, True)
    assert (rows["two"]["compiled"], rows["two"]["correct"], rows["two"]["best_speedup"]) == (False, False, 0)
    summary = json.loads((folder / "summary.json").read_text())
    assert [summary[key] for key in ("total", "compiled", "correct", "fast15")] == [4, 3, 3, 3]
    assert summary["by_language"]["c"]["total"] == 4


def members(artifact):
    with tarfile.open(artifact) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_an_artifact_has_no_text_of_eval_only_kernels_and_gives_the_same_table(lab, command, tmp_path):
    whole = members(
        command("artifacts", "pack", "x", "--json", "--with-eval-only", "--out", tmp_path / "whole.tgz")["artifact"]
    )
    places = {name.rpartition(".")[2] for name, data in whole.items() if SECRET.encode() in data}
    assert places >= {"c", "db", "jsonl"}
    packed = command("artifacts", "pack", "x", "--json")
    files = members(packed["artifact"])
    assert packed["withheld"] == ["held_one", "held_two"]
    assert [name for name, data in files.items() if SECRET.encode() in data] == []
    assert sum(name.endswith(".jsonl") for name in files) == 4 and any(name.endswith("/bench.c") for name in files)
    assert any(b"// public" in data for name, data in files.items() if name.endswith(".db"))
    command("artifacts", "fetch", packed["artifact"], workspace=tmp_path)
    assert command("paired", "x", "--json", workspace=tmp_path) == command("paired", "x", "--json")


def test_a_report_shows_eval_only_kernels_only_on_request(lab, command, tmp_path):
    page = (lab.run.analysis / "report.html").read_text()
    assert SECRET not in page and "withheld" in page and "// public" in page
    command("report", "x", "--with-eval-only", "--out", tmp_path)
    assert SECRET in (tmp_path / "report.html").read_text()
