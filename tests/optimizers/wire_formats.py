"""A simulated server's answers in each API's format. A number among the chunks is a wait of so many seconds."""

import json
from dataclasses import dataclass, field

FINISH = {
    "stop": {"chat": "stop", "messages": "end_turn", "responses": "completed"},
    "length": {"chat": "length", "messages": "max_tokens", "responses": "max_output_tokens"},
}
STREAM = {"Content-Type": "text/event-stream"}


@dataclass
class Raw:
    chunks: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Answer:
    pieces: list
    prompt: object
    output: object = 20
    finish: str | None = "stop"
    counted: bool = True
    before: float = 1  # seconds
    between: float = 0
    error: dict | None = None  # in place of the end
    reaches_done: bool = False


def error(status, message, **fields):
    return Raw([json.dumps({"error": {"message": message, **fields}}).encode()], status)


def whole_of(api, answer):
    document = {"error": answer.error} if answer.error else _document(api, answer, "".join(answer.pieces))
    return Raw([answer.before + answer.between * len(answer.pieces), json.dumps(document).encode()])


def events_of(api, answer):
    whole = _document(api, answer, "".join(answer.pieces))
    usage = {"usage": whole["usage"]} if answer.counted else {}
    if api == "chat":
        first = {"choices": [{"delta": {"role": "assistant"}}]}
        deltas = [{"choices": [{"delta": {"content": piece}}]} for piece in answer.pieces]
        last = [{"choices": [{"delta": {}, "finish_reason": _finish(api, answer)}]}, {"choices": []} | usage]
    elif api == "messages":
        first = {"type": "message_start", "message": {"content": []}}
        deltas = [{"type": "content_block_delta", "index": 0, "delta": {"text": piece}} for piece in answer.pieces]
        last = [{"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}} | usage]
    else:
        first = {"type": "response.created", "response": {"status": "in_progress"}}
        deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in answer.pieces]
        last = [{"type": f"response.{whole['status']}", "response": whole}] if answer.finish else []
    chunks = [event(first), answer.before]
    for delta in deltas:
        chunks += [event(delta), answer.between]
    ending = [{"type": "error", "error": answer.error}] if answer.error else last
    done = [b"data: [DONE]\n\n"] if api == "chat" and answer.reaches_done else []
    return Raw([*chunks, *map(event, ending), *done], headers=STREAM)


def event(document):
    return f"data: {json.dumps(document)}\n\n".encode()


def _finish(api, answer):
    return FINISH[answer.finish][api] if answer.finish in FINISH else answer.finish


def _document(api, answer, text):
    finish = _finish(api, answer)
    names = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
    usage = {"usage": dict(zip(names, (answer.prompt, answer.output), strict=True))} if answer.counted else {}
    if api == "chat":
        return {"choices": [{"message": {"content": text or None}, "finish_reason": finish}]} | usage
    if api == "messages":
        return {"content": [{"type": "text", "text": text}], "stop_reason": finish} | usage
    output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
    if finish in ("completed", None):
        return {"output": output, "status": finish} | usage
    return {"output": output, "status": "incomplete", "incomplete_details": {"reason": finish}} | usage
