"""A judge whose ranks span nodes: the seats that lend it their nodes, and how it finds them."""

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
from hpcbench.runtime.frozen import role_token
from hpcbench.runtime.roles import RoleError
from hpcbench.runtime.state import Rendezvous, RoleContext
from hpcbench.runtime.supervisor.polling import Backoff
from hpcbench.store.jobs import JobSpec, Seat

PATIENCE_S = 300
LONGEST_PAUSE_S = 2


def ranks_facts(post: RoleContext, spec: JobSpec) -> dict[str, str]:
    """A job that was given GPUs never falls back on gloo."""
    from hpcbench.judge.backends.distributed.checks import check_setup, has_gpus

    setup, grading = spec.setup, spec.setup.conditions.grading
    if setup.device.is_gpu and post.seat.gpus and not has_gpus():
        raise UserError(f"the judge has {len(post.seat.gpus)} GPU(s) on {post.node}, and sees none. Check its driver.")
    return check_setup(setup.device, setup.language, grading)


def lend_node(post: RoleContext) -> None:
    """Until the job ends."""
    from hpcbench.judge.backends.distributed.links import serve_nodes
    from hpcbench.judge.backends.distributed.runtimes import Runtimes
    from hpcbench.judge.host.toolkit import Toolkit

    toolkit = Toolkit(Path(tempfile.mkdtemp(dir=post.scratch)).resolve(), [post.scratch, post.job.run.root.parent])
    with closing(toolkit.sandbox), socket.create_server((post.bind, 0)) as listener:
        arguments = (listener, _key(post), Runtimes(toolkit), post.node)
        server = threading.Thread(target=serve_nodes, args=arguments, daemon=True)
        server.start()
        publish(post.file("lent"), Rendezvous(host=post.host, port=listener.getsockname()[1]))
        server.join()
    raise RoleError("it can accept no more connections")


def await_peers(post: RoleContext, spec: JobSpec) -> Peers:
    """Returns once every seat that lends to this judge is listening."""
    lenders = [seat for seat in spec.seats if seat.role is Role.JUDGE and seat.lends_to == post.seat.rank]

    def find(count: int) -> list[tuple[str, int]]:
        if count > len(lenders):
            raise JudgeError(f"This job gives the judge {1 + len(lenders)} node(s), and the grade needs {1 + count}.")
        try:
            return [_address(post, seat) for seat in lenders[:count]]
        except RoleError as failure:
            os.kill(os.getpid(), signal.SIGTERM)  # it can grade no more, and its episodes should fail over
            raise JudgeError(str(failure)) from None

    for seat in lenders:
        _address(post, seat)
    return Peers(_key(post), find)


def _address(post: RoleContext, seat: Seat) -> tuple[str, int]:
    """A seat that has died is waited for while it starts again."""
    deadline, backoff = time.monotonic() + PATIENCE_S, Backoff()
    while not (found := read_record(post.board.paths.seat(seat.role, seat.rank, "lent"), Rendezvous)):
        if (end := post.board.end(seat)) or time.monotonic() > deadline:
            raise RoleError(f"judge rank {seat.rank} did not lend its node: {end.failure if end else 'it is silent'}")
        backoff.sleep(LONGEST_PAUSE_S)
    return found.host, found.port


def _key(post: RoleContext) -> bytes:
    """Not the judges' token, which the agent role holds."""
    return bytes.fromhex(role_token(post.job, "ranks"))
