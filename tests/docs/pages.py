"""Reading the README, the changelog and the manual."""

import re

from tests.support import ROOT

README = ROOT / "README.md"
CHANGELOG = ROOT / "CHANGELOG.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, *MANUAL]
USER_PAGES = [page for page in PAGES if page.name != "architecture.md"]

CAPTION = r"(?P<action>In|Write|Add to) `(?P<file>[^`\n]+)`:\n"
FENCED = re.compile(rf"(?ms)^(?:{CAPTION})?(?P<fence>```+)(?P<kind>\w*)\n(?P<text>.*?)^(?P=fence)$")


def blocks(page):
    """Return a page's fenced blocks. One under a caption such as "Write `tags/mine.txt`:" has that as its `file`."""
    return list(FENCED.finditer(page.read_text()))


def is_script(block):
    return block["kind"] == "sh" and not block["file"]


def shell_lines(page):
    """Return the commands of a page's shell blocks, with continued lines joined."""
    scripts = "".join(block["text"] for block in blocks(page) if is_script(block))
    return [line for line in scripts.replace("\\\n", " ").splitlines() if line.strip()]


def links(page):
    """Return the file and the anchor of each link that stays in the repository. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
