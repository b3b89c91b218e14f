"""Each command, flag, knob and path that the README and the manual name is real."""

import re
import shlex

import pytest
import typer.main

from hpcbench.cli.main import build_app
from hpcbench.core.errors import UserError
from hpcbench.launch.plan.knobs import Knobs
from tests.docs.pages import FENCED, PAGES, blocks, shell_lines
from tests.support import ROOT

TOPS = r"\.ci|docs|envs|experiments|hpcbench|layers|results|scripts|statistics|tags|tests"
PATH = re.compile(rf"(?<![\w/~>.-])(?:{TOPS})/[\w./@<>*-]*")
USERS_OWN = {"layers/site.env", "tags/pilot.txt"}


@pytest.fixture(scope="module")
def cli():
    return typer.main.get_command(build_app())


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", page.read_text()))]


def mistakes(cli, line):
    """A line may leave out `hpcbench`, as in `paired --pass NAME`."""
    words = (
        shlex.split(re.sub(r"[\[\]\\]", "", line), comments=True)
        if line.count('"') % 2 == line.count("'") % 2 == 0
        else []
    )
    while words and re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    match words:
        case ["make", target, *_] if not re.search(rf"(?m)^{re.escape(target)}:", (ROOT / "Makefile").read_text()):
            yield target
        case ["python", "-m", module, *_] if not (ROOT / f"{module.replace('.', '/')}.py").exists():
            yield module
        case ["./submit.sh", *rest]:
            yield from _of_command(cli, ["submit", *rest])
        case ["hpcbench" | ".venv/bin/hpcbench", *rest]:
            yield from _of_command(cli, rest)
        case ["judge", "score" | "submit", *_]:  # an agent's own command
            pass
        case [first, _, *_] if first in cli.commands:
            yield from _of_command(cli, words)


def _of_command(command, words):
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        name, *words = words
        if name.isupper() or name == "...":  # stands for any
            return
        if missing := [each for each in name.split("|") if each not in command.commands]:
            yield from missing
            return
        command = command.commands[name.split("|")[0]]
    flags = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    yield from (word for word in words if word.startswith("--") and word.partition("=")[0] not in flags)
    if "--set" in flags:
        for knob in filter(None, (re.match(r"(?!KEY=)(\w+)=", word) for word in words)):
            try:
                Knobs.of([(knob[1], "")])
            except UserError:
                yield knob[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_flags_and_knobs_exist(cli, page):
    lines = [*shell_lines(page), *spans(page)]
    assert {line: wrong for line in lines if (wrong := list(mistakes(cli, line)))} == {}


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("hpcbench sumbit demo", "sumbit"),
        ("TOKEN=x hpcbench judge --prot 1  # a comment", "--prot"),
        ("suite chek NAME", "chek"),
        ("paired [--pairs A,B]", "--pairs"),
        ('./submit.sh EXPERIMENT=x MODEL="a b"', "MODEL"),
        ("make tests", "tests"),
        ("python -m tests.perf.nothing", "tests.perf.nothing"),
    ],
)
def test_a_wrong_name_is_found(cli, line, wrong):
    assert list(mistakes(cli, line)) == [wrong]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_exist(page):
    own = USERS_OWN | {block["file"] for block in blocks(page)}
    named = {path.rstrip("./") for text in (*spans(page), *shell_lines(page)) for path in PATH.findall(text)}
    patterns = {re.sub(r"<[^>]*>", "*", path) for path in named - own}
    assert {pattern for pattern in patterns if not any(ROOT.glob(pattern))} == set()


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    assert pages - set(re.findall(r"\]\(([^)#]*)", (ROOT / "README.md").read_text())) == set()
