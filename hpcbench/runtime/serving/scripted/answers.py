"""A scripted reply in each API's form: one object, or the events of a stream."""

import json
import time
from collections.abc import Iterator
from typing import Any

from hpcbench.runtime.serving.scripted.replies import ScriptedReply

Json = dict[str, Any]
SIGNATURE = "scripted"  # stands for what a hosted API signs or encrypts its reasoning with


def chat_answer(reply: ScriptedReply, call: Json | None, request: Json) -> Json | Iterator[Json]:
    """Answer as OpenAI's chat completions do."""
    message: Json = {"role": "assistant", "content": reply.say}
    if reply.think:
        message["reasoning_content"] = reply.think
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        message["tool_calls"] = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    reason = "tool_calls" if call else "stop"
    finish = {"index": 0, "finish_reason": "length" if reply.cut_off else reason}
    head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
    usage: Json = {}
    if reply.usage:
        fresh, cached, output = reply.usage
        counts = {"prompt_tokens": fresh + cached, "completion_tokens": output, "total_tokens": sum(reply.usage)}
        usage = {"usage": counts | {"prompt_tokens_details": {"cached_tokens": cached}}}
    if not request.get("stream"):
        return head | {"choices": [finish | {"message": message}]} | usage

    head["object"] = "chat.completion.chunk"
    chunks: list[Json] = [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [finish | {"delta": {}}]},
    ]
    if usage and (request.get("stream_options") or {}).get("include_usage"):
        chunks.append(head | {"choices": []} | usage)
    return iter(chunks)


def messages_answer(reply: ScriptedReply, call: Json | None, request: Json) -> Json | Iterator[Json]:
    """Answer as Anthropic's messages API does."""
    blocks = list(_message_blocks(reply, call))
    reason = "tool_use" if call else "end_turn"
    finish = {"stop_reason": "max_tokens" if reply.cut_off else reason, "stop_sequence": None}
    usage = _message_usage(reply)
    head = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": "scripted"}
    if not request.get("stream"):
        return head | {"content": [start | rest for start, _, rest in blocks], "usage": usage} | finish

    # A stream's first event counts one output token, and its last but one gives the real count.
    first_usage = usage | {"output_tokens": 1} if usage else {}
    last_usage = {"output_tokens": usage["output_tokens"]} if usage else {}
    events: list[Json] = [{"type": "message_start", "message": head | {"content": [], "usage": first_usage}}]
    for index, (start, delta, _) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": finish, "usage": last_usage}, {"type": "message_stop"}]
    return iter(events)


def _message_blocks(reply: ScriptedReply, call: Json | None) -> Iterator[tuple[Json, Json, Json]]:
    """Yield each block as it starts, its delta, and what it has gained when it is done."""
    if reply.think:
        start: Json = {"type": "thinking", "thinking": "", "signature": SIGNATURE}
        yield start, {"type": "thinking_delta", "thinking": reply.think}, {"thinking": reply.think}
    if reply.say:
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.say}, {"text": reply.say}
    if call:
        start = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        # A whole message can hold only an object, so broken JSON is wrapped in one.
        given = json.loads(call["arguments"]) if isinstance(reply.arguments, dict) else {"text": reply.arguments}
        yield start, {"type": "input_json_delta", "partial_json": call["arguments"]}, {"input": given}


def _message_usage(reply: ScriptedReply) -> dict[str, int]:
    if not reply.usage:
        return {}
    fresh, cached, output = reply.usage
    usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": output}
    if reply.cache_write is not None:
        usage["input_tokens"] -= reply.cache_write
        usage["cache_creation_input_tokens"] = reply.cache_write
    return usage


def responses_answer(reply: ScriptedReply, call: Json | None, request: Json) -> Json | Iterator[Json]:
    """Answer as OpenAI's Responses API does."""
    items = list(_response_items(reply, call, request))
    head = {"id": f"resp_{time.time_ns()}", "object": "response", "created_at": 0, "model": "scripted"}
    response: Json = head | {"status": "completed", "error": None, "output": [start | rest for start, _, rest in items]}
    if reply.cut_off:
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if reply.usage:
        fresh, cached, output = reply.usage
        counts = {"input_tokens": fresh + cached, "output_tokens": output, "total_tokens": sum(reply.usage)}
        response["usage"] = counts | {"input_tokens_details": {"cached_tokens": cached}}
    if not request.get("stream"):
        return response
    events: list[Json] = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, (start, delta, rest) in enumerate(items):
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": start},
            {"item_id": start["id"], "output_index": index, **delta},
            {"type": "response.output_item.done", "output_index": index, "item": start | rest},
        ]
    events.append({"type": f"response.{response['status']}", "response": response})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _response_items(reply: ScriptedReply, call: Json | None, request: Json) -> Iterator[tuple[Json, Json, Json]]:
    """Yield each item as it starts, its delta, and what it has gained when it is done."""
    if reply.think:
        rest: Json = {"summary": [{"type": "summary_text", "text": reply.think}]}
        if "reasoning.encrypted_content" in (request.get("include") or ()):
            rest["encrypted_content"] = SIGNATURE
        delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": reply.think}
        yield {"type": "reasoning", "id": f"rs_{time.time_ns()}", "summary": []}, delta, rest
    if reply.say:
        start = {"type": "message", "id": f"msg_{time.time_ns()}", "role": "assistant", "status": "in_progress"}
        delta = {"type": "response.output_text.delta", "content_index": 0, "delta": reply.say}
        rest = {"status": "completed", "content": [{"type": "output_text", "text": reply.say, "annotations": []}]}
        yield {**start, "content": []}, delta, rest
    if call:
        start = {"type": "function_call", "id": f"fc_{time.time_ns()}", "call_id": call["id"], "name": call["name"]}
        delta = {"type": "response.function_call_arguments.delta", "delta": call["arguments"]}
        yield {**start, "arguments": ""}, delta, {"arguments": call["arguments"]}
