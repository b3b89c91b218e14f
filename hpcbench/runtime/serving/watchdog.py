"""Telling a server that hangs from one that is busy. A busy one keeps a probe waiting too, but it makes tokens."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import httpx

from hpcbench.core.errors import UserError
from hpcbench.optimizers.meter.apis import Json
from hpcbench.runtime.errors import RoleError
from hpcbench.runtime.serving.engine.running import RunningServer
from hpcbench.runtime.serving.probing.descriptions import beside_v1
from hpcbench.runtime.serving.probing.probes import NotAnsweringError, ProbeRefusedError, ServerProber

INTERVAL_S = 30
# The counters of /metrics that rise while the engine works on a reply, and not only when it has finished one.
COUNTERS = (
    "vllm:prompt_tokens_total",
    "vllm:generation_tokens_total",
    "sglang:realtime_tokens_total",
    "llamacpp:n_decode_total",
)


def watch(server: RunningServer, prober: ServerProber, request: Json) -> None:
    """Watch the server until it exits or hangs, and then raise. `request` is a short one that it has answered."""

    def why_no_reply() -> str | None:
        try:
            prober.send(request, prober.timeout)
        except (NotAnsweringError, ProbeRefusedError, UserError) as error:
            return str(error)
        return None

    watchdog = Watchdog(partial(read_counters, prober), lambda: server.guard.reply_bytes, why_no_reply)
    while True:
        until = time.monotonic() + min(INTERVAL_S, prober.timeout)
        while time.monotonic() < until:
            server.check_process()
            time.sleep(0.2)
        if reason := watchdog.why_hung():
            server.check_process()
            raise RoleError(f"the watchdog found the server hung: {reason}")


def read_counters(prober: ServerProber) -> float | None:
    """Return the sum of the engine's counters, or None if it gives none. llama.cpp answers only between batches."""
    headers = {"Authorization": f"Bearer {prober.key}"}
    try:
        answer = prober.http.get(beside_v1(prober.url, "/metrics"), headers=headers, timeout=prober.timeout / 2)
        values = [float(line.split()[-1]) for line in answer.text.splitlines() if line.startswith(COUNTERS)]
    except (httpx.HTTPError, ValueError):
        return None
    return sum(values) if values else None


@dataclass
class Watchdog:
    """Finds a server hung if it has made no tokens since the last look, and fails a short request too."""

    counters: Callable[[], float | None]
    reply_bytes: Callable[[], int]  # stands in for the counters where an engine has none
    why_no_reply: Callable[[], str | None]  # asks for a short completion
    _counted: float | None = None
    _sent: int = 0

    def why_hung(self) -> str | None:
        """A server that has worked since the last look is not asked, which also spares its prompt cache."""
        if self._has_worked():
            return None
        reason = self.why_no_reply()
        return None if self._has_worked() else reason

    def _has_worked(self) -> bool:
        """Whether the server has made progress since this was last called."""
        counted = self.counters()
        sent = self.reply_bytes()
        if counted is None:
            worked = sent != self._sent
        else:
            worked = counted != self._counted
            self._counted = counted
        self._sent = sent
        return worked
