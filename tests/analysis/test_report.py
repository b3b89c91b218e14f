"""The HTML report, as text and in a browser."""

import json
import shutil

import pytest

from hpcbench.analysis.report import evidence
from tests.analysis.campaign import add_episodes
from tests.store.runs import add_wave, make_run, make_setup
from tests.support import need

HOSTILE = "</pre></script><script>document.title='taken'</script><img src=x onerror=\"document.title='taken'\">"
SOURCE = f"\nfor (int i = 0; i<n; i++) a[i] &= 1; // {HOSTILE}"
TRANSCRIPT = [
    {"role": "assistant", "content": HOSTILE, "reasoning": "Think of \ud800"},
    {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "submit", "arguments": json.dumps({"source": "a\nb"})}}],
    },
    {"role": "a new role", "new key": {"a": 1}, "tool_calls": 5},
    '{"role": "end", "stop": "fini',
]


@pytest.fixture
def run(workspace):
    agent, compiler = make_setup("t", engine="scripted"), make_setup("c")
    run = make_run(workspace, agent, compiler, pairs=[("t", "c")], title=HOSTILE)
    episodes = [[("score", 5, "draft", "wrong"), ("submit", 9, SOURCE, float(x))] for x in (2, 10, 3, 4, 5, 6, 9)]
    add_episodes(run, agent, [*episodes, None], transcript=TRANSCRIPT)
    add_wave(run, compiler, [1] * 7 + [None], detail=HOSTILE)
    return run


def test_the_report_leads_with_the_finding_and_keeps_text_as_text(run, command, monkeypatch):
    monkeypatch.setattr(evidence, "TRANSCRIPT_CHARACTERS", 7)
    monkeypatch.setattr(evidence, "LEAST_OF_A_MESSAGE", 60)
    finding = json.loads(command("report", "--json").out)["finding"]
    assert finding.startswith("t gives faster kernels than c: 4.87x over 7 kernel(s), with 1 missing, 95% interval")
    assert finding.endswith("(scripted, provisional).")
    page = (run.analysis / "report.html").read_text()
    assert page.index(finding) < page.index("not a language model") < page.index("<figure>") < page.index("<table")
    assert (page.count("<script>"), page.count("<img src=x")) == (1, 0)
    for text in (
        "→ submit\nsource: a\nb",
        "a new role",
        "unreadable line",
        "more characters are left out",
        "slot 1: owed",
    ):
        assert text in page


@pytest.mark.full
def test_the_report_works_offline_in_chromium(run, command):
    need("chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    command("report")
    url, requests, problems = (run.analysis / "report.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto(url)
        assert page.locator("#finding").inner_text().startswith("t gives faster kernels than c")
        assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [1400] * 5

        column = page.locator("#by-kernel td:nth-child(2)")
        descending = ["10.00x", "9.00x", "6.00x", "5.00x", "4.00x", "3.00x", "2.00x"]
        for expected in (descending, descending[::-1]):
            page.locator("#by-kernel").get_by_role("button", name="t (scripted)").click()
            assert column.all_inner_texts() == [*expected, "missing"]

        slot = page.locator("#kernel-1 .slot").first
        assert not slot.is_visible()
        page.get_by_role("link", name="k1").click()
        slot.get_by_text("t (scripted), slot 1: solved, 10.00x").click()
        assert slot.locator(".source").is_visible()
        assert slot.locator(".source").text_content() == SOURCE
        assert slot.locator(".grades td:nth-child(3)").all_inner_texts() == ["wrong", "ok"]
        slot.get_by_text("Transcript: 4 messages").click()
        assert slot.locator(".transcript pre").first.inner_text().startswith(HOSTILE)
        assert page.title() == HOSTILE
    assert (len([each for each in requests if not each.startswith("data:")]), problems) == (1, [])
