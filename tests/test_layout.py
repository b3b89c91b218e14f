"""The package's shape. `make lint` checks the direction of its imports."""

import ast
import re
from collections import defaultdict

from hpcbench.core.paths import PACKAGE
from tests.support import ROOT

SOURCES = [file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "benchmarks")]
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()


def test_no_class_name_has_two_meanings():
    homes = defaultdict(list)
    for file in SOURCES:
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(file.relative_to(PACKAGE)))

    assert homes["Grader"] == ["judge/grader.py"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_the_judge_has_few_files_outside_its_packages():
    assert 0 < len(list((PACKAGE / "judge").glob("*.py"))) <= 8


def test_the_architecture_page_names_real_files():
    named = set(re.findall(r"`([\w./]*(?:/|\.py|\.c))`", ARCHITECTURE))
    tails = [path.as_posix() for path in (*PACKAGE.rglob("*"), *ROOT.iterdir())]

    assert "judge/grader.py" in named
    assert {name for name in named if not any(tail.endswith(f"/{name.rstrip('/')}") for tail in tails)} == set()
