"""Handing a job's slots to the workers of one agent process."""

import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.paths import JobPaths
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Slot
from hpcbench.core.terms import Cause, Role
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.runtime.allocation import time_margin
from hpcbench.runtime.frozen import role_token
from hpcbench.runtime.polling import Backoff
from hpcbench.runtime.serving.probing.probes import NotAnsweringError
from hpcbench.runtime.serving.probing.readiness import NonsenseError, check_shared
from hpcbench.runtime.serving.records import record_traits
from hpcbench.runtime.state import Address, RoleContext, Shortfall, is_serving, latest_state
from hpcbench.store.history import read_history
from hpcbench.store.jobs import JobSpec
from hpcbench.store.lookup import read_last_ends
from hpcbench.store.slots.outcomes import filled, why_failing, why_pause

FLAG_PAUSE_S = 1
SEARCH_PAUSE_S = 10


class SlotQueue:
    """This process's door to the queue. It hands out a slot only when an episode could run to its end."""

    def __init__(self, context: RoleContext, spec: JobSpec) -> None:
        self.context, self.spec = context, spec
        self.server = JobPaths(Path(spec.server)) if spec.server else context.job
        self.shortfall: Shortfall | None = None
        self.fatal: str | None = None
        self.traits: ServerTraits | None = None  # known before the first slot is handed out
        self._server_failed = False
        history = read_history(context.job.shards())  # not empty after a requeue or a restart
        done = {(fill.kernel, fill.slot) for fill in filled(spec, history)}
        self._claims = context.state.claims(
            list(enumerate(spec.slots)), [(s.kernel, s.slot) in done for s in spec.slots]
        )
        self._change = threading.Condition()
        self._running = 0
        self._may_pause = spec.may_pause and spec.setup.operations.pause_after > 0
        self._ended = len(history.ends)
        self._was_interrupted = False  # the last episode to end

    def servers(self) -> list[Address]:
        state = latest_state(self.server) if self.spec.server else self.context.state
        return state.addresses(Role.INFERENCE)

    def take(self) -> Iterator[tuple[int, Slot]]:
        while True:
            with self._change:
                if not (self._not_paused() and self._not_failing()) or self.fatal:
                    return
                if not (self._services_are_up() and self._budget_fits()):
                    return
                if (claimed := next(self._claims, None)) is None:
                    return
                self._running += 1
            yield claimed

    def finished(self, stopped: EpisodeStoppedError) -> None:
        with self._change:
            self._was_interrupted = stopped.stop.cause is not None
            if stopped.stop.cause:
                self.shortfall = self._lost_server() or Shortfall(cause=stopped.stop.cause, detail=stopped.detail)
            if stopped.permanent:
                self.fatal = stopped.detail
            self._running -= 1
            self._ended += 1
            self._change.notify_all()

    def _not_paused(self) -> bool:
        """While the first episodes look futile, start no more. One that is still running may yet reach the judge."""
        while self._may_pause and self._ended:
            history = read_history(self.context.job.shards())
            self._may_pause = not history.grades
            if not why_pause(self.spec, history):
                break
            if not self._running:
                return False
            self._change.wait()
        return True

    def _not_failing(self) -> bool:
        """After a run of like failures, start no more episodes. One that is still running may yet end well."""
        count = self.spec.setup.operations.pause_after
        while self._was_interrupted and why_failing(self.spec, read_last_ends(self.context.job.shards(), count)):
            if not self._running:
                return False
            self._change.wait()
        return True

    def _lost_server(self) -> Shortfall | None:
        if self.spec.server and not is_serving(self.server):
            return Shortfall(cause=Cause.SERVER, detail=f"the shared server {self.server.run.name} ended")
        return None

    def _services_are_up(self) -> bool:
        """Waits for them. The supervisor ends this process if one of the job's own roles fails for good."""
        has_own_server = self.spec.setup.model and not self.spec.server
        backoff = Backoff()
        # A model takes minutes to load. Until then one flag is looked at, and no folder is listed.
        for role in (Role.JUDGE, Role.INFERENCE) if has_own_server else (Role.JUDGE,):
            while not self.context.state.paths.ready(role).exists():
                if not self._fits_before([self.context.deadline]):
                    return False
                backoff.sleep(FLAG_PAUSE_S)
        while (self.spec.setup.model and not self.servers()) or not self.context.state.addresses(Role.JUDGE):
            if not self._fits_before([self.context.deadline]):
                return False
            if lost := self._lost_server():
                self.shortfall = lost
                return False
            backoff.sleep(SEARCH_PAUSE_S)
        return self._server_is_known()

    def _server_is_known(self) -> bool:
        """Replicas have equal traits. Keeping them also serves an episode that starts while its server restarts."""
        if self.traits or self._server_failed or not self.spec.setup.model:
            return not self._server_failed
        if not (servers := self.servers()):
            return self._services_are_up()
        if not self.spec.server:
            self.traits = servers[0].traits or ServerTraits()
            return True
        try:
            traits = check_shared(self.spec.setup, servers[0].url, role_token(self.server, Role.INFERENCE))
            record_traits(self.context, self.spec.setup, traits)
            self.traits = traits
        except UserError as error:
            self.fatal = str(error)
        except (NotAnsweringError, NonsenseError) as error:
            self.shortfall = Shortfall(cause=Cause.SERVER, detail=f"the shared server failed its check: {error}")
        self._server_failed = self.traits is None
        return not self._server_failed

    def _budget_fits(self) -> bool:
        return self._fits_before([self.context.deadline, *(address.deadline for address in self.servers())])

    def _fits_before(self, deadlines: Iterable[float | None]) -> bool:
        setup = self.spec.setup
        needed = setup.conditions.budget_time + time_margin(setup.operations.time_limit or 0)
        if all(time.time() + needed <= deadline for deadline in deadlines if deadline):
            return True
        self.shortfall = Shortfall(cause=Cause.TIME_LIMIT, detail="too little time was left for another budget")
        return False
