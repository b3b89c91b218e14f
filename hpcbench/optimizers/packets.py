"""Packets: folders of SKILL.md, linked pages and tools, with optional folders for single languages."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from hpcbench.core.document import parse_yaml
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import publish, read_text, shown
from hpcbench.core.paths import Workspace
from hpcbench.core.setup import Setup
from hpcbench.core.terms import NO_PACKET, Language

LINK = re.compile(r"\]\(([^):#\s]+\.md)(?:#[^)]*)?\)")  # relative, to a Markdown page
UNRUNNABLE = re.compile(rb"#!.*\r|\xef\xbb\xbf#!|\xff\xfe#\0!|\xfe\xff\0#\0!")  # `#!` as Windows saves it


@dataclass(frozen=True)
class Packet:
    """A packet as one language sees it."""

    name: str
    folder: Path
    language: Language

    @property
    def parts(self) -> list[Path]:
        """The folders that apply, relative to `folder`: the root, and the language's if the packet has any such."""
        offered = [each for each in Language.known() if (self.folder / each).is_dir()]
        if not offered:
            return [Path()]
        if self.language not in offered:
            raise UserError(f"packet {self.name} has pages for {', '.join(offered)}, and none for {self.language}.")
        return [Path(), Path(self.language)]

    @property
    def _other_languages(self) -> list[Language]:
        return [each for each in Language.known() if each != self.language]

    def pages(self, *, linked: bool) -> dict[str, str]:
        """Return each page's text, by its path in the agent's workspace.

        These are the SKILL.md files, and with `linked` also the pages that an agent would open itself.
        """
        root = self.folder.resolve()
        pages = {root / part / "SKILL.md": _without_front_matter(root / part / "SKILL.md") for part in self.parts}
        waiting = list(pages) if linked else []
        for page in waiting:  # grows as links are found
            for link in LINK.findall(pages[page]):
                target = Path(os.path.normpath(page.parent / unquote(link)))
                if not target.is_relative_to(root) or not target.is_file():
                    raise UserError(f"{shown(page)} links to {link}, which is not a page of the packet.")
                if target not in pages and target.relative_to(root).parts[0] not in self._other_languages:
                    pages[target] = read_text(target).strip()
                    waiting.append(target)
        return {f"packets/{self.name}/{path.relative_to(root)}": text for path, text in pages.items()}

    def check_tools(self) -> None:
        """Refuse a script that cannot start, which would leave the treatment without its tool, and nobody told."""
        for part in self.parts:
            for tool in (self.folder / part).glob("tools/*"):
                if tool.is_file() and UNRUNNABLE.match(_first_line(tool)):
                    raise UserError(f"{shown(tool)}:1: Linux cannot run it. Save it as UTF-8 with LF and no BOM.")

    def copy_to(self, target: Path) -> list[Path]:
        """Copy the packet, without the other languages' folders. Return the copy's folders of tools."""
        others = self._other_languages
        shutil.copytree(self.folder, target, ignore=lambda folder, _: others if Path(folder) == self.folder else [])
        for name in self.pages(linked=True):  # an agent's `cat` would garble UTF-16
            page = target / name.removeprefix(f"packets/{self.name}/")
            publish(page, read_text(page))
        folders = [target / part / "tools" for part in self.parts if (target / part / "tools").is_dir()]
        for folder in folders:
            for tool in folder.iterdir():
                tool.chmod(0o755)  # a wheel or an archive may have dropped the mode
        return folders


def find_packets(workspace: Workspace, packet: str, language: Language, where: str) -> list[Packet]:
    """Find and check the packets of a name such as `a+b`. A user's packet hides a shipped one of the same name."""
    known = {page.parent.name: page.parent for root in workspace.packets for page in root.glob("*/SKILL.md")}
    names = [] if packet == NO_PACKET else packet.split("+")
    packets = []
    for name in dict.fromkeys(names):
        if name not in known:
            raise unknown("packet", name, known, where)
        found = Packet(name, known[name], language)
        try:
            found.pages(linked=True)
            found.check_tools()
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        packets.append(found)
    return packets


def packets_of(setup: Setup, folder: Callable[[str], Path]) -> list[Packet]:
    """Return a setup's packets. `folder` finds one by its SHA-256."""
    names = [key.removeprefix("packet ") for key in setup.inputs if key.startswith("packet ")]
    return [Packet(name, folder(setup.inputs[f"packet {name}"]), setup.language) for name in names]


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1024)


def _without_front_matter(page: Path) -> str:
    """Return a SKILL.md's text after its YAML header, which must give a name and a description."""
    match = re.fullmatch(r"(\s*---[ \t]*\n.*?\n)---[ \t]*(?:\n|$)(.*)", read_text(page), re.DOTALL)
    front = parse_yaml(match[1], shown(page)).data if match else {}
    if not match or not (front.get("name") and front.get("description")):
        raise UserError(
            f"{shown(page)}:1: start it with YAML between two lines of ---, giving `name` and `description`."
        )
    return match[2].strip()
