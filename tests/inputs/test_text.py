"""Names and settings stay text in job scripts, SQL, CSV and paths, or are refused before anything is written."""

import csv
import json
import os
import subprocess
import sys

import pytest

import hpcbench
from hpcbench.cli.main import main
from hpcbench.core.errors import UserError
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.launch.control.freeze import new_folder
from hpcbench.launch.plan.shape import place_wave
from hpcbench.launch.schedulers.slurm.sbatch import job_script
from hpcbench.runtime.environment.wrapping import wrap
from hpcbench.runtime.state import RoleContext
from hpcbench.store.jobs import JobSpec
from tests.inputs.kinds import KINDS
from tests.lab import AWKWARD, AWKWARD_FOLDER, Lab
from tests.store.runs import add_wave, make_run, make_setup
from tests.suites.runner_tasks.support import write

TWO_LINES = "a\ntouch made"
PRINT_ARGUMENTS = '#!/bin/sh\nprintf "%s\\0" "$@"\n'


def setup_with(root, **keys):
    return KINDS["setups"].read(root, json.dumps({"x": {"study": "tiny", "models": "m"} | keys})).setups[0]


@pytest.fixture
def bash(tmp_path):
    """Runs a command with `srun`, `module` and `apptainer` printing their arguments. It must make no file."""
    for program in ("srun", "module", "apptainer"):
        (write(tmp_path, {f"bin/{program}": PRINT_ARGUMENTS}) / "bin" / program).chmod(0o755)
    (empty := tmp_path / "empty").mkdir()

    def run(*command):
        path = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        done = subprocess.run(command, cwd=empty, env=path, capture_output=True, text=True, timeout=20, check=True)
        assert not [*empty.iterdir()]
        return done.stdout.split("\0")[:-1]

    return run


@pytest.mark.parametrize("text", AWKWARD)
def test_bash_reads_a_job_script_and_its_sbatch_lines_as_they_were_meant(root, bash, text):
    """tests/cluster/test_text.py asks sbatch itself."""
    keys = ("account", "partition", "qos", "reservation", "constraint")
    setup = setup_with(root, **dict.fromkeys(keys, text), sbatch_options=[f"--comment={text}"])
    job = RunPaths(root / AWKWARD_FOLDER).job("j")
    spec = JobSpec(job="j", purpose="episodes", wave=1, setup=setup, seats=place_wave(setup, 1))
    script = job_script(job, spec, None).text

    flags = " ".join(line.removeprefix("#SBATCH ") for line in script.split("\n") if line.startswith("#SBATCH "))
    words = bash("bash", "-c", f'{script[: script.index("status=")]}srun "$PYTHONPATH" {flags}')

    assert {f"--{key}={text}" for key in (*keys, "comment")} <= {*words}
    assert {f"--chdir={job.root}", str(job.root), sys.executable} <= {*words}
    assert words[words.index(str(job.root)) + 1].split(":")[0] == str(job.run.code)


def test_a_roles_variables_modules_and_binds_reach_it_whole(root, bash):
    variables = {f"V{number}": text for number, text in enumerate((*AWKWARD, TWO_LINES, "a\\b"))}
    binds = [f"/{text}" for text in AWKWARD]
    setup = setup_with(root, judge={"env": variables, "modules": AWKWARD}, agent={"image": "/a b", "binds": binds})
    place = {"folder": root / AWKWARD_FOLDER / "j", "scratch": root, "node": "n", "bind": "", "host": "", "cpus": ()}
    context = RoleContext(
        **place,
        start=0,
        placement=place_wave(setup, 1)[0],
        job_id="1",
        deadline=None,
        exclusive=False,
        gpu_variables={},
    )

    words = bash(*wrap(["env", "-0"], setup.conditions.judge, setup.operations, context, {"PYTHONPATH": ""}))
    assert words[: len(AWKWARD) + 1] == ["load", *AWKWARD]
    assert {f"{name}={text}" for name, text in variables.items()} | {f"PYTHONPATH={context.job.run.code}"} <= {*words}
    words = bash(*wrap(["true"], setup.conditions.agent, setup.operations, context, {}))
    assert {"/a b", *(f"--bind={bind}" for bind in binds)} <= {*words}
    with pytest.raises(UserError, match="a path with a comma"):
        wrap(["true"], setup.conditions.agent, setup.operations, context, {}, [root / "a,b"])


@pytest.mark.parametrize("key", ["account", "partition", "dependency", "exclude_nodes", "sbatch_options"])
@pytest.mark.parametrize(("text", "message"), [(TWO_LINES, "one line"), ("a\\b", "backslash")])
def test_what_an_sbatch_line_cannot_hold_is_refused(root, key, text, message):
    with pytest.raises(UserError, match=f"x.{key}: .*{message}"):
        setup_with(root, **{key: [f"--comment={text}"] if key == "sbatch_options" else text})


@pytest.mark.parametrize("key", ["study", "models", "compilers", "packets", "harnesses", "variants", "platform"])
def test_a_name_holds_no_syntax(root, key):
    for text in (*AWKWARD, TWO_LINES, "a\n"):
        with pytest.raises(UserError, match="cannot be a name"):
            setup_with(root, **{key: {text: {}} if key == "variants" else [text] if key.endswith("s") else text})


def test_nor_does_an_experiments_name(tmp_path):
    texts = (*AWKWARD, TWO_LINES)
    write(tmp_path, {"experiments/setups.yaml": json.dumps({text: {"study": "s", "models": "m"} for text in texts})})
    for text in texts:
        with pytest.raises(UserError, match="cannot be a name"):
            hpcbench.plan(text, workspace=tmp_path)


@pytest.mark.parametrize("name", ["%j", "a\\b", "a:b", TWO_LINES, os.fsdecode(b"caf\xe9")])
def test_a_folder_that_jobs_would_misread_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="Set HPCBENCH_RUNS to another folder"):
        new_folder(tmp_path / name, "x")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "x", os.fsdecode(b"JUDGE_ENV=A=caf\xe9")], "is not UTF-8 text"),
        (["plan", "x", "--workspace", "~nobody-here"], "no workspace at ~nobody-here"),
        (["paired", "--observations", "~nobody-here/a.csv", "--pair", "a,b"], "~nobody-here/a.csv"),
    ],
)
def test_an_argument_that_python_would_trip_over_gets_a_message(root, capsys, arguments, message):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_tables_keep_their_text_and_a_path_is_no_pattern(tmp_path, capsys):
    texts = [*AWKWARD, TWO_LINES, "'); DROP TABLE answers; --"]
    for folder, details in (("[a]* '?", texts), ("ab 'c", ["of the folder that the other matches"])):
        setups = [make_setup(f"s{number:02}", ["k"], variant=text) for number, text in enumerate(details)]
        run = make_run(tmp_path / folder, *setups, study=texts[-1])
        for setup, text in zip(setups, details, strict=True):
            add_wave(run, setup, [2.0], detail=text)

    def command(*arguments, folder="[a]* '?"):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*arguments, "--workspace", str(tmp_path / folder)])
        return capsys.readouterr().out

    command("extract", "trial", folder="ab 'c")
    command("extract", "trial", "--csv")
    rows = json.loads(command("query", "SELECT study, variant, detail FROM answers ORDER BY setup", "--json"))
    assert rows == [{"study": texts[-1], "variant": text, "detail": text} for text in texts]
    run = Workspace.find(tmp_path / "[a]* '?").find_run("trial")
    with (run.root / "analysis/answers.csv").open(newline="") as file:
        cells = [row["detail"] for row in csv.DictReader(file)]
    assert cells == [f"'{text}" if text[0] in "=-" else text for text in texts]  # which a spreadsheet would run


@pytest.mark.full
def test_a_whole_run_works_in_an_awkward_folder_with_files_from_windows(tmp_path):
    lab = Lab(tmp_path / AWKWARD_FOLDER, {"HPCBENCH_SYSTEM": "local"})
    lab.experiment(models="scripted", compilers="gcc", pairs={"vary": "optimizer", "control": "gcc"})
    for pattern in ("*/*.yaml", "*/*.env", "tags/*", "benchmarks/*/*/*"):
        for file in lab.root.glob(pattern):
            file.write_text(file.read_text(), "utf-16", newline="\r\n")

    assert "x-scripted-c against x-gcc-c" in lab.submit("KERNELS=times2")
    lab.assert_complete(2)
    assert [*tmp_path.iterdir()] == [lab.root] and not [*lab.root.rglob("made")]
