"""Each API's wire format, and how a request is made to carry a setup's conditions."""

import asyncio
import json

import httpx
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis import APIS, CUT_OFF_REASONS, STOP_REASONS, ReplyBuilder, join_url
from hpcbench.optimizers.meter.request.shaper import Shaper
from hpcbench.optimizers.meter.request.shaping import limit_of, small_request, with_conditions
from hpcbench.runtime.serving.scripted import replies
from hpcbench.runtime.serving.scripted.server import ROUTES

CHAT, MESSAGES, RESPONSES = APIS["chat"], APIS["messages"], APIS["responses"]
UNKNOWN = ServerTraits()
every_api = pytest.mark.parametrize("api", APIS.values(), ids=APIS)


def read(api, *pieces):
    reply = ReplyBuilder()
    for piece in pieces:
        api.read(piece, reply)
    return reply


@every_api
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("cut_off", [False, True])
def test_a_reply_reads_the_same_on_every_api(api, stream, cut_off):
    played = replies.ScriptedReply(
        think="Hm.", say="So:", call="f", arguments={"x": 1}, usage=(100, 40, 7), cut_off=cut_off
    )
    request = api.prepared(api.question("Hi") | {"stream": stream})
    answer = ROUTES[f"/v1{api.path}"](played, played.tool_call(request), request)
    reply = read(api, *(answer if stream else [answer]))

    assert (reply.reasoning, reply.text, reply.error) == ("Hm.", "So:", None)
    assert [call.function.model_dump() for call in reply.tool_calls] == [{"name": "f", "arguments": '{"x": 1}'}]
    assert reply.finish in (CUT_OFF_REASONS if cut_off else STOP_REASONS)
    assert api.usage(reply.counts) == Usage(fresh_tokens=100, cached_tokens=40, output_tokens=7)


@pytest.mark.parametrize(
    ("api", "answer", "finish"),
    [
        (CHAT, {"choices": [{"message": {"content": None}}]}, None),
        (CHAT, {"choices": [{"message": {}, "finish_reason": "odd"}]}, "odd"),
        (CHAT, {"choices": [{"message": {}, "finish_reason": "MAX_TOKENS"}]}, "max_tokens"),
        (CHAT, {"choices": [{"message": {}, "finish_reason": "null"}]}, None),
        (
            CHAT,
            {"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]},
            "malformed_function_call",
        ),
        (MESSAGES, {"content": []}, None),
        (RESPONSES, {"output": []}, None),
        (RESPONSES, {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "content_filter"),
        (RESPONSES, {"type": "response.created", "response": {"status": "in_progress"}}, None),
    ],
)
def test_the_finish_reason_is_the_servers_own(api, answer, finish):
    assert read(api, answer).finish == finish


def test_a_failed_response_keeps_its_error_and_a_refusal_reaches_the_transcript():
    failed = read(RESPONSES, {"type": "response.failed", "response": {"status": "failed", "error": {"code": "x"}}})
    assert (failed.finish, failed.error) == ("failed", {"code": "x"})
    message = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    refused = read(RESPONSES, {"status": "completed", "output": [message]})
    assert (refused.text, refused.entry(Usage()).content) == ("", "No.")


@pytest.mark.parametrize(
    ("api", "counts"),
    [
        (MESSAGES, {"input_tokens": 5, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 60}),
        (CHAT, {"prompt_tokens": 95, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}),
        (RESPONSES, {"input_tokens": 95, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}),
    ],
)
def test_cache_writes_are_a_part_of_the_fresh_tokens(api, counts):
    usage = api.usage(counts | {"output_tokens": 5, "completion_tokens": 5})
    assert (usage.fresh_tokens, usage.cache_write_tokens, usage.tokens) == (35, 30, 100)


@every_api
@pytest.mark.parametrize("count", [-1, 2**70, "9", 1.5, True, [1]])
def test_a_count_that_is_none_makes_usage_unknown(api, count):
    counts = {"prompt_tokens": count, "input_tokens": count, "completion_tokens": 5, "output_tokens": 5}
    assert api.usage(counts) == Usage()


def test_azures_urls_keep_their_query_and_get_its_header():
    host, query = "https://example.com", "?api-version=2025-01-01"
    deployment = f"{host}/openai/deployments/m{query}"
    assert CHAT.url(deployment) == f"{host}/openai/deployments/m/chat/completions{query}"
    assert RESPONSES.url(deployment) == f"{host}/openai/responses{query}"
    assert RESPONSES.url(f"{host}/openai/v1/") == f"{host}/openai/v1/responses"
    assert join_url(f"{host}/v1?next=a/", "/models") == f"{host}/v1/models?next=a/"
    assert CHAT.headers(deployment, "k")["api-key"] == RESPONSES.headers(f"{host}/openai/v1", "k")["api-key"] == "k"
    assert CHAT.headers(f"{host}/v1", "k") == {"Authorization": "Bearer k"}


@every_api
def test_a_harness_chooses_no_sampling_reasoning_or_limit(api):
    own = {"temperature": 2, "top_p": 0.1, "top_k": 1, "seed": 3, "n": 4, "presence_penalty": 1, "truncation": "auto"}
    own |= {"max_tokens": 9, "max_completion_tokens": 9, "max_output_tokens": 9, **api.reasoning("high")}
    for conditions in (Conditions(), Conditions(top_p=0.9, max_reply_tokens=50, reasoning_effort="low")):
        plain = with_conditions(api, api.question("Hi"), conditions, UNKNOWN)
        assert with_conditions(api, api.question("Hi") | own, conditions, UNKNOWN) == plain
    assert (plain["top_p"], limit_of(api, plain)) == (0.9, 50)
    assert api.reasoning("low").items() <= plain.items()


def test_a_request_follows_what_was_learnt_of_the_server():
    traits = ServerTraits(limit_field="max_tokens", reasoning_fields={"chat_template_kwargs": {"think": False}})
    conditions = Conditions(model_id="m", reasoning_effort="none", extra_body={"chat_template_kwargs": {"a": 1}})
    assert small_request(CHAT, "Hi", 16, conditions, traits) == {
        **CHAT.question("Hi"),
        "model": "m",
        "max_tokens": 16,
        "chat_template_kwargs": {"think": False, "a": 1},
    }


@pytest.mark.parametrize(
    ("engine", "traits", "count", "limit"),
    [
        ("endpoint", UNKNOWN, None, 32_000),
        ("endpoint", ServerTraits(window=200_000), None, 32_000),
        ("llamacpp", ServerTraits(window=65_536), None, 65_536),
        ("vllm", ServerTraits(window=65_536, limit_shares_window=True), 65_000, 536),
        ("endpoint", ServerTraits(window=65_536, limit_shares_window=True), 536, 65_000),
        ("vllm", ServerTraits(window=65_536, limit_shares_window=True), "no count", 65_536),
    ],
)
def test_a_reply_on_messages_may_take_the_rest_of_the_window(engine, traits, count, limit):
    def server(request):
        assert count and request.url.path == "/v1/messages/count_tokens"
        assert json.loads(request.content).keys() == {"model", "messages"}
        return httpx.Response(200, stream=httpx.ByteStream(json.dumps({"input_tokens": count}).encode()))

    shaper, http = Shaper(Conditions(engine=engine), traits), httpx.AsyncClient(transport=httpx.MockTransport(server))
    body = shaper.body(MESSAGES, MESSAGES.question("Hi") | {"max_tokens": 9}, 0)
    assert asyncio.run(shaper.fitted(MESSAGES, body, http, "http://server/v1", {}))["max_tokens"] == limit
    assert limit_of(CHAT, shaper.body(CHAT, CHAT.question("Hi") | {"max_tokens": 9}, 0)) is None


def test_one_seed_gives_each_slot_and_turn_its_own_and_the_same_again():
    def seeds():
        shapers = [Shaper(Conditions(seed=seed), UNKNOWN, slot) for seed in (0, 1) for slot in ("a/1", "a/2", "b/1")]
        return [shaper.body(CHAT, CHAT.question("Hi"), turn)["seed"] for shaper in shapers for turn in range(3)]

    assert seeds() == seeds()
    assert len(set(seeds())) == 18
    assert all(0 <= seed < 2**31 for seed in seeds())


def test_an_extension_whose_api_would_lose_a_condition_is_refused():
    with pytest.raises(UserError, match="seed: the messages API has no seed"):
        Shaper(Conditions(seed=1), UNKNOWN).body(MESSAGES, MESSAGES.question("Hi"), 0)


@pytest.mark.parametrize("own", range(5))
def test_the_conversations_end_is_marked_for_the_cache_within_the_limit_of_four_marks(own):
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    earlier = [{"role": "user", "content": [{"type": "text", "text": "a", **mark}]}] * own
    request = {"system": "Rules", "messages": [*earlier, {"role": "user", "content": "Hi"}]}
    before = json.dumps(request)
    body = MESSAGES.prepared(request)

    assert json.dumps(body).count("cache_control") == [2, 2, 3, 4, 4][own]
    assert ("cache_control" in str(body["messages"][-1])) == (own < 4)
    assert json.dumps(request) == before


@pytest.mark.parametrize("api", [CHAT, MESSAGES])
@pytest.mark.parametrize("content", [None, "", " \n", [], [{"type": "text", "text": "\n"}]])
def test_no_harness_sends_an_empty_reply_back(api, content):
    request = {"messages": [{"role": "assistant", "content": content}, {"role": "user", "content": "Go on."}]}
    assert api.prepared(request)["messages"][0]["content"] in ("(nothing)", [{"type": "text", "text": "(nothing)"}])


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_that_a_harness_drops_or_renames_goes_back_as_it_came(stream):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    shaper, messages, given = Shaper(Conditions(), UNKNOWN), [{"role": "user", "content": "Hi"}], []
    for turn in range(2):  # with the same id each time
        message = {"role": "assistant", "reasoning": f"Plan {turn}", "reasoning_details": [{"data": turn}]}
        given.append(message | {"tool_calls": [call | {"extra_content": {"signature": turn}}]})
        pieces = [{"delta": {key: value}} for key, value in given[-1].items()] if stream else [{"message": given[-1]}]
        shaper.remember(CHAT, {"messages": messages}, read(CHAT, *({"choices": [piece]} for piece in pieces)))
        messages += [{"role": "assistant", "reasoning_content": "Plan", "tool_calls": [call]}, messages[0]]

    assert shaper.body(CHAT, {"messages": messages}, 2)["messages"][1::2] == given
    another = [messages[0], {"role": "assistant", "content": "Other."}]
    assert shaper.body(CHAT, {"messages": another}, 2)["messages"] == another
