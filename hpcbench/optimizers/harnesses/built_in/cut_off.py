"""Telling whether a reply was cut off at its limit."""

from dataclasses import dataclass

from hpcbench.optimizers.meter.apis import CUT_OFF_REASONS, Api, ReplyBuilder
from hpcbench.optimizers.meter.request.shaping import window_of
from hpcbench.optimizers.task.task import AgentTask


@dataclass(frozen=True)
class TokenLimits:
    """The limits at which a server ends a reply: the reply's own, and the conversation's window."""

    reply: int | None = None
    window: int | None = None

    @classmethod
    def of(cls, task: AgentTask) -> "TokenLimits":
        return cls(task.conditions.max_reply_tokens, window_of(task.conditions, task.traits))

    def have_cut(self, api: Api, reply: ReplyBuilder) -> bool:
        """Whether a reply ended at one of the limits.

        Its counts are checked too, since llama.cpp calls every response completed, and `tool_calls` may hide a cut.
        """
        usage = api.usage(reply.counts)
        if reply.finish in CUT_OFF_REASONS:
            return True
        if usage.tokens is None:
            return False
        return usage.output_tokens == self.reply or (self.window is not None and usage.tokens >= self.window)
