"""Packets in prompts and workspaces."""

import re

import pytest

from hpcbench.core.errors import UserError
from tests.optimizers.local_job import edit, shell

FRONT = "\ufeff---\r\nname: {0}\r\ndescription: d\r\n---\r\n{0} says {{{{ hello }}}}"


def test_a_packet_adds_its_pages_for_the_language_and_nothing_else(local_job):
    for page in ("a", "a/c", "a/fortran", "b"):
        local_job.lab.write(f"packets/{page}/SKILL.md", FRONT.format(page))
    local_job.lab.write("packets/a/c/docs/more.md", "a linked page")
    local_job.lab.write("packets/b/tools/greet", "#!/bin/sh\necho greetings")
    local_job.server.play(shell("greet; cat packets/a/c/docs/more.md; ls packets/a"))
    control, treatment = local_job.episode(), local_job.episode(packet="a+b")

    pages = re.findall(r'<page path="(.*?)">\n(.*?)\n</page>', treatment.said("system")[0])
    assert pages == [(f"packets/{page}/SKILL.md", page + " says {{ hello }}") for page in ("a", "a/c", "b")]
    assert treatment.said("system")[0].split("\n\n<page")[0] == control.said("system")[0]
    assert treatment.said("user") == control.said("user")
    assert treatment.said("tool")[0].split() == ["greetings", "a", "linked", "pageSKILL.md", "c"]
    local_job.lab.write("packets/a/c/SKILL.md", FRONT.format("c") + " [more](docs/more.md#top)")
    local_job.lab.write("packets/a/docs/other.md", "for another language")
    inlined = local_job.episode(packet="a", reply="code_block", max_turns=1).said("system")[0]
    assert ("a linked page" in inlined, "another language" in inlined) == (True, False)
    with pytest.raises(UserError, match="has pages for c, fortran, and none for python"):
        local_job.episode(packet="a", languages="python")


def test_a_page_without_front_matter_is_refused(local_job):
    local_job.lab.write("packets/bare/SKILL.md", "# Tips")
    with pytest.raises(UserError, match=r"bare/SKILL\.md:1: start it with YAML"):
        local_job.episode(packet="bare")


def test_the_autokernel_tool_keeps_reverts_and_submits_through_the_real_judge(local_job):
    try_it = shell("autokernel try note")
    local_job.server.play(
        edit(2), try_it, edit(9), try_it, shell("grep -c '2 \\*' times2.c"), shell("autokernel submit")
    )
    result = local_job.episode(packet="autokernel")

    assert result.said("tool")[4] == "1", result.said("tool")
    assert result.grade == ("submit", "ok")
