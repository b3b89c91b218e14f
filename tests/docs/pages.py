"""Reading the README and the manual."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"(?ms)^(?:In `(?P<file>[^`\n]+)`:\n)?(?P<fence>```+)(?P<kind>\w*)\n(?P<text>.*?)^(?P=fence)$")


def blocks(page):
    """Its fenced blocks. One that follows a line such as "In `tags/mine.txt`:" has that as its `file`."""
    return list(FENCED.finditer(page.read_text()))


def shell_lines(page):
    scripts = (block["text"] for block in blocks(page) if block["kind"] == "sh" and not block["file"])
    return [line for script in scripts for line in script.replace("\\\n", " ").splitlines() if line.strip()]
