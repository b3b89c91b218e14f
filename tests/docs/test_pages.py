"""The docs name what exists, and all of it."""

import re

import pytest

import hpcbench
from hpcbench.launch.config.layers import KEYS, ROLE_KEYS
from tests.docs.pages import PAGES
from tests.support import ROOT


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text()
    names = {f"<role>_{ROLE_KEYS[key][1]}" if key in ROLE_KEYS else key for key in KEYS}
    assert {name for name in names if f"`{name}`" not in text} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_example_experiment_plans(lab):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)
    lab.write("experiments/setups.yaml", example)
    lab.write("envs/studies.yaml", "starter:")
    assert len(hpcbench.plan("skills", system="mi350", workspace=lab.root)["setups"]) == 25
