"""The examples of docs/extending.md, as the page has them. The model's replies are scripted; the rest is real."""

import json
import subprocess
import sys
import tomllib

import pytest

import hpcbench
from hpcbench.core.extensions import offered
from tests.docs.pages import blocks, shell_lines
from tests.lab import READY, source
from tests.support import ROOT

PAGE = ROOT / "docs/extending.md"
MY_SERVER = """#!/bin/sh
[ "$1" = --version ] && exec echo my-server 1.0
SCRIPTED_API_KEY=$MY_SERVER_KEY exec '{python}' -m hpcbench.runtime.serving.scripted.server "$1/replies.yaml" "$2" "$3"
"""
LOG_OWN_IMPORT = "import os\nwith open(os.environ['IMPORTS'], 'a') as log:\n    print(__file__, file=log)\n"


def declare(folder, name, groups):
    """Write the metadata that pip would, for a package with these groups of entry points."""
    info = folder / f"{name}-0.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 0.1\n")
    lines = []
    for group, entry_points in groups.items():
        lines.append(f"[{group}]\n")
        lines.extend(f"{key} = {target}\n" for key, target in entry_points.items())
    (info / "entry_points.txt").write_text("".join(lines))


@pytest.fixture
def package(lab):
    """The page's files are added to the lab, and its package is installed there."""
    lab.write("experiments/setups.yaml", "")
    for block in (block for block in blocks(PAGE) if block["file"]):
        file = lab.root / block["file"]
        before = file.read_text() if file.exists() else ""
        lab.write(block["file"], f"{before}\n{block['text']}".lstrip())
    lab.write("tags/mine.txt", "times2")  # my_kernel comes with the page's commands
    folder = lab.root / "my-extension"
    declare(folder, "my_extension", tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"])
    lab.env["PYTHONPATH"] = str(folder)
    return folder


@pytest.fixture
def here(package, monkeypatch):
    """The package is installed in this process too."""
    monkeypatch.syspath_prepend(package)
    offered.cache_clear()
    yield package
    offered.cache_clear()
    for name in [name for name in sys.modules if name.startswith("my_extension")]:
        del sys.modules[name]


@pytest.mark.full
def test_the_pages_commands_succeed(lab, package):
    lab.write("tags/mine.txt", next(block["text"] for block in blocks(PAGE) if block["file"] == "tags/mine.txt"))
    script = "\n".join(["set -e", *shell_lines(PAGE)]).replace("--prompts", "--prompts || test $? = 2")
    done = subprocess.run(["bash", "-c", script], cwd=lab.root, env=lab.env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Make the innermost loop" in done.stdout
    assert "Run: hpcbench prepare mine" in done.stderr
    assert "toy_square: ok" in done.stdout


@pytest.mark.full
def test_jobs_run_the_extensions_from_the_runs_own_copy(lab, package):
    gcc = ["gcc", "-O2", "-S", "-fPIC", "-xc", "-", "-o", "-"]
    assembly = subprocess.run(gcc, input=source("times2"), capture_output=True, text=True, check=True).stdout
    replies = [*READY, {"when": "Language: asm", "replies": [{"say": f"```asm\n{assembly}```"}]}]
    lab.write("weights/replies.yaml", json.dumps({"conversations": replies}))
    lab.write("layers/model-my-model.env", f'ENGINE=my-engine\nMODEL_ID="{lab.root}/weights"\n')
    lab.write("bin/my-server", MY_SERVER.format(python=sys.executable))
    (lab.root / "bin/my-server").chmod(0o755)
    (package / "my_extension/__init__.py").write_text(LOG_OWN_IMPORT)
    lab.env |= {"PATH": f"{lab.root}/bin:{lab.env['PATH']}", "IMPORTS": str(lab.root / "imports")}
    submit = ["submit", "extended", "SETUPS=*-unrolled-c *-asm-*", "PRESET=S"]

    lab.command(*submit)

    run = lab.workspace.newest_run("extended")
    answers = hpcbench.load(str(run.root))  # this process does not have the extension
    assert sorted(zip(answers.optimizer, answers.language, answers.outcome, answers["pass"], strict=True)) == [
        ("one-shot:my-model", "asm", "solved", "closing"),
        ("unrolled", "c", "solved", "closing"),
    ]
    at_submit, *in_jobs = (lab.root / "imports").read_text().splitlines()
    assert at_submit == str(package / "my_extension/__init__.py")
    assert set(in_jobs) == {str(run.code / "my_extension/__init__.py")}

    with (package / "my_extension/harness.py").open("a") as file:
        file.write("# edited\n")
    assert "has changed since" in lab.command(*submit, "REPEATS=2", code=2).stderr
    assert "has changed since" in lab.command("plan", *submit[1:], code=2).stderr


def test_an_added_language_is_graded_like_c(lab, here):
    file = lab.root / "idle.s"
    file.write_text(lab.command("kernels", "show", "times2", "--language", "asm", "--stub").stdout)
    assert "/* void times2(const double *x, double *y, int64_t N) */" in file.read_text()
    grade = hpcbench.grade("times2", file, preset="S", kind="score", workspace=lab.root)
    assert (grade.language, grade.status) == ("asm", "wrong")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("harness.py", "import no_such_module", 'harness "one-shot" .* cannot be imported: .*no_such_module'),
        ("compiler.py", "UNROLLED = print", 'compiler "unrolled" .* must be a hpcbench.extend.Compiler'),
        ("language.py", "ASSEMBLY = 1", "must be a hpcbench.extend.CompiledLanguage"),
        ("__init__.py", None, "Give its top-level package an __init__.py"),
    ],
)
def test_a_broken_extension_is_refused_by_the_plan(lab, here, file, text, message):
    (here / "my_extension" / file).unlink()
    if text:
        (here / "my_extension" / file).write_text(text)
    with pytest.raises(hpcbench.UserError, match=message):
        hpcbench.plan("extended", system="my-cluster", workspace=lab.root)


def test_a_task_that_its_adapter_gives_no_args_is_skipped(lab, package):
    adapter = package / "my_extension/suite.py"
    adapter.write_text(adapter.read_text() + "\nMANIFEST = {'level': 1}\n")
    done = lab.command("suite", "add", "my-format", "my-suite", "--name", "toy", code=1)
    assert "has no `args`" in " ".join((done.stdout + done.stderr).split())
    assert not (lab.workspace.suites / "toy").exists()


def test_two_packages_cannot_share_a_name(lab, here):
    declare(here, "rival", {"hpcbench.harnesses": {"one-shot": "rival:run"}})
    with pytest.raises(hpcbench.UserError, match="Uninstall one"):
        hpcbench.plan("extended", system="my-cluster", workspace=lab.root)


def test_a_language_that_no_package_adds_is_refused(lab, package):
    with pytest.raises(hpcbench.UserError, match='"asm" is not allowed here'):
        hpcbench.plan("extended", system="my-cluster", workspace=lab.root)


def test_the_page_names_all_that_an_extension_may_import():
    from hpcbench import extend

    assert [name for name in extend.__all__ if name not in PAGE.read_text()] == []
