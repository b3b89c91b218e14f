"""Reading a server's error. Its wording only tells which control requests are worth sending."""

import json
import re
from typing import Any

from hpcbench.optimizers.meter.blame.evidence import ApiFailure

SHOWN_CHARACTERS = 500
CODE_FIELDS = ("code", "type", "status")
MESSAGE_FIELDS = ("message", "error", "detail", "raw")

QUOTA_CODES = frozenset(
    {"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active", "budget_exceeded"}
    | {"exceeded_current_quota_error"}
)
OVERFLOW_CODES = frozenset({"context_length_exceeded", "exceed_context_size_error", "context_window_exceeded"})
UNREADABLE_CALL_CODE = re.compile(  # such as tool_use_failed and malformed_function_call
    r"(malformed|invalid|unpars\w+)_(tool|function)_(call|use)s?"
    r"|(tool|function|output)_(call_|use_)?(pars\w+|failed|malformed)"
)

# "You exceeded your current quota" is not among these: Gemini says that of a limit for each minute.
NO_CREDIT = re.compile(
    r"credit balance|insufficient (account )?(balance|credit|funds)|out of credits|specified api usage limit"
    r"|spend(ing)? limit|balance is (insufficient|too low)"
)
SIZE = re.compile(
    r"token|context|prompt|window|conversation|history|sequence|(seq|model)_len|length of the|current length"
    r"|(input|messages?|request)( is| are)? (length|too long)"
)
EXCESS = re.compile(
    r"exceed|too (long|large|many|big)|(longer|larger|greater|more) than|maximum|at most|limit\b|overflow|not fit"
    r"|reduce|shorten|\d > \d|(must|should) (be|have) ([<\[\d]|less|fewer|below|under|between)"
)
OTHER_LIMIT = re.compile(r"per.(min|hour|day)|\btp[md]\b|\brate\b|quota|bytes|memory|deadline|batch|timed? ?out")
# llama.cpp's "Context size has been exceeded" is about all of its slots together, and names no prompt.
THIS_PROMPT = re.compile(r"\b(input|prompt|conversation|messages)\b")
LARGE_NUMBER = re.compile(r"\b\d[\d,]{3,}\b")
LOST_TASK = re.compile(r"no user (query|message)")  # a chat template's, after the server has dropped the task
CALL = r"(tool|function).?(call|use)"
UNREADABLE = r"pars(e|ing)|malformed|invalid|not valid|decod(e|ing)"
UNREADABLE_CALL = re.compile(rf"({UNREADABLE}).{{0,60}}{CALL}|{CALL}.{{0,60}}({UNREADABLE})")
UNREADABLE_OUTPUT = re.compile(  # only what a model writes meets these parsers
    r"harmony ?error|in message header|expecting start token|could not parse header"  # those for gpt-oss
    r"|channel marker|unknown channel|unknown role: (<\||assistant\S)"
    r"|xml syntax error|expected element type"  # Ollama's, for Qwen and GLM
    r"|failed to parse input at pos|output that does not match the expected"  # llama.cpp's
    rf"|model (produced|generated) (an? )?({UNREADABLE})"
)


def read_failure(status: int, body: str, retry_after: float = 0) -> ApiFailure:
    """Read an error's body. One that came inside a 200 takes the status that it names, or else 500."""
    fields = _fields_of(body)
    codes = frozenset(str(value).lower() for name, value in fields if name in CODE_FIELDS)
    messages = [value for name, value in fields if name in MESSAGE_FIELDS and isinstance(value, str)]
    text = f"HTTP {status}: {printable(body)}"
    if status == 200:
        status = min((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), default=500)
    message = (" ".join(messages) or body)[:SHOWN_CHARACTERS].lower()  # further on, it may quote the conversation
    return ApiFailure(text, status, message, codes, retry_after)


def printable(text: str) -> str:
    """Return the start of a server's text as one line that any terminal and any file can take."""
    return "".join(each if each.isprintable() else " " for each in text[:SHOWN_CHARACTERS]).strip()


def is_exhausted_quota(failure: ApiFailure) -> bool:
    if failure.status == 402 or failure.codes & QUOTA_CODES:
        return True
    return failure.status in (400, 403, 429) and bool(NO_CREDIT.search(failure.message))


def speaks_of_overflow(failure: ApiFailure) -> bool:
    """Whether the error says that the conversation is too long. A 500 must name the prompt, or give the figures."""
    message = failure.message
    if failure.codes & OVERFLOW_CODES or LOST_TASK.search(message):
        return True
    if not (SIZE.search(message) and EXCESS.search(message)) or OTHER_LIMIT.search(message):
        return False
    return failure.status != 500 or bool(THIS_PROMPT.search(message)) or len(LARGE_NUMBER.findall(message)) >= 2


def has_unreadable_call_code(failure: ApiFailure) -> bool:
    return any(map(UNREADABLE_CALL_CODE.fullmatch, failure.codes))


def speaks_of_unreadable_output(failure: ApiFailure) -> bool:
    return bool(UNREADABLE_OUTPUT.search(failure.message))


def speaks_of_unreadable_call(failure: ApiFailure) -> bool:
    """The call may be the model's new one, or an earlier one in the request."""
    return bool(UNREADABLE_CALL.search(failure.message))


def _fields_of(body: str) -> list[tuple[str, str | int]]:
    """Return the names and plain values in a JSON document, the outermost first."""
    try:
        values: list[Any] = [json.loads(body)]
    except (ValueError, RecursionError):
        return []
    fields = []
    for value in values:  # it grows as it is read
        if isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            fields += [(name, item) for name, item in value.items() if isinstance(item, str | int)]
            values += value.values()
    return fields
