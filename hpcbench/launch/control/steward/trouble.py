"""The record of why a run could not be moved on, and how long the steward goes on trying."""

from pydantic import Field

from hpcbench.core.record import Record, now_ms

MAX_STRIKES = 12  # stewards in a row that fail, ten minutes apart, before the run waits for its user
SHORTEST_WAIT_S = 30
LONGEST_WAIT_S = 600  # a steward that is told nothing else starts after this long


class StewardTrouble(Record):
    """Why the last attempt to move the run on fell short, or why sbatch took no steward."""

    is_dispensable = True

    message: str
    strikes: int = 0  # failed turns in a row
    stranded: bool = False  # Slurm's commands failed on a compute node, so that no job could be had to come back
    since_ms: int = Field(default_factory=now_ms)

    @property
    def has_given_up(self) -> bool:
        return self.strikes > MAX_STRIKES

    def given_up(self) -> "StewardTrouble":
        """Return the record of a steward that tries no more."""
        return self.model_copy(update={"strikes": MAX_STRIKES + 1})

    def retry_s(self) -> int:
        """Return how long to wait after a refusal: as long as refusals have lasted, within bounds."""
        lasted_s = (now_ms() - self.since_ms) // 1000
        return min(max(SHORTEST_WAIT_S, lasted_s), LONGEST_WAIT_S)
