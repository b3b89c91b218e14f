"""Deciding whose fault it is that an episode's time ran out."""

from collections.abc import Sequence

from hpcbench.core.terms import Stop
from hpcbench.optimizers.meter.apis import CUT_OFF_REASONS
from hpcbench.optimizers.meter.blame.completion import is_answered
from hpcbench.optimizers.meter.blame.evidence import (
    CONTROL_LIMIT,
    Action,
    ApiResponse,
    BlameDecision,
    BlameEvidence,
    Control,
)
from hpcbench.optimizers.meter.sizes import estimate_tokens

SMALL_SHARE = 0.05  # of `budget_time`: so short a wait is never the server's fault
LARGE_SHARE = 0.25  # of `budget_time`: a reply that takes longer is checked for its speed
SLOW_RATIO = 0.1  # a reply is too slow below this part of the server's own speed at other times
BRISK_TOKENS_PER_S = 20  # no reply this fast is too slow
PREFILL_SPEEDUP = 10  # a server reads at least this many times faster than it writes

OUT_OF_TIME = BlameDecision(Action.END, stop=Stop.TIME)


def decide_timeout(evidence: BlameEvidence) -> BlameDecision:
    """Decide on a request during which time ran out. The model is at fault if the wait was usual, or it was writing."""
    answer = evidence.answer
    longest = max((each.seconds for each in evidence.earlier_answers), default=0)
    usual_wait = max(SMALL_SHARE * evidence.budget_time, longest)
    if answer.seconds <= usual_wait:
        return OUT_OF_TIME
    if answer.characters and answer.silent_seconds <= usual_wait:
        if _was_writing(evidence):
            return OUT_OF_TIME
        detail = f"the server sent only {answer.characters:,} characters in {answer.seconds:,.0f} s"
    else:
        if evidence.earlier_timeouts and _explains_silence(evidence):
            return OUT_OF_TIME
        detail = f"the server hung: it sent no text for {answer.silent_seconds:,.0f} s"
    return BlameDecision(Action.END if evidence.earlier_timeouts else Action.RETRY, detail)


def find_slow_reply(answers: Sequence[ApiResponse], budget_time: float) -> str | None:
    """Describe a reply that did come, but so slowly that the server took a large share of the episode's time."""
    for each in answers:
        is_long = each.seconds > LARGE_SHARE * budget_time
        if is_long and each.usage.tokens and _is_too_slow(_speed(each), max(map(_least_speed, answers))):
            return f"the server took {each.seconds:,.0f} s over a reply of {each.usage.output_tokens:,} tokens"
    return None


def _was_writing(evidence: BlameEvidence) -> bool:
    """Whether the stream came at a speed that is usual for this server."""
    speed = _speed(evidence.answer)
    if speed >= BRISK_TOKENS_PER_S:
        return True
    short = evidence.control(Control.SHORT)
    best = max(map(_least_speed, [short, *evidence.earlier_answers]))
    return is_answered(short) and not _is_too_slow(speed, best)


def _explains_silence(evidence: BlameEvidence) -> bool:
    """Whether the server starts on this very conversation, and the model has a reply that could take so long."""
    same = evidence.control(Control.SAME)
    if not is_answered(same):
        return False
    is_cut_off = same.finish in CUT_OFF_REASONS or same.usage.output_tokens == CONTROL_LIMIT
    longest_reply = evidence.reply_limit or evidence.window
    return is_cut_off and not (
        longest_reply and _is_too_slow(longest_reply / evidence.answer.seconds, _least_speed(same))
    )


def _speed(answer: ApiResponse) -> float:
    """Return the tokens written in a second, with an allowance for reading the prompt."""
    return _least_speed(answer) + (answer.usage.fresh_tokens or 0) / PREFILL_SPEEDUP / max(answer.seconds, 1e-3)


def _least_speed(answer: ApiResponse) -> float:
    """Return a speed that the server surely has. It may have had the prompt in its cache without saying so."""
    written = max(answer.usage.output_tokens or 0, estimate_tokens(answer.characters))
    return written / max(answer.seconds, 1e-3)


def _is_too_slow(speed: float, best: float) -> bool:
    return speed < min(SLOW_RATIO * best, BRISK_TOKENS_PER_S)
