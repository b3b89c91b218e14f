"""What is known about one request to a model, and what may be decided from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.terms import Stop
from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.sizes import TokenEstimate

CONTROL_LIMIT = 16  # the least that OpenAI's Responses API takes
PADDING_WORDS = 64


@dataclass(frozen=True)
class ApiFailure:
    """An error, in place of a reply or inside one. It never holds the key."""

    text: str  # as it is shown to the user
    status: int | None = None  # None if the server sent no error of its own
    message: str = ""  # the server's prose alone
    codes: frozenset[str] = frozenset()  # its `code`, `type` and `status` fields, in lower case
    retry_after: float = 0


@dataclass(frozen=True)
class ApiResponse:
    """What came of one request."""

    failure: ApiFailure | None = None
    oversized: bool = False
    timed_out: bool = False
    streamed: bool = False
    is_whole: bool = False  # it is one document, or a stream that came to its [DONE]
    finish: str | None = None  # in lower case
    characters: int = 0  # of text, reasoning and calls
    has_calls: bool = False
    usage: Usage = field(default_factory=Usage)  # if it is possible
    seconds: float = 0
    silent_seconds: float = 0  # at its end, since the last text


class Control(Enum):
    """A request that is sent only to test the server. Each has a reply limit of CONTROL_LIMIT."""

    SHORT = auto()  # one short message, with the same settings and tools
    BARE = auto()  # that message without the tools, which alone may overfill a small window
    SAME = auto()  # the same conversation
    EARLIER = auto()  # the last conversation that was answered
    SAME_AGAIN = auto()
    PADDED = auto()  # the same conversation, with PADDING_WORDS more in its first message from the user
    BARE_PADDED = auto()
    EARLIER_PADDED = auto()


class ControlNeededError(Exception):
    """Nothing can be decided until this control request has been sent."""

    def __init__(self, control: Control) -> None:
        self.control = control


@dataclass(frozen=True, kw_only=True)
class BlameEvidence:
    """All that a decision on one response may rest on."""

    answer: ApiResponse
    prompt: TokenEstimate
    is_first: bool  # the model has added nothing to this conversation
    window: int | None
    reply_limit: int | None
    budget_time: float
    traits: ServerTraits
    earlier_answers: Sequence[ApiResponse] = ()  # those of the episode that were the model's
    earlier_timeouts: int = 0
    controls: Mapping[Control, ApiResponse] = field(default_factory=dict)

    def control(self, control: Control) -> ApiResponse:
        """Return a control request's response. If it has not been sent, raise so that the caller sends it."""
        if control not in self.controls:
            raise ControlNeededError(control)
        return self.controls[control]


class Action(Enum):
    """What the meter does next."""

    ACCEPT = auto()  # the reply is the model's
    CHARGE_TURN = auto()  # the model wrote a call that cannot be read. That costs a turn, and it is asked again.
    LOWER_LIMIT = auto()  # the prompt fits the window, but not with this reply limit
    RETRY = auto()  # an outage, which is waited out
    RESAMPLE = auto()  # the server's fault, which waiting does not mend, so it gets only a few tries
    PASS_ON = auto()  # the harness gets the refusal, since some then drop a feature
    END = auto()


@dataclass(frozen=True)
class BlameDecision:
    """What to do about one response, and why."""

    action: Action
    detail: str = ""
    stop: Stop = Stop.SERVER  # for END
    permanent: bool = False  # for END: every other episode would end the same way
    reply_limit: int | None = None  # for LOWER_LIMIT
    miscounted: bool = False  # for ACCEPT: a control request showed that the usage is wrong

    @property
    def blames_model(self) -> bool:
        """Whether the outcome is the model's own, so that the server has worked as it should."""
        return self.action in (Action.ACCEPT, Action.CHARGE_TURN) or self.stop.cause is None
