"""How the stages of a replica find each other. With pipeline parallelism, each stage is a rank on its own node."""

import ipaddress
import socket
from pathlib import Path

from hpcbench.core.files import publish, read_record
from hpcbench.core.terms import Role
from hpcbench.runtime.errors import RoleError
from hpcbench.runtime.polling import Backoff
from hpcbench.runtime.state import RankFile, Rendezvous, RoleContext

LOOPBACK = "127.0.0.1"
LONGEST_PAUSE_S = 2


def rendezvous_file(context: RoleContext, stages: int, stage: int = 0) -> Path:
    """Return the file in which this stage of the rank's replica says where it takes the first stage to be."""
    rank = context.placement.rank
    first_rank = rank - rank % stages
    return context.state.paths.rank_file(Role.INFERENCE, first_rank + stage, RankFile.RENDEZVOUS)


def join_stages(context: RoleContext, stages: int, port: int) -> tuple[Rendezvous | None, str]:
    """Return where the first stage listens, and this stage's own address on the network that they share.

    Left to themselves, the engines take the address of the default route, and vLLM takes 0.0.0.0 where there is none.
    """
    if stages == 1:
        return None, LOOPBACK
    stage = context.placement.rank % stages
    if stage > 0:
        first = _await(rendezvous_file(context, stages))
        theirs, own = _route_to(first.host)
        publish(rendezvous_file(context, stages, stage), Rendezvous(host=theirs, port=first.port))
        return first, own
    first = Rendezvous(host=context.host, port=port)
    publish(rendezvous_file(context, stages), first)
    own = _route_to(context.host)[0]
    if ipaddress.ip_address(own).is_loopback:  # Debian's /etc/hosts gives a node such an address for its own name
        own = _await(rendezvous_file(context, stages, 1)).host
    return first, own


def _await(file: Path) -> Rendezvous:
    backoff = Backoff()
    while (found := read_record(file, Rendezvous)) is None:
        backoff.sleep(LONGEST_PAUSE_S)
    return found


def _route_to(host: str) -> tuple[str, str]:
    """Return the host's address, and the one from which this node reaches it. No packet is sent."""
    try:
        found = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)
        ipv4 = [each for each in found if each[0] == socket.AF_INET]
        family, kind, _, _, address = (ipv4 or found)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(address[0]), probe.getsockname()[0]
    except OSError as error:
        raise RoleError(f"there is no route to the replica's first stage, {host}: {error}") from None
