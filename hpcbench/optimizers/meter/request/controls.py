"""The bodies of control requests, which test the server and are no part of the episode. All pure."""

from hpcbench.optimizers.meter.apis import Api, Json
from hpcbench.optimizers.meter.blame.evidence import PADDING_WORDS, Control

QUESTION = "Say OK."
BESIDE_MESSAGES = ("system", "instructions", "tool_choice")
PADDING = "and " * PADDING_WORDS


def control_body(control: Control, api: Api, body: Json, earlier: Json | None) -> Json:
    """Return the control for a request's `body`. `earlier` is the last body that was answered, if any was.

    It is streamed if the request was, since a server may report the same error differently in a stream.
    """
    if control in (Control.EARLIER, Control.EARLIER_PADDED) and earlier:
        body = earlier
    elif control in (Control.SHORT, Control.EARLIER):
        body = _without(body, *BESIDE_MESSAGES) | api.question(QUESTION)
    elif control in (Control.BARE, Control.BARE_PADDED):
        body = _without(body, *BESIDE_MESSAGES, "tools", "parallel_tool_calls") | api.question(QUESTION)
    if control in (Control.PADDED, Control.BARE_PADDED, Control.EARLIER_PADDED):
        body = _padded(api, body)
    return body


def _padded(api: Api, body: Json) -> Json:
    """Add words to the first message from the user, which is the first that a truncating server drops."""
    name = api.conversation_field
    messages = api.question(body[name])[name] if isinstance(body[name], str) else list(body[name])
    for index, message in enumerate(messages):
        if message.get("role") == "user":
            content = message.get("content") or ""
            block = {"type": "input_text" if name == "input" else "text", "text": PADDING}
            padded = [block, *content] if isinstance(content, list) else PADDING + content
            messages[index] = message | {"content": padded}
            break
    return body | {name: messages}


def _without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}
