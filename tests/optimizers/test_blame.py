"""Whose doing an ending is: each way in which real servers fail, on every API, streamed and not."""

import asyncio
import random
from dataclasses import replace

import httpx
import pytest

from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Stop
from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis import APIS
from hpcbench.optimizers.meter.blame import decide_ending
from hpcbench.optimizers.meter.blame.evidence import ApiResponse, Control
from hpcbench.optimizers.meter.history import RequestHistory, RequestPrompt
from hpcbench.optimizers.meter.request.controls import control_body
from hpcbench.optimizers.meter.upstream.admission import Admission
from hpcbench.optimizers.task.budget import Budget, EpisodeStoppedError
from tests.optimizers.simulation import EVERY_WAY, STEPS, Episode, Transport, healthy, play, simulate
from tests.optimizers.wire_formats import Raw, error

WINDOW = 1500  # holds the first two prompts, of about 670 and 1,250 tokens
KNOWN = {"traits": {"window": WINDOW}}
WIDE = {"traits": {"window": 100_000}}
SHARED_CONTEXT = error(500, "Context size has been exceeded.", code=500, type="server_error")
TOO_LONG = "This model's maximum context length is 1500 tokens. However, your request has 1830 input tokens."
HARMONY = error(500, "unexpected tokens remaining in message header: to=functions.submit")
OUTAGE = {"pieces": [], "finish": None, "prompt": 0, "output": 0}


def answer_to(request, fault):
    return healthy(request, **fault) if isinstance(fault, dict) else fault


def from_turn(turn, fault):
    """Only this conversation fails. Shorter ones are answered."""
    return lambda request: answer_to(request, fault) if request.turn >= turn and request.has_task else None


def in_requests(numbers, fault):
    """Whatever is asked then fails."""
    return lambda request: answer_to(request, fault) if request.number in numbers else None


def for_good(fault):
    return in_requests(range(2, 10**6), fault)


def beyond(window, fault):
    return lambda request: answer_to(request, fault) if request.tokens > window else None


def limit_shares_window(status):
    return lambda request: error(status, TOO_LONG) if request.tokens + (request.limit or 0) > 3000 else None


def drops_oldest(window):
    def server(request):
        while request.tokens > window and len(request.messages) > 1:
            request = replace(request, messages=request.messages[1:])
        return healthy(request, prompt=min(request.tokens, window))

    return server


def drops_middle(request):
    kept = replace(request, messages=request.messages[:1] + request.messages[1:][-1:])
    return healthy(request, prompt=kept.tokens) if request.turn >= 2 else None


def drops_a_little(request):
    return healthy(request, prompt=2370) if request.tokens > 2400 else None


def long_reply(request):
    """A healthy server, and a model that would write for ever."""
    if request.turn >= 1:
        length = request.limit if request.is_control else 2000
        return healthy(
            request,
            pieces=["word " * (1 if request.is_control else 8)] * length,
            output=length,
            between=0.1 if request.is_control else 0.8,
            finish="length",
        )
    return None


def strips_reasoning(request):
    """A healthy server with no reasoning parser, whose chat template leaves earlier reasoning out."""
    kept = [each | {"content": each["content"].rpartition("</think>")[2]} for each in request.messages]
    pieces = ["go on", "<think>" + "a b c d " * 2000 + "</think>"] if request.turn < STEPS - 1 else ["solved"]
    return healthy(request, pieces=pieces, prompt=replace(request, messages=kept).tokens, output=8000)


def counts_only_what_is_new(request):
    """Older versions of Ollama leave out what they have in their cache."""
    return (
        None if request.is_control else healthy(request, prompt=replace(request, messages=request.messages[-2:]).tokens)
    )


def overflows_by_way(request):
    """As on OpenAI's Responses API, the error has no status in a stream."""
    if request.tokens <= WINDOW:
        return None
    code = "context_length_exceeded"
    return healthy(request, pieces=[], error={"code": code}) if request.streams else error(400, "no", code=code)


def with_small_limit(fault):
    """The conversation overflows, and the model cannot answer within a control's limit."""
    overflows = beyond(WINDOW, error(400, TOO_LONG, code="context_length_exceeded"))
    return lambda request: overflows(request) or (answer_to(request, fault) if request.is_control else None)


def after_its_start(fault):
    return lambda request: fault if request.turn >= 1 and not request.is_control else None


def slow_with_unreported_cache(request):
    """A model that writes 5 tokens a second for ever, after a short turn whose long prompt came from the cache."""
    if request.turn == 0 and not request.is_control:
        return healthy(request, output=5)
    length = request.limit if request.is_control else 3000
    return healthy(
        request,
        pieces=["word" * (1 if request.is_control else 2)] * length,
        output=length,
        finish="length",
        between=0.2 if request.is_control else 0.4,
    )


def row(name, server, expected, **options):
    return pytest.param(server, expected, options, id=name)


SERVERS_DOING = [
    row("shared context, for a while", in_requests(range(1, 4), SHARED_CONTEXT), "solved", **WIDE),
    row("shared context", from_turn(1, SHARED_CONTEXT), "owed"),
    row("shared context, near the window", from_turn(1, SHARED_CONTEXT), "owed", **KNOWN),
    row("a proxy's 413", beyond(WINDOW, Raw([b"<h1>Request Entity Too Large</h1>"], 413)), "owed", **KNOWN),
    row("413 for tokens a minute", beyond(WINDOW, error(413, "Limit 1500, requested 1830 tokens")), "owed"),
    row("400 for tokens a minute", from_turn(1, error(400, "Tokens per minute limit exceeded")), "owed"),
    row("5xx with the word context", from_turn(1, error(500, "context deadline exceeded")), "owed"),
    row("503 in an overflow's words", from_turn(1, error(503, TOO_LONG)), "owed"),
    row("an outage in an overflow's words", for_good(error(500, TOO_LONG)), "owed"),
    row("one that ends between controls", in_requests((2, 3), error(500, TOO_LONG)), "solved"),
    row("an outage in a parser's words", for_good(HARMONY), "owed"),
    row("a 400 about the request's calls", from_turn(1, error(400, "invalid tool call id")), "owed"),
    row("a filter that limits prompts", from_turn(1, error(400, "Invalid prompt: we've limited access")), "owed"),
    row("a template's complaint", from_turn(1, error(400, "prompt: a system message must be the first")), "owed"),
    row("a batch that is too small", from_turn(1, error(500, "input exceeds the batch size in tokens")), "owed"),
    row("a 403 for one conversation", from_turn(1, error(403, "flagged")), "owed"),
    row("a 403 for all", for_good(error(403, "key revoked")), "paused"),
    row("an overflow far below the window", from_turn(1, error(400, TOO_LONG)), "owed", **WIDE),
    row("an unknown 500", from_turn(2, error(500, "E4711")), "owed"),
    row("an unknown 400", from_turn(2, error(400, "E4711")), "owed"),
    row("empty 200s", from_turn(1, OUTAGE), "owed"),
    row("empty 200s, for a while", in_requests((1, 2), OUTAGE), "solved"),
    row("empty 200s that say stop", from_turn(1, OUTAGE | {"finish": "stop"}), "owed"),
    row("an abort with no word", from_turn(1, {"pieces": ["So"], "finish": None, "reaches_done": True}), "owed"),
    row("an apology with no finish reason", from_turn(1, OUTAGE | {"pieces": ["Try later"]}), "owed"),
    row("an error inside a 200", from_turn(1, {"error": {"message": "overloaded"}}), "owed"),
    *(
        row(reason, from_turn(1, {"finish": reason}), "owed")
        for reason in ("insufficient_system_resource", "content_filter", "refusal", "abort", "never_heard_of")
    ),
    row("a window that is not full", from_turn(1, {"finish": "model_context_window_exceeded"}), "owed", **WIDE),
    row("a first prompt that is refused", beyond(500, error(400, TOO_LONG)), "owed"),
    row("a first prompt that is truncated", drops_oldest(280), "owed"),
    row("a first prompt beyond context_length", lambda _: None, "owed", conditions={"context_length": 600}),
    row("truncation far below the window", drops_oldest(WINDOW), "owed", **WIDE),
    *(
        row(
            f"the reply limit counts, {status}, {name}",
            limit_shares_window(status),
            "solved",
            traits=traits,
            conditions={"max_reply_tokens": 32_000},
        )
        for status in (400, 500)
        for name, traits in (("known window", {"window": 3000}), ("unknown window", {}))
    ),
    row("a hang", from_turn(1, {"before": 10**6}), "owed"),
    row("one hang", in_requests((1,), {"before": 10**6}), "solved"),
    row("a late hang", lambda request: healthy(request, before=10**6 if request.turn == 3 else 200), "owed"),
    row("a drip", from_turn(1, {"pieces": ["a"] * 500, "between": 10}), "owed"),
    row("a drip that leaves no time", lambda request: healthy(request, before=[1, 990, 20, 20][request.turn]), "owed"),
    row("no quota", from_turn(2, error(429, "See your plan", code="insufficient_quota")), "paused"),
    row("402", from_turn(2, Raw([b""], 402)), "paused"),
    row("no credit", from_turn(2, error(400, "Your credit balance is too low")), "paused"),
    row("a quota for each minute", in_requests((1, 2), error(429, "You exceeded your current quota")), "solved"),
    row("a wrong key", from_turn(0, error(401, "no")), "paused"),
    row("the same count for every prompt", lambda request: healthy(request, prompt=300), "solved"),
    row("a made-up count", from_turn(0, {"prompt": 1000}), "solved"),
    row(
        "a crude count",
        lambda request: healthy(request, prompt=200 * request.turn + 600 * request.has_task + 9),
        "solved",
    ),
    row("two made-up counts", lambda request: healthy(request, prompt=260 if request.has_task else 9), "solved"),
    row("reasoning that the template drops", strips_reasoning, "solved", conditions={"budget_tokens": 10**6}),
    row("a count without the cache", counts_only_what_is_new, "solved"),
    *(
        row(reason, from_turn(0, {"finish": reason}), "solved")
        for reason in ("eos", "eos_token", "stop_sequence", "STOP", "COMPLETE", "tool_calls", "end_turn")
    ),
    row("a conversation that just fits", drops_oldest(2450), "solved", traits={"window": 2450, "truncates": True}),
    row("one wrong count", in_requests((2,), {"prompt": 400}), "solved"),
]
MODELS_DOING = [
    row("overflow", beyond(WINDOW, error(400, TOO_LONG)), "context"),
    row("overflow as a 500", beyond(WINDOW, error(500, TOO_LONG)), "context", **KNOWN),
    row("overflow in a 200", beyond(WINDOW, {"pieces": [], "error": {"message": TOO_LONG, "code": 400}}), "context"),
    row("overflow as a code", beyond(WINDOW, error(400, "no", code="context_length_exceeded")), "context"),
    row("overflow in other words", beyond(WINDOW, error(400, "input token count exceeds 1500")), "context"),
    row("overflow in unknown words", beyond(WINDOW, error(400, "E4711")), "context", **KNOWN),
    row("overflow as a lost task", beyond(WINDOW, error(500, "no user query found in messages")), "context"),
    row("overflow as a 500 with no figures", beyond(WINDOW, error(500, "input length exceeds the context")), "context"),
    row("overflow of a sequence", beyond(WINDOW, error(422, "sequence is longer than max_seq_len")), "context"),
    row("overflow that a stream reports differently", overflows_by_way, "context"),
    row("overflow where a small limit is refused", with_small_limit(error(400, "raise max_tokens")), "context"),
    row("overflow where a small limit gives nothing", with_small_limit(OUTAGE | {"finish": "length"}), "context"),
    row("a full window", beyond(WINDOW, {"finish": "model_context_window_exceeded"}), "context", **KNOWN),
    row("truncation", drops_oldest(WINDOW), "context"),
    row("truncation at a known window", drops_oldest(WINDOW), "context", **KNOWN),
    row("truncation in the last turn", drops_oldest(2000), "context"),
    row("a little truncation", drops_a_little, "context", traits={"window": 2400, "truncates": True}),
    row("truncation in the middle", drops_middle, "context"),
    row("a count that stops at the window", beyond(1300, {"prompt": 1300}), "context"),
    row("beyond context_length", lambda _: None, "context", conditions={"context_length": WINDOW}),
    row("an unreadable call as a 500", from_turn(1, HARMONY), "turns"),
    row("an unreadable call in Ollama's words", from_turn(1, error(500, "error parsing tool call: raw=")), "turns"),
    row("an unreadable call in XML", from_turn(1, error(500, "XML syntax error on line 8: unexpected EOF")), "turns"),
    row("an unreadable header as a 400", from_turn(1, error(400, "Could not parse header: too many tokens")), "turns"),
    row("an unreadable call as a 400", after_its_start(error(400, "failed to parse the tool call")), "turns"),
    row("an unreadable call as another code", from_turn(1, error(400, "no", code="tool_call_parse_error")), "turns"),
    row("an unreadable call as a code", from_turn(1, error(400, "no", code="tool_use_failed")), "turns"),
    row("an unreadable call as a reason", from_turn(1, {"finish": "MALFORMED_FUNCTION_CALL"}), "turns", retries=99),
    row("giving up", from_turn(1, {"pieces": ["I give up"]}), "finished"),
    row("silence", from_turn(1, {"pieces": [], "output": 1}), "finished"),
    row(
        "uncounted silence", from_turn(1, {"pieces": [], "counted": False}), "finished", traits={"counts_usage": False}
    ),
    row("a cut-off reply", from_turn(1, {"pieces": ["so"], "finish": "length"}), "finished"),
    row("slow turns", lambda request: healthy(request, before=300), "time"),
    row("an endless reply", long_reply, "time"),
    row("an endless reply on a slow server", slow_with_unreported_cache, "time"),
]


@pytest.mark.parametrize(("server", "expected", "options"), [*SERVERS_DOING, *MODELS_DOING])
def test_an_ending_is_judged_alike_on_every_api(monkeypatch, server, expected, options):
    outcomes = {way: play(monkeypatch, server, *way, **options).outcome for way in EVERY_WAY}
    assert outcomes == dict.fromkeys(EVERY_WAY, expected)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("counted", "traits", "expected"),
    [(True, {}, "solved"), (False, {}, "owed"), (False, {"counts_usage": False, "gives_finish": False}, "solved")],
)
def test_a_whole_reply_needs_no_finish_reason(monkeypatch, stream, counted, traits, expected):
    server = from_turn(0, {"finish": None, "counted": counted, "reaches_done": True})
    assert play(monkeypatch, server, "chat", stream, traits=traits, keeps_broken_replies=True).outcome == expected


def test_a_first_reply_needs_the_finish_reason_that_its_server_usually_gives(monkeypatch):
    server = from_turn(0, {"pieces": ["So"], "finish": None})
    assert play(monkeypatch, server, "messages", False, traits={"gives_finish": True}).outcome == "owed"


def test_reasoning_that_the_meter_puts_back_and_the_template_drops_is_no_truncation():
    def prompt(reasoning, *later):
        task = {"role": "user", "content": "word " * 1000}
        request = {"messages": [task, {"role": "assistant", "content": "So"}, *later]}
        shaped = {"messages": [task, {"role": "assistant", "content": "So", "reasoning": reasoning}, *later]}
        return RequestPrompt.of(APIS["chat"], request, shaped)

    memory, thought = RequestHistory(), "hmm " * 5000
    memory.add_answer(prompt(thought), {}, ApiResponse(usage=Usage(fresh_tokens=6000, output_tokens=1)))
    assert memory.estimate(prompt(thought, {"role": "user", "content": "Go on"})).least < 1000


def test_the_yardstick_for_truncation_is_sent_without_the_tools():
    body = {"messages": [], "tools": [{"name": "write"}], "tool_choice": "auto"}
    sent = {control: set(control_body(control, APIS["chat"], body, None)) for control in (Control.SHORT, Control.BARE)}
    assert sent == {Control.SHORT: {"messages", "tools"}, Control.BARE: {"messages"}}


def test_a_control_request_takes_no_longer_than_a_whole_budget(monkeypatch):
    episode = play(monkeypatch, from_turn(0, {"before": 10**6}), conditions={"budget_time": 3})
    assert (episode.outcome, round(episode.budget.outage)) == ("owed", 6)


def test_an_owed_slot_has_the_servers_own_words(monkeypatch):
    assert "E4711" in play(monkeypatch, from_turn(2, error(500, "E4711"))).stopped.detail


def test_a_harness_that_crashes_while_it_waits_for_the_server_leaves_the_slot_owed():
    budget, crash = Budget(Conditions()), EpisodeStoppedError(Stop.CRASHED, "timed out")
    with budget.call(turn=True):
        assert decide_ending(crash, budget).stop == "server"
    assert decide_ending(crash, budget).stop == "crashed"


def test_an_exhausted_quota_is_not_asked_again(monkeypatch):
    assert len(play(monkeypatch, from_turn(0, Raw([b""], 402))).transport.requests) == 1


def test_a_lowered_reply_limit_leaves_the_model_all_of_the_window(monkeypatch):
    options = {"traits": {"window": 3000}, "conditions": {"max_reply_tokens": 32_000}}
    last = play(monkeypatch, limit_shares_window(400), **options).transport.requests[-1]
    assert last.tokens + last.limit == 3000


def test_a_refusal_of_any_conversation_is_passed_to_the_harness_whatever_its_words(monkeypatch):
    episode = play(monkeypatch, lambda _: error(400, "thinking tokens exceed the maximum"), retries=0)
    assert (episode.budget.outage < 1, episode.outcome) == (True, "owed")
    assert episode.received[0] == '{"error": {"message": "thinking tokens exceed the maximum"}}'


def test_a_healthy_server_gets_no_control_request(monkeypatch):
    assert len(play(monkeypatch, lambda _: None, **WIDE).transport.requests) == STEPS


FAULTS = [
    *(error(status, "trouble") for status in (400, 404, 408, 413, 422, 429, 500, 502, 503, 529)),
    *({"finish": reason} for reason in ("content_filter", "insufficient_system_resource", "error", "new")),
    SHARED_CONTEXT,
    error(500, TOO_LONG),
    error(402, "pay"),
    httpx.ConnectError("refused"),
    Raw([b"<html>"]),
    Raw([b"{}"]),
    OUTAGE,
    OUTAGE | {"finish": "stop"},
    {"pieces": ["go on, bu"], "finish": None, "counted": False},
    {"pieces": ["I"], "error": {"message": "overloaded"}},
    {"before": 10**6},
    {"pieces": ["a"] * 200, "between": 20},
    {"prompt": -1},
    {"prompt": 300},
    {"output": "many"},
]


def random_episode(monkeypatch, seed, model):
    """Bursts of faults hit whatever is asked then, controls included, under a harness of any habits."""
    chance, faults = random.Random(seed), {}
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(STEPS + 2)
        faults |= dict.fromkeys(range(start, start + chance.choice((1, 1, 2, 3, 50))), chance.choice(FAULTS))

    def server(request):
        fault = faults.get(request.number)
        if isinstance(fault, dict) and {"prompt", "output"} >= fault.keys():
            return model(request) or healthy(request, **fault)
        return answer_to(request, fault) if fault else model(request)

    options = chance.choice(({}, WIDE)) | {
        "retries": chance.randint(0, 3),
        "keeps_broken_replies": chance.random() < 0.3,
    }
    return play(monkeypatch, server, *chance.choice(EVERY_WAY), **options).outcome


def test_no_random_fault_fails_a_slot(monkeypatch):
    outcomes = {seed: random_episode(monkeypatch, seed, lambda _: None) for seed in range(300)}
    assert {seed: each for seed, each in outcomes.items() if each not in ("solved", "owed", "paused")} == {}
    assert {"solved", "owed", "paused"} <= set(outcomes.values())


def test_among_random_faults_the_models_own_are_still_charged(monkeypatch):
    outcomes = {random_episode(monkeypatch, seed, from_turn(1, HARMONY)) for seed in range(40)}
    assert "turns" in outcomes


@pytest.mark.parametrize("agents", [1, 8])
def test_waiting_for_a_servers_slot_is_not_charged(monkeypatch, agents):
    transport = Transport("chat", lambda request: healthy(request, before=200))
    shared = {"traits": {"slots": 1}, "admission": Admission()}

    async def together():
        return await asyncio.gather(*(Episode("chat", False, transport, **shared).run() for _ in range(agents)))

    episodes = simulate(monkeypatch, together())
    assert ([each.outcome for each in episodes], transport.most_running) == (["solved"] * agents, 1)
    assert episodes[-1].budget.queued == pytest.approx((agents - 1) * STEPS * 200, abs=1)
