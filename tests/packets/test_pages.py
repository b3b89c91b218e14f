"""The shipped packets have the packet format, and say nothing that the judge would refuse."""

import ast
import os
import re

import pytest
import yaml

from hpcbench.core.terms import Language
from hpcbench.judge.build.languages import LANGUAGES
from tests.support import ROOT

PACKETS = ROOT / "hpcbench/packets"
SKILLS = sorted(PACKETS.rglob("SKILL.md"))
PAGES = sorted(PACKETS.rglob("*.md"))
MOST_WORDS = 700  # a SKILL.md is paid for in every turn


def name(path):
    return str(path.relative_to(PACKETS))


def links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    return {(page.parent / target).resolve() for target in re.findall(r"\]\(([^)#]+)[^)]*\)", prose)}


def test_the_shipped_packets_are_there():
    assert {"autokernel", "hip-runner", "lang-skills", "perf-playbook"} <= {name(each.parent) for each in SKILLS}


@pytest.mark.parametrize("skill", SKILLS, ids=name)
def test_a_skill_is_named_after_its_folder_and_is_short(skill):
    before, header, body = skill.read_text().split("---\n", 2)
    front, parts = yaml.safe_load(header), skill.parent.relative_to(PACKETS).parts
    assert not before
    assert set(front) == {"name", "description"}
    assert front["name"] == "-".join(parts)
    assert front["description"].strip()
    assert set(parts[1:]) <= set(Language)
    assert len(body.split()) <= MOST_WORDS


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve_in_what_an_agent_is_given(page):
    packet, folder, *_ = page.relative_to(PACKETS).parts
    for target in links(page):
        assert target.is_file()
        assert target.relative_to(PACKETS / packet).parts[0] not in set(Language) - {folder}


@pytest.mark.parametrize("skill", SKILLS, ids=name)
def test_a_skill_links_each_of_its_pages(skill):
    assert set(skill.parent.glob("docs/*")) <= links(skill)


def test_tools_are_executable():
    tools = [each for each in PACKETS.glob("**/tools/*") if each.is_file()]
    assert tools
    assert all(os.access(tool, os.X_OK) for tool in tools)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_python_blocks_parse(page):
    for source in re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
        ast.parse(source)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if not re.search("hip|triton|flydsl|gfx", name(each))], ids=name
)
def test_the_judge_allows_each_recommended_cpu_flag(page):
    own_builds = ("-fsanitize", "-fcheck", "-fopt-info")
    flags = re.findall(r"(?:`|--flag=)(-[fm][a-z][\w=-]+)", page.read_text())
    language = next((each for each in LANGUAGES if each in page.relative_to(PACKETS).parts), Language.C)
    assert [flag for flag in flags if not flag.startswith(own_builds) and not LANGUAGES[language].allows(flag)] == []
