"""The `scripted` engine: both model APIs, streamed or not, with replies from a file. It is not a language model."""

import hmac
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from hpcbench.launch.serving.replies import Reply, Script, read_script

KEY_VARIABLE = "SCRIPTED_API_KEY"
Json = dict[str, Any]


def openai_answer(reply: Reply, call: Json | None, request: Json) -> Json | Iterator[Json]:
    message: Json = {"role": "assistant", "content": reply.say}
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        message["tool_calls"] = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    finish = {"index": 0, "finish_reason": "length" if reply.cut_off else "tool_calls" if call else "stop"}
    head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
    usage: Json = {}
    if reply.usage:
        fresh, cached, output = reply.usage
        counts = {"prompt_tokens": fresh + cached, "completion_tokens": output, "total_tokens": sum(reply.usage)}
        usage = {"usage": counts | {"prompt_tokens_details": {"cached_tokens": cached}}}
    if not request.get("stream"):
        return head | {"choices": [finish | {"message": message}]} | usage
    head["object"] = "chat.completion.chunk"
    chunks = [head | {"choices": [{"index": 0, "delta": message}]}, head | {"choices": [finish | {"delta": {}}]}]
    asked = usage and (request.get("stream_options") or {}).get("include_usage")
    return iter([*chunks, *([head | {"choices": []} | usage] if asked else [])])


def anthropic_answer(reply: Reply, call: Json | None, request: Json) -> Json | Iterator[Json]:
    blocks: list[tuple[Json, Json, Json]] = []  # each as it starts, its delta, and its whole
    if reply.say:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.say}, {"text": reply.say}))
    if call:
        start = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        whole = {
            "input": json.loads(call["arguments"]) if isinstance(reply.arguments, dict) else {"text": reply.arguments}
        }
        blocks.append((start, {"type": "input_json_delta", "partial_json": call["arguments"]}, whole))
    finish = {
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if call else "end_turn",
        "stop_sequence": None,
    }
    usage = dict(zip(("input_tokens", "cache_read_input_tokens", "output_tokens"), reply.usage or (), strict=False))
    head = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": "scripted"}
    if not request.get("stream"):
        return head | {"content": [start | whole for start, _, whole in blocks], "usage": usage} | finish
    output = {"output_tokens": usage["output_tokens"]} if usage else {}
    events: list[Json] = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | dict.fromkeys(output, 1)}}
    ]
    for index, (start, delta, _) in enumerate(blocks):
        steps: dict[str, Json] = {"start": {"content_block": start}, "delta": {"delta": delta}, "stop": {}}
        events += ({"type": f"content_block_{step}", "index": index, **more} for step, more in steps.items())
    return iter([*events, {"type": "message_delta", "delta": finish, "usage": output}, {"type": "message_stop"}])


ROUTES = {"/v1/chat/completions": openai_answer, "/v1/messages": anthropic_answer}


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(
        self, address: tuple[str, int], script: Script, key: str, files: Mapping[str, Path] | None = None
    ) -> None:
        super().__init__(address, _Handler)
        self.script, self.key, self.files = script, key, files or {}

    def reply(self, request: Json) -> Reply:
        return self.script.reply(request["messages"]).with_source(self.files)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(key.encode(), self.server.key.encode()):
            return self._refuse(401, f"wrong API key {key}")
        if self.path not in ROUTES:
            return self._refuse(404, f"this server has only {' and '.join(ROUTES)}")
        try:
            request = json.loads(body)
            reply = self.server.reply(request)
        except (ValueError, KeyError, TypeError):
            return self._refuse(400, "expected JSON with `messages`")
        if reply.status != 200:
            return self._refuse(reply.status, reply.say or "a scripted error", reply.retry_after)
        answer = ROUTES[self.path](reply, reply.tool_call(request), request)
        if isinstance(answer, dict):
            time.sleep(reply.after or 0)
            return self._send(200, answer)
        self._start(200, {"Content-Type": "text/event-stream"})
        for number, event in enumerate(answer):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            time.sleep(reply.after if reply.after and number == 0 else 0)
        self.wfile.write(b"" if name else b"data: [DONE]\n\n")
        return None

    def log_message(self, format: str, *args: Any) -> None:
        """Transcripts hold all that this would say."""

    def _refuse(self, status: int, message: str, retry_after: str | None = None) -> None:
        self._send(status, {"error": {"message": message}}, {"Retry-After": retry_after} if retry_after else {})

    def _send(self, status: int, body: Json, headers: Json | None = None) -> None:
        data = json.dumps(body).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **(headers or {})})
        self.wfile.write(data)

    def _start(self, status: int, headers: Json) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


if __name__ == "__main__":
    file, host, port, *named = sys.argv[1:]
    files = {name: Path(path) for name, path in zip(named[::2], named[1::2], strict=True)}
    ScriptedServer((host, int(port)), read_script(Path(file)), os.environ[KEY_VARIABLE], files).serve_forever()
