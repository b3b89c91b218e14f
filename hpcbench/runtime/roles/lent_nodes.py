"""A judge of distributed kernels may need several nodes. The judge role's other ranks then lend it theirs."""

import os
import signal
import socket
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.terms import Role
from hpcbench.judge.config import Peers
from hpcbench.judge.errors import JudgeError
from hpcbench.runtime.errors import RoleError
from hpcbench.runtime.frozen import role_token
from hpcbench.runtime.polling import Backoff
from hpcbench.runtime.state import RankFile, Rendezvous, RoleContext
from hpcbench.store.jobs import JobSpec, Placement

PATIENCE_S = 300
LONGEST_PAUSE_S = 2


def ranks_facts(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    """Check that distributed kernels can run here. A job that was given GPUs never falls back on gloo."""
    from hpcbench.judge.backends.distributed.checks import check_setup, has_gpus

    setup = spec.setup
    if setup.device.is_gpu and context.placement.gpus and not has_gpus():
        raise UserError(
            f"the judge has {len(context.placement.gpus)} GPU(s) on {context.node}, and sees none. Check its driver."
        )
    return check_setup(setup.device, setup.language, setup.conditions.grading)


def lend_node(context: RoleContext) -> None:
    """Run a distributed kernel's processes for another rank's judge, until the job ends."""
    from hpcbench.judge.backends.distributed.links import serve_nodes
    from hpcbench.judge.backends.distributed.runtimes import Runtimes
    from hpcbench.judge.host.toolkit import Toolkit

    toolkit = Toolkit(
        Path(tempfile.mkdtemp(dir=context.scratch)).resolve(), [context.scratch, context.job.run.root.parent]
    )
    with closing(toolkit.sandbox), socket.create_server((context.bind, 0)) as listener:
        arguments = (listener, _key(context), Runtimes(toolkit), context.node)
        server = threading.Thread(target=serve_nodes, args=arguments, daemon=True)
        server.start()
        publish(context.file(RankFile.LENT), Rendezvous(host=context.host, port=listener.getsockname()[1]))
        server.join()
    raise RoleError("it can accept no more connections")


def await_peers(context: RoleContext, spec: JobSpec) -> Peers:
    """Wait until every rank that lends to this judge is listening, and return how to find them again."""
    lenders = [
        placement
        for placement in spec.seats
        if placement.role is Role.JUDGE and placement.lends_to == context.placement.rank
    ]

    def find(count: int) -> list[tuple[str, int]]:
        if count > len(lenders):
            raise JudgeError(f"This job gives the judge {1 + len(lenders)} node(s), and the grade needs {1 + count}.")
        try:
            return [_address(context, placement) for placement in lenders[:count]]
        except RoleError as failure:
            os.kill(os.getpid(), signal.SIGTERM)  # it can grade no more, and its episodes should fail over
            raise JudgeError(str(failure)) from None

    for placement in lenders:
        _address(context, placement)
    return Peers(_key(context), find)


def _address(context: RoleContext, lender: Placement) -> tuple[str, int]:
    """Return where a lender listens. One that has died is waited for while it starts again."""
    deadline = time.monotonic() + PATIENCE_S
    backoff = Backoff()
    while True:
        found = read_record(context.state.file(lender, RankFile.LENT), Rendezvous)
        if found:
            return found.host, found.port
        end = context.state.end(lender)
        if end or time.monotonic() > deadline:
            reason = end.failure if end else "it is silent"
            raise RoleError(f"judge rank {lender.rank} did not lend its node: {reason}")
        backoff.sleep(LONGEST_PAUSE_S)


def _key(context: RoleContext) -> bytes:
    """Return the key between a judge and its lenders. It is not the judges' token, which the agent role holds."""
    return bytes.fromhex(role_token(context.job, "ranks"))
