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
    """Return the text of each `code span` outside the fenced blocks."""
    prose = FENCED.sub("", page.read_text())
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]


def words_of(line):
    """Split a command as a shell would, without the variables before it or the brackets around optional parts."""
    if line.count('"') % 2 or line.count("'") % 2:  # an apostrophe, so this is no command
        return []
    words = shlex.split(re.sub(r"[\[\]\\]", "", line), comments=True)
    while words and re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    return words


def mistakes(cli, line):
    """Yield each name in a line that does not exist. A line may leave out `hpcbench`, as in `paired --pass NAME`."""
    words = words_of(line)
    match words:
        case ["make", target, *_] if not re.search(rf"(?m)^{re.escape(target)}:", (ROOT / "Makefile").read_text()):
            yield target
        case ["python", "-m", module, *_] if not is_runnable(module):
            yield module
        case ["./submit.sh", *rest]:
            yield from mistakes_in_command(cli, ["submit", *rest])
        case ["hpcbench" | ".venv/bin/hpcbench", *rest]:
            yield from mistakes_in_command(cli, rest)
        case ["judge", "score" | "submit", *_]:  # an agent's own command
            pass
        case [first, _, *_] if first in cli.commands:
            yield from mistakes_in_command(cli, words)


def is_runnable(module):
    path = ROOT / module.replace(".", "/")
    return path.with_suffix(".py").exists() or (path / "__main__.py").exists()


def mistakes_in_command(command, words):
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        name, *words = words
        if name.isupper() or name == "...":  # it stands for any command
            return
        alternatives = name.split("|")
        missing = [each for each in alternatives if each not in command.commands]
        if missing:
            yield from missing
            return
        command = command.commands[alternatives[0]]
    flags = {"--help"}
    for parameter in command.params:
        flags.update(parameter.opts, parameter.secondary_opts)
    yield from (word for word in words if word.startswith("--") and word.partition("=")[0] not in flags)
    if "--set" in flags:
        yield from unknown_knobs(words)


def unknown_knobs(words):
    for word in words:
        knob = re.match(r"(?!KEY=)(\w+)=", word)
        if not knob:
            continue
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


def test_the_reference_lists_every_command(cli):
    listed = set(spans(ROOT / "docs/commands.md"))
    names = set()
    for name, command in cli.commands.items():
        if hasattr(command, "commands"):
            names.update(f"{name} {inner}" for inner in command.commands)
        elif not command.hidden:
            names.add(name)
    assert names - listed == set()
