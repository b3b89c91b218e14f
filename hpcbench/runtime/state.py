"""What the processes of a running job tell each other, through files in the folder of its start."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import JobPaths, StartPaths
from hpcbench.core.record import Record, now_ms
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.terms import Cause, Role
from hpcbench.store.jobs import Placement

T = TypeVar("T")
HEARTBEAT_S = 15
SILENT_S = 8 * HEARTBEAT_S  # a node that has said nothing for this long is gone


class _StateRecord(Record):
    has_spare = True


class NodeRecord(_StateRecord):
    """A supervisor's account of its node, published again at each heartbeat."""

    is_dispensable = True

    node: str
    pid: int
    started_ms: int
    seen_ms: int
    ended: bool = False
    cause: Cause | None = None  # why it stopped before the work was done
    detail: str = ""
    permanent: bool = False  # a mistake in the settings: another wave would fail the same way
    bad_scratch: str | None = None  # what is wrong with the node's scratch folder, as a sentence


class Address(_StateRecord):
    url: str
    deadline: float | None = None  # when its job ends, in Unix seconds
    traits: ServerTraits | None = None  # of a model server


class Rendezvous(_StateRecord):
    """Where the later stages of a replica find its first."""

    host: str
    port: int


class RankEnd(_StateRecord):
    """A rank has ended for good."""

    failure: str | None = None
    permanent: bool = False


class Shortfall(_StateRecord):
    """Why an agent rank left slots in the queue, or could not record an episode's end."""

    is_dispensable = True

    cause: Cause
    detail: str


class Facts(_StateRecord):
    """Versions and the like, as a rank found them in its own environment."""

    is_dispensable = True

    facts: dict[str, str]
    problems: tuple[str, ...] = ()
    traits: ServerTraits | None = None  # what the rank learnt of its model's server


class RoleContext(Record):
    """All that a role's process is told: its placement, and what the supervisor knows of the node."""

    folder: Path
    start: int
    placement: Placement
    job_id: str
    node: str
    bind: str
    host: str  # the name that other nodes use
    deadline: float | None
    scratch: Path
    cpus: tuple[int, ...]
    exclusive: bool
    gpu_variables: dict[str, str | None]

    @property
    def job(self) -> JobPaths:
        return JobPaths(self.folder)

    @property
    def state(self) -> "JobState":
        return JobState(self.job.start(self.start))

    def file(self, record: str) -> Path:
        return self.job.start(self.start).rank_file(self.placement.role, self.placement.rank, record)

    def announce(self, url: str, traits: ServerTraits | None = None) -> None:
        publish(self.file("address"), Address(url=url, deadline=self.deadline, traits=traits))
        self.state.paths.ready(self.placement.role).touch()


@dataclass(frozen=True)
class JobState:
    paths: StartPaths

    def nodes(self) -> list[NodeRecord]:
        return [record for file in self.paths.nodes() if (record := read_record(file, NodeRecord))]

    def addresses(self, role: Role) -> list[Address]:
        return [record for file in self.paths.rank_files(role, "address") if (record := read_record(file, Address))]

    def shortfalls(self) -> list[Shortfall]:
        files = self.paths.rank_files(Role.AGENT, "shortfall")
        return [record for file in files if (record := read_record(file, Shortfall))]

    def end(self, placement: Placement) -> RankEnd | None:
        return read_record(self.paths.rank_file(placement.role, placement.rank, "end"), RankEnd)

    def flag_ending(self) -> None:
        """Make the supervisors look now. Without the flag they do at their next heartbeat."""
        with contextlib.suppress(OSError):
            self.paths.ending.touch()

    def claims(self, items: Sequence[T], done: Sequence[bool]) -> Iterator[T]:
        """The items that this process wins, one at a time. Each goes to exactly one process of this start."""
        for index, item in enumerate(items):
            claim = self.paths.claim(index)
            if not done[index] and not claim.exists() and publish_once(claim, ""):
                yield item


def latest_state(job: JobPaths) -> JobState:
    starts = job.starts()
    return JobState(starts[-1] if starts else job.start(0))


def has_heartbeat(job: JobPaths) -> bool:
    """Whether every node of the job has spoken lately, and none has said that it ended."""
    nodes = latest_state(job).nodes()
    return bool(nodes) and all(map(_is_alive, nodes))


def is_serving(job: JobPaths) -> bool:
    """Whether a `serve` job is running, or about to be. Needs no scheduler, so it works inside a container.

    Its first node stands for all, since it stops when any does.
    """
    if job.cancelled.exists() or job.settlement.exists():
        return False
    first = read_record(latest_state(job).paths.node(0), NodeRecord)
    return first is None or _is_alive(first)


def _is_alive(node: NodeRecord) -> bool:
    return not node.ended and now_ms() - node.seen_ms < 1000 * SILENT_S
