"""Deciding whose fault a server's error is."""

from hpcbench.optimizers.meter.blame import errors
from hpcbench.optimizers.meter.blame.completion import is_answered
from hpcbench.optimizers.meter.blame.evidence import (
    CONTROL_LIMIT,
    Action,
    ApiFailure,
    BlameDecision,
    BlameEvidence,
    Control,
)
from hpcbench.optimizers.meter.blame.window import overflow
from hpcbench.optimizers.meter.sizes import prompt_tokens

PASSING_STATUSES = (408, 409, 429)
REQUEST_STATUSES = (400, 422, 424, 500)  # with these, servers report what is wrong with one request or its reply


def decide_failure(evidence: BlameEvidence, failure: ApiFailure) -> BlameDecision:
    """Decide on an error. Only an unreadable tool call or a conversation that is too long can be the model's."""
    status = failure.status
    if status in REQUEST_STATUSES and errors.has_unreadable_call_code(failure):
        return BlameDecision(Action.CHARGE_TURN, failure.text)
    if errors.is_exhausted_quota(failure):
        detail = f"the account's quota or credit is used up. Add to it, then submit again. {failure.text}"
        return BlameDecision(Action.END, detail, permanent=True)
    if status == 403 and _answers(evidence, Control.SHORT):  # a filter or a firewall dislikes this conversation
        return BlameDecision(Action.RESAMPLE, failure.text)
    if status in (401, 403):
        return BlameDecision(Action.END, f"the key is wrong. {failure.text}", permanent=True)
    if status == 413:  # a proxy's limit on bytes, or a quota of tokens for each minute
        return BlameDecision(Action.RESAMPLE, failure.text)
    if status not in REQUEST_STATUSES:
        return _unexplained(failure)
    if errors.speaks_of_unreadable_output(failure):
        return _decide_unreadable_call(evidence, failure, Control.SHORT)
    if errors.speaks_of_unreadable_call(failure):
        # A 4xx may be about the request, which the harness wrote. It is not, if the model can start on that request.
        return _decide_unreadable_call(evidence, failure, Control.SHORT if status == 500 else Control.SAME)
    if _may_be_too_long(evidence, failure):
        return _decide_length(evidence, failure)
    return _unexplained(failure)


def _answers(evidence: BlameEvidence, control: Control) -> bool:
    return is_answered(evidence.control(control))


def _decide_unreadable_call(evidence: BlameEvidence, failure: ApiFailure, control: Control) -> BlameDecision:
    return BlameDecision(Action.CHARGE_TURN, failure.text) if _answers(evidence, control) else _unexplained(failure)


def _unexplained(failure: ApiFailure) -> BlameDecision:
    """Blame the server. A plain refusal goes to the harness, and anything else is waited out as an outage."""
    status = failure.status
    is_refusal = status is not None and 400 <= status < 500 and status not in PASSING_STATUSES
    return BlameDecision(Action.PASS_ON if is_refusal else Action.RETRY, failure.text)


def _may_be_too_long(evidence: BlameEvidence, failure: ApiFailure) -> bool:
    """Whether to test for length. With a known window, our own count can raise the question, or rule it out."""
    if evidence.window is None:
        return errors.speaks_of_overflow(failure)
    tokens = evidence.prompt.most if errors.speaks_of_overflow(failure) else evidence.prompt.likely
    return tokens + (evidence.reply_limit or 0) >= evidence.window


def _decide_length(evidence: BlameEvidence, failure: ApiFailure) -> BlameDecision:
    """Test for length. The conversation is too long if it is refused before and after a shorter one is answered."""
    same = evidence.control(Control.SAME)
    if is_answered(same):
        return _decide_reply_limit(evidence, failure, prompt_tokens(same.usage))
    shorter = evidence.control(Control.EARLIER if failure.status == 500 else Control.SHORT)
    if _is_alike(shorter.failure, failure):  # so it is not about the length
        return _unexplained(failure)
    if not is_answered(shorter):
        return BlameDecision(Action.RETRY, failure.text)
    refusals = (same.failure, evidence.control(Control.SAME_AGAIN).failure)
    if not all(_is_alike(each, failure) for each in refusals):
        return BlameDecision(Action.RETRY, failure.text)
    is_said = all(each and errors.speaks_of_overflow(each) for each in refusals)
    is_counted = evidence.window is not None and evidence.prompt.low >= evidence.window
    return overflow(evidence, failure.text) if is_said or is_counted else _unexplained(failure)


def _is_alike(other: ApiFailure | None, failure: ApiFailure) -> bool:
    return other is not None and (other.status, other.codes) == (failure.status, failure.codes)


def _decide_reply_limit(evidence: BlameEvidence, failure: ApiFailure, counted: int | None) -> BlameDecision:
    """Decide on a prompt that fits. Some servers refuse it all the same if the longest reply would not."""
    limit = evidence.reply_limit
    if limit is None:
        return _unexplained(failure)
    if evidence.window and counted:
        room = evidence.window - counted
        if room < CONTROL_LIMIT:
            return overflow(evidence, failure.text)
    elif errors.speaks_of_overflow(failure):
        room = limit // 2
    else:
        room = limit
    if CONTROL_LIMIT <= room < limit:
        return BlameDecision(Action.LOWER_LIMIT, failure.text, reply_limit=room)
    return _unexplained(failure)
