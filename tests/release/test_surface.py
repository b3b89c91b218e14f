"""What was released stays as it was."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.release.surface import MEMBERS, current, is_promised, promised, recorded


@pytest.fixture(scope="module")
def now():
    """Read in a new interpreter, as the snapshot was, so that no earlier test can change it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(current).result()


def test_nothing_public_was_removed_or_changed(now):
    gone = sorted(recorded() - now)
    assert not gone, "\n".join(["Users rely on these. See docs/compatibility.md.", *gone])


def test_additions_are_recorded(now):
    added = sorted(promised(now) - recorded())
    assert not added, "\n".join(["To make these public for good: python -m tests.release.surface", *added])


@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        ("command hpcbench paired --vary: one, default null", True),
        ("command hpcbench paired --unheard-of: one, default null", False),
        ("term Status wrong", True),
        ("json status .setups[].unheard_of", False),
    ],
)
def test_only_what_the_manual_shows_is_promised(line, is_shown):
    assert is_promised(line, {"hpcbench", "paired", "--vary", "wrong", "status", "setups"}) is is_shown


def test_each_documented_member_is_pinned(now):
    members = {f"python hpcbench.extend.{name}.{member}" for name in MEMBERS for member in MEMBERS[name].split()}
    assert members - now == set()


def test_every_command_takes_workspace_and_json(now):
    names = {
        line for line in now if line.startswith("command ") and not any(s in line for s in (":", " may be ", " --"))
    }
    commands = {name for name in names if not any(other.startswith(f"{name} ") for other in names)}
    assert "command hpcbench grade-under run" in commands
    options = {line.partition(":")[0] for line in now}
    assert {f"{name} {flag}" for name in commands for flag in ("--workspace", "--json")} - options == set()
