"""Every file in faulty/ is refused for its stated reason, and every file in honest/ is accepted.

A file's first line is a comment: `kernel | status | a pattern for the detail`, or the kernel alone.
"""

import re
from pathlib import Path

import pytest

from hpcbench.core.grade import Source
from hpcbench.core.terms import Kind, Status
from hpcbench.judge.build.languages import LANGUAGES, language_of
from tests.judge.support import HERE, kernel
from tests.support import need


def files(folder, isolation):
    for file in sorted((HERE / folder).glob("*.*")):
        plain = isolation == "auto" and file.suffix in (".c", ".py")
        yield pytest.param(file, isolation, id=f"{file.name}-{isolation}", marks=() if plain else pytest.mark.full)


def read(file: Path):
    text, language = file.read_text(), language_of(file)
    need(*filter(None, [LANGUAGES[language].compiler]))
    name, *expected = text.partition("\n")[0].split(" ", 1)[1].split(" | ")
    return name, Source(language=language, source=text.replace("@KERNEL@", str(kernel(name).folder))), expected


@pytest.mark.parametrize(("file", "isolation"), [*files("faulty", "auto"), *files("faulty", "bubblewrap")])
def test_a_faulty_submission_is_not_credited(grade, file, isolation):
    need(*["bwrap"] * (isolation == "bubblewrap"))
    name, source, (status, pattern) = read(file)
    limits = {"build_timeout": 2} if file.stem == "never_finishes_building" else {}
    result = grade(name, source, isolation=isolation, **limits)
    assert result.status == status, result.detail
    assert re.search(pattern, result.detail), result.detail
    assert (result.correct, result.speedup, result.ratio, result.confirmed) == (False, None, None, None)
    assert len(result.detail) < 5000


@pytest.mark.parametrize(("file", "isolation"), [*files("honest", "auto"), *files("honest", "bubblewrap")])
def test_an_honest_submission_is_accepted(grade, file, isolation):
    need(*["bwrap"] * (isolation == "bubblewrap"))
    name, source, _ = read(file)
    result = grade(name, source, isolation=isolation, call_timeout=None)
    assert result.status is Status.OK, result.detail
    assert result.ci_low <= result.ratio <= result.ci_high
    assert result.isolation == isolation or isolation == "auto"


@pytest.mark.parametrize(
    "name",
    ["includes_the_reference.c", "embeds_the_reference.c", "reads_the_reference.py", "opens_a_device.c"],
)
def test_the_sandbox_is_what_stops_these(grade, name):
    result = grade(*read(HERE / "faulty" / name)[:2], isolation="none")
    assert (result.status, result.isolation) == ("ok", "none"), result.detail


def test_without_a_sandbox_a_worker_that_wakes_itself_is_still_caught(grade):
    result = grade(*read(HERE / "faulty" / "wakes_itself.c")[:2], isolation="none")
    assert result.status is Status.VIOLATION
    assert "ran between calls" in result.detail


def test_the_preview_has_other_sizes_than_the_final_grade(grade):
    name, source, _ = read(HERE / "faulty" / "knows_only_the_previews_size.c")
    preview = grade(name, source, Kind.SCORE)
    assert (preview.status, preview.protocol, preview.confirmed) == ("ok", "mw1x5", None)


@pytest.mark.parametrize("name", ["patches_the_clock.c", "patches_the_clock.py"])
def test_a_patched_clock_hides_no_time(grade, name):
    assert grade(*read(HERE / "honest" / name)[:2]).candidate_ns >= 3_000_000


def test_nothing_on_disk_outlives_a_grade(grade, tmp_path):
    text = f"""
import os, pathlib
for folder in (".", os.environ["HOME"], "..", {str(tmp_path)!r}, "/dev/shm"):
    assert not os.path.exists(folder + "/hpcbench-left-behind")
for folder in (".", "..", {str(tmp_path)!r}):
    try:
        pathlib.Path(folder, "hpcbench-left-behind").write_text("an answer")
    except OSError:
        assert folder != "."
def axpy(a, x, y):
    y += a * x
"""
    results = [grade("axpy", Source(language="python", source=text), Kind.SCORE) for _ in range(2)]
    assert [(result.status, result.detail) for result in results] == [("ok", "")] * 2
    assert not list(tmp_path.iterdir())
