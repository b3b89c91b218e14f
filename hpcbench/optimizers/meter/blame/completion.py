"""Whether a model wrote an answer, and ended it by itself."""

from hpcbench.optimizers.meter.apis import CUT_OFF_REASONS, STOP_REASONS
from hpcbench.optimizers.meter.blame.evidence import ApiResponse


def is_answered(answer: ApiResponse) -> bool:
    """Whether a model has answered a control request. Hidden reasoning may use up so small a limit uncounted."""
    if answer.failure or answer.timed_out:
        return False
    return answer.finish in CUT_OFF_REASONS or (is_complete(answer) and not is_blank(answer))


def is_complete(answer: ApiResponse) -> bool:
    """Whether a reply came to its end. Without a finish reason, it must be whole and have a call or counted text."""
    if answer.finish is None:
        return answer.is_whole and (answer.has_calls or bool(answer.characters and answer.usage.output_tokens))
    return answer.finish in STOP_REASONS | CUT_OFF_REASONS


def is_blank(answer: ApiResponse) -> bool:
    """Whether no model wrote anything. One that chooses to say nothing still writes the token that ends its reply."""
    return not (answer.characters or answer.has_calls or answer.usage.output_tokens)
