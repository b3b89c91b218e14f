"""Whether a reply that came without an error is the model's own."""

from hpcbench.core.terms import Stop
from hpcbench.optimizers.meter.blame.completion import is_answered, is_blank, is_complete
from hpcbench.optimizers.meter.blame.errors import printable
from hpcbench.optimizers.meter.blame.evidence import Action, BlameDecision, BlameEvidence, Control
from hpcbench.optimizers.meter.blame.window import NEARLY_FULL, decide_counts, overflow

FULL_WINDOW_REASONS = frozenset({"model_context_window_exceeded", "model_length"})
OUTAGE_REASONS = frozenset({"abort", "error", "failed", "network_error", "insufficient_system_resource"})
UNREADABLE_CALL_REASONS = (
    "malformed_function_call",
    "malformed_tool_use",
    "malformed_model_output",
    "unexpected_tool_call",
)


def decide_reply(evidence: BlameEvidence) -> BlameDecision:
    """Decide on a response that is no error, by its finish reason and then by its counts."""
    answer = evidence.answer
    finish = answer.finish or ""
    reason = f'the server ended the reply with "{printable(finish)}"'
    if finish.endswith(UNREADABLE_CALL_REASONS):  # Gemini puts the name of a filter before it
        return BlameDecision(Action.CHARGE_TURN, reason)
    if finish in FULL_WINDOW_REASONS:
        return _decide_full_window(evidence, reason)
    if _lacks_its_usual_reason(evidence) or not (is_complete(answer) or _is_bare_as_usual(evidence)):
        if finish:
            return BlameDecision(Action.RETRY if finish in OUTAGE_REASONS else Action.RESAMPLE, reason)
        return BlameDecision(Action.RETRY, "the server's answer has no finish reason, and is empty or broke off")
    if is_blank(answer) and not _could_be_silence(evidence):
        return BlameDecision(Action.RETRY, "the server's answer is empty, and counts no tokens of the model's")
    return decide_counts(evidence)


def _lacks_its_usual_reason(evidence: BlameEvidence) -> bool:
    """Whether this server gives finish reasons, and gave none here.

    It may have no word for a reply that it aborted, as on vLLM's /v1/messages.
    """
    answer = evidence.answer
    if answer.finish or answer.has_calls:
        return False
    if evidence.traits.gives_finish and not answer.streamed:  # the probes are not streamed
        return True
    return any(each.finish for each in evidence.earlier_answers)


def _is_bare_as_usual(evidence: BlameEvidence) -> bool:
    """Whether this is text with no finish reason and no counts, from a server whose replies all come so.

    From any other server, such text may be a proxy's apology.
    """
    answer = evidence.answer
    traits = evidence.traits
    if answer.finish or not (answer.is_whole and answer.characters):
        return False
    if traits.gives_finish is False and traits.counts_usage is False:
        return True
    return any(each.finish is None and each.usage.tokens is None for each in evidence.earlier_answers)


def _could_be_silence(evidence: BlameEvidence) -> bool:
    """Whether an empty reply may be the model's. If the server counts no tokens, a control request tells."""
    return evidence.traits.counts_usage is False and is_answered(evidence.control(Control.SHORT))


def _decide_full_window(evidence: BlameEvidence, reason: str) -> BlameDecision:
    """Decide on a reply that filled the window, as the server says. That stands if the counts bear it out."""
    window = evidence.window
    usage = evidence.answer.usage
    if window is None:
        return overflow(evidence, reason) if usage.tokens else BlameDecision(Action.RESAMPLE, reason)
    if (usage.tokens or evidence.prompt.likely) < NEARLY_FULL * window:
        return BlameDecision(Action.RESAMPLE, f"{reason}, well within the window of {window:,} tokens")
    if (usage.output_tokens or 0) > window / 2:  # the prompt left room, and the model used it up
        return BlameDecision(Action.END, reason, Stop.CONTEXT)
    return overflow(evidence, reason)
