"""The docs name what exists, and all of it."""

import re

import pytest

import hpcbench
from hpcbench.launch.config.layers import KEYS, ROLE_KEYS
from tests.docs.pages import CHANGELOG, MANUAL, PAGES, anchors, links
from tests.support import ROOT


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text()
    names = {f"<role>_{ROLE_KEYS[key][1]}" if key in ROLE_KEYS else key for key in KEYS}
    assert {name for name in names if f"`{name}`" not in text} == set()


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            assert anchor in anchors(target), f"{name}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    listed = {index.parent / name for name, _ in links(index)}
    assert set(MANUAL) - listed == {index}


def test_the_code_names_only_pages_and_sections_that_exist():
    """Error messages and docstrings send their readers to the manual."""
    for file in (ROOT / "hpcbench").rglob("*.py"):
        for name, anchor in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text()):
            assert (ROOT / name).is_file(), f"{file} names {name}"
            if anchor:
                assert anchor in anchors(ROOT / name), f"{file} names {name}#{anchor}"


def test_the_changelog_begins_with_this_release():
    releases = re.findall(r"(?m)^## (.*)", CHANGELOG.read_text())
    assert releases[0] == hpcbench.__version__


def test_the_example_experiment_plans(lab):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)
    lab.write("experiments/setups.yaml", example)
    lab.write("envs/studies.yaml", "starter:")
    assert len(hpcbench.plan("skills", system="mi350", workspace=lab.root)["setups"]) == 25
