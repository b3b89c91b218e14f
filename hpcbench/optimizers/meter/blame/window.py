"""Deciding whose fault it is that a conversation does not fit the window, and whether a server has silently cut one."""

from hpcbench.core.terms import Stop
from hpcbench.optimizers.meter.blame.completion import is_answered
from hpcbench.optimizers.meter.blame.evidence import PADDING_WORDS, Action, BlameDecision, BlameEvidence, Control
from hpcbench.optimizers.meter.sizes import prompt_tokens

SMALLEST_WINDOW = 256
NEARLY_FULL = 0.9
SLACK_TOKENS = 100  # a chat template may write the same messages a little differently in the next turn
ROUNDING_TOKENS = 8  # servers differ on whether the tokens that open and end a reply count
WIDEN = "Give the server a larger window, and set `context_length` to it."


def overflow(evidence: BlameEvidence, detail: str) -> BlameDecision:
    """Decide on a conversation that has been shown not to fit. It is the model's fault only if the model filled it."""
    window = evidence.window
    if window and evidence.prompt.most < window:
        size = f"about {evidence.prompt.likely:,} tokens"
        return BlameDecision(
            Action.END, f"the server's window should be {window:,}, yet {size} did not fit. {WIDEN} {detail}"
        )
    if evidence.is_first:
        return BlameDecision(Action.END, f"the first prompt does not fit the window. {WIDEN} {detail}")
    return BlameDecision(Action.END, detail, Stop.CONTEXT)


def decide_counts(evidence: BlameEvidence) -> BlameDecision:
    """Decide on a whole reply by the server's count of its prompt."""
    usage = evidence.answer.usage
    window = evidence.window
    counted = prompt_tokens(usage)
    if counted is None or usage.tokens is None:
        return _decide_uncounted(evidence)
    if window and counted >= window:  # the server's own window is larger than `context_length`
        return overflow(evidence, f"the prompt has {counted:,} tokens, and the window {window:,}")
    if window and usage.tokens > window + ROUNDING_TOKENS:
        detail = f"prompt and reply have {usage.tokens:,} tokens, and the window {window:,}"
        return BlameDecision(Action.END, detail, Stop.CONTEXT)
    if _may_be_truncated(evidence, counted):
        return _decide_truncation(evidence, counted)
    return BlameDecision(Action.ACCEPT)


def _may_be_truncated(evidence: BlameEvidence, counted: int) -> bool:
    prompt = evidence.prompt
    if counted < SMALLEST_WINDOW or counted == prompt.earlier:  # such counts are made up, and show nothing
        return False
    if evidence.traits.truncates and evidence.window and prompt.likely >= NEARLY_FULL * evidence.window:
        return True
    # A check costs a whole prompt, uncached, so a server that is known not to truncate is given more leeway.
    expected = prompt.low if evidence.traits.truncates is False else prompt.usual
    return counted < expected - SLACK_TOKENS


def _decide_uncounted(evidence: BlameEvidence) -> BlameDecision:
    """Decide without the server's count. Only a prompt that cannot have fitted is then known to have been cut."""
    window = evidence.window
    low = evidence.prompt.low
    if window and low >= window:
        return overflow(evidence, f"the prompt has over {low:,} tokens, and the window {window:,}")
    return BlameDecision(Action.ACCEPT)


def _decide_truncation(evidence: BlameEvidence, counted: int) -> BlameDecision:
    """Test for truncation. The server has cut the prompt if words added at its start do not change its count."""
    detail = f"the server truncated the conversation: it read {counted:,} of about {evidence.prompt.likely:,} tokens"
    short = evidence.control(Control.BARE)
    if not is_answered(short):
        return BlameDecision(Action.RETRY, f"it seems that {detail}")
    for_short = prompt_tokens(short.usage) or 0
    has_fallen = counted < (evidence.prompt.earlier or 0)
    if for_short == counted or (for_short > counted and not has_fallen):  # its counts do not follow the prompt
        return BlameDecision(Action.ACCEPT)
    padded = evidence.control(Control.PADDED)
    if padded.failure and padded.failure.status == 400:  # it refuses what does not fit
        return BlameDecision(Action.ACCEPT)
    recounted = prompt_tokens(padded.usage)
    if recounted is None or not is_answered(padded):
        return BlameDecision(Action.RETRY, f"it seems that {detail}")
    is_far_too_few = max(counted, recounted) < evidence.prompt.least - SLACK_TOKENS
    if abs(recounted - counted) >= PADDING_WORDS / 2 and not is_far_too_few:
        return BlameDecision(Action.ACCEPT, miscounted=recounted > counted + 3 * PADDING_WORDS)
    if has_fallen or evidence.traits.truncates or _counts_words(evidence):
        return overflow(evidence, detail)
    return BlameDecision(Action.ACCEPT)


def _counts_words(evidence: BlameEvidence) -> bool:
    """Whether the padding shows in the count of a conversation that fitted. If it does not, the counts are crude."""
    if evidence.prompt.earlier is None:
        plain = prompt_tokens(evidence.control(Control.BARE).usage)
        padded = Control.BARE_PADDED
    else:
        plain = evidence.prompt.earlier
        padded = Control.EARLIER_PADDED
    return prompt_tokens(evidence.control(padded).usage) != plain
