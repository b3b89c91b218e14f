"""What a scheduler has granted a running job. The launcher, which knows the schedulers, fills it in."""

from collections.abc import Callable
from dataclasses import dataclass

MAX_MARGIN_S = 120


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """What a running job can learn about itself and this node."""

    job_id: str
    index: int  # of this node in the job
    start: int  # 0, and one more after each requeue
    node: str
    bind: str = "127.0.0.1"  # the address that this node's servers listen on
    host: str = "127.0.0.1"  # the name at which other nodes reach them
    deadline: float | None  # when the job ends, in Unix seconds
    exclusive: bool  # whether the job has the node to itself
    abandoned: Callable[[], bool] = lambda: False  # whether the command that started a local job has gone


def time_margin(time_limit: float) -> float:
    """Return the seconds kept free after an episode's budget, for its last grade and the job's shutdown."""
    return min(MAX_MARGIN_S, time_limit / 10)
