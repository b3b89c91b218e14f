"""Running one episode from its start to its recorded end."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Setup, Slot
from hpcbench.core.space import why_full
from hpcbench.core.terms import Engine, Language, Stop
from hpcbench.core.wire import Episode, EpisodeEnd
from hpcbench.optimizers.imports.submitting import submitter
from hpcbench.optimizers.meter.blame import decide_ending
from hpcbench.optimizers.packets import Packet
from hpcbench.optimizers.prompts import render
from hpcbench.optimizers.registry import optimizer_of
from hpcbench.optimizers.task.budget import Budget, EpisodeStoppedError
from hpcbench.optimizers.task.failover import Failover
from hpcbench.optimizers.task.judge_client import JudgeClient, RequestRefusedError
from hpcbench.optimizers.task.task import AgentTask, Crashed, Task
from hpcbench.optimizers.task.tools import call_tool, judge_tools, workspace_source
from hpcbench.optimizers.task.workspace import AgentWorkspace
from hpcbench.sandbox.jail import Jail
from hpcbench.sandbox.sandbox import private_folder
from hpcbench.store.transcript import Transcript, TranscriptEntry

if TYPE_CHECKING:
    from hpcbench.optimizers.gateway.server import Gateway

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ModelResources:
    """What the episodes of a setup with a model share."""

    servers: Callable[[], Sequence[str]]
    key: str = field(repr=False)
    gateway: "Gateway"
    jail: Jail
    scratch: Path
    prompts: Path
    own_prompts: Path | None = None  # templates that replace those in `prompts`
    packets: Sequence[Packet] = ()
    installed: Path | None = None
    traits: Callable[[], ServerTraits] = ServerTraits  # asked when an episode starts, since servers come up later


@dataclass(frozen=True, kw_only=True)
class JobResources:
    """What all episodes of a job share."""

    setup: Setup
    judges: Callable[[], Sequence[str]]
    judge_token: str = field(repr=False)
    transcript: Callable[[str], Path]
    model: ModelResources | None = None
    scratch: Path | None = None  # where a compiler works
    folders: Mapping[str, Path] = field(default_factory=dict)  # by kernel, for a compiler
    imported: Mapping[tuple[str, int], Path] = field(default_factory=dict)  # an import's files, by kernel and slot


def run_episode(resources: JobResources, slot: Slot, label: str = "", preference: int = 0) -> EpisodeStoppedError:
    """How the episode ended, once a judge has recorded that. Raises Stopped if none could."""
    episode = Episode(episode_id=uuid.uuid4().hex, kernel=slot.kernel, slot=slot.slot, label=label)
    setup, budget = resources.setup, Budget(resources.setup.conditions)
    judges = Failover(resources.judges, setup.operations.failover_timeout, Stop.JUDGE, budget, preference)
    with httpx.Client(trust_env=False, verify=False) as http:  # plain HTTP inside the job: no proxy, no certificates
        judge = JudgeClient(http, judges, resources.judge_token, episode)
        judge.open()
        transcript = Transcript(resources.transcript(episode.episode_id))
        report: dict[str, Any] = {}
        is_compiler = not setup.model and setup.imported is None
        folder = resources.folders.get(slot.kernel) if is_compiler else None
        if folder and setup.language is not Language.PYTHON and not (folder / "reference.c").exists():
            stopped = EpisodeStoppedError(Stop.UNSUPPORTED, "the kernel has no reference.c")
        else:
            task = Task(judge.describe(setup.language), setup.conditions, judge, budget, transcript, folder)
            with _equipped(resources, slot, task, preference, report) as task:
                stopped = decide_ending(_attempts(resources, slot, task, report), budget)
                if reason := _why_disk_was_full(resources, task):  # whatever it scored, it did not have a fair chance
                    stopped = EpisodeStoppedError(Stop.AGENT_ROLE, f"the agents' scratch disk was full: {reason}")
        transcript.add(TranscriptEntry(role="end", stop=stopped.stop, detail=stopped.detail))
        waits = {"queued_ms": round(1000 * budget.queued), "outage_ms": round(1000 * budget.outage)}
        judge.end(EpisodeEnd(stop=stopped.stop, detail=stopped.detail, **dict(budget.usage), **waits, **report))
    log.info("%s: %s, slot %d: %s %s", episode.episode_id, slot.kernel, slot.slot, stopped.stop, stopped.detail)
    return stopped


@contextlib.contextmanager
def _equipped(
    resources: JobResources, slot: Slot, task: Task, preference: int, report: dict[str, Any]
) -> Iterator[Task]:
    """Gives a model's task its folder, meter and tools, and adds what became of them to the report."""
    if (side := resources.model) is None:
        yield task
        return
    from hpcbench.optimizers.gateway.server import OpenEpisode
    from hpcbench.optimizers.meter.relay import Meter

    gateway, conditions, token = side.gateway, task.conditions, side.gateway.new_token()
    with private_folder(side.scratch) as folder:
        workspace = AgentWorkspace(side.jail, folder, task.description.filename, side.packets, gateway.port, token)
        workspace.write(task.description.start)
        prompt = partial(render, side.prompts, side.packets, task.description, conditions, own_folder=side.own_prompts)
        agent = AgentTask(
            **vars(task),
            workspace=workspace,
            prompt=prompt,
            url=gateway.url,
            token=token,
            installed=side.installed,
            traits=side.traits(),
        )
        servers = Failover(
            side.servers, resources.setup.operations.failover_timeout, Stop.SERVER, task.budget, preference
        )
        http = gateway.client(hosted=conditions.engine is Engine.ENDPOINT)
        meter = Meter(
            conditions,
            task.budget,
            servers,
            task.transcript,
            http,
            side.key,
            agent.traits,
            gateway.admission,
            slot=f"{slot.kernel}/{slot.slot}",
        )
        tools = judge_tools(conditions.submission_mode)
        with gateway.admit(token, OpenEpisode(meter, tools, partial(call_tool, agent, tools))):
            yield agent
        report |= {
            "turns": task.budget.turns,
            "agent_isolation": side.jail.isolation,
            "agent_enforced": side.jail.enforced,
        }
        with contextlib.suppress(RequestRefusedError):
            if (source := workspace_source(agent)).source != task.description.start:
                report["workspace"] = source


def _why_disk_was_full(resources: JobResources, task: Task) -> str | None:
    if isinstance(task, AgentTask):
        task.workspace.note_disk()
        return task.workspace.disk_trouble
    return why_full(resources.scratch) if resources.scratch else None


def _optimizer(resources: JobResources, slot: Slot) -> Callable[[Task], None]:
    if resources.setup.imported is None:
        return optimizer_of(resources.setup)
    return submitter(resources.imported.get((slot.kernel, slot.slot)))


def _attempts(resources: JobResources, slot: Slot, task: Task, report: dict[str, Any]) -> EpisodeStoppedError:
    """Relaunches an optimizer that crashes. Its file and its budget carry over."""
    setup, budget = resources.setup, task.budget
    for attempt in range(1, setup.conditions.max_attempts + 1):
        report["attempts"] = attempt
        try:
            _optimizer(resources, slot)(task)
        except EpisodeStoppedError as stopped:
            return budget.end(stopped)
        except Exception as error:
            if budget.stopped:  # the meter refused a turn
                return budget.stopped
            if budget.server_error:  # another attempt would have lost its conversation through no fault of the model
                return budget.end(EpisodeStoppedError(Stop.SERVER, _with_advice(budget.server_error, task)))
            if isinstance(error, Crashed) and budget.turns:
                failure = EpisodeStoppedError(Stop.CRASHED, str(error))
            else:  # our own code failed, or the program cannot even start: neither may count against the model
                log.exception("attempt %d failed", attempt)
                failure = EpisodeStoppedError(
                    Stop.AGENT_ROLE, str(error) if isinstance(error, Crashed) else repr(error)
                )
            task.transcript.add(TranscriptEntry(role="attempt", stop=failure.stop, detail=failure.detail))
        else:
            return budget.end(EpisodeStoppedError(Stop.FINISHED))
    return budget.end(failure)


def _with_advice(server_error: str, task: Task) -> str:
    if task.conditions.reply == "tools" and "tool" in server_error and not task.budget.turns:
        return f"{server_error}. If the model cannot call tools, set `reply` to code_block"
    return server_error
