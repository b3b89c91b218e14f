"""The built-in loop's conversation on the Responses API, with answers that the scripted server never gives."""

import json

import httpx2
import openai
import pytest

from hpcbench.optimizers.harnesses.built_in.cut_off import TokenLimits
from hpcbench.optimizers.harnesses.built_in.responses_loop import ResponsesChat

TEXT = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
DONE = {"status": "completed", "output": [TEXT], "usage": {"input_tokens": 80, "output_tokens": 20}}


def conversation(*answers, window=None, max_reply_tokens=None, stream=False):
    """An answer is a response, or a list of events. Also returns the inputs that are sent."""
    waiting, inputs = list(answers), []

    def server(request):
        inputs.append(json.loads(request.content)["input"])
        answer = waiting.pop(0)
        if isinstance(answer, dict):
            return httpx2.Response(200, json=answer)
        return httpx2.Response(200, text="".join(f"data: {json.dumps(event)}\n\n" for event in answer))

    http = httpx2.Client(transport=httpx2.MockTransport(server))
    client = openai.OpenAI(base_url="http://gateway/v1", api_key="token", http_client=http, max_retries=0)
    return ResponsesChat(client, TokenLimits(max_reply_tokens, window), stream, "", []), inputs


@pytest.mark.parametrize(("limit", "window", "cut_off"), [(21, 101, False), (20, None, True), (None, 100, True)])
def test_a_reply_at_its_limit_is_cut_off_whatever_its_status(limit, window, cut_off):
    chat, _ = conversation(DONE, window=window, max_reply_tokens=limit)
    assert chat.ask("Go").cut_off == cut_off


def test_a_broken_stream_is_asked_for_again_and_its_items_count_without_a_repeat_at_the_end():
    item = {"type": "response.output_item.done", "item": TEXT}
    broken = [item, {"type": "error", "error": {"message": "lost"}}]
    chat, inputs = conversation(broken, [item, {"type": "response.completed", "response": {}}], stream=True)
    assert (chat.ask("Go").text, inputs[1]) == ("Hi", inputs[0])


def test_a_server_that_does_not_stream_does_not_use_up_the_models_turns():
    chat, _ = conversation(DONE, stream=True)
    with pytest.raises(ConnectionError, match="Unset `stream`"):
        chat.ask("Go")


def test_only_items_that_a_server_without_memory_can_take_go_back():
    unstored, sealed = {"type": "reasoning", "id": "a"}, {"type": "reasoning", "id": "b", "encrypted_content": "x"}
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a'}
    output = [unstored, sealed, TEXT | {"content": []}, call, sealed]
    chat, inputs = conversation(DONE | {"output": output}, DONE)
    (said,) = chat.ask("Go").calls
    chat.answer([(said, "error")])
    assert said.function.arguments == '{"a'
    assert inputs[1][1:-1] == [sealed, call | {"arguments": "{}"}]
