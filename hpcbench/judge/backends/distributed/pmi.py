"""How starting ranks find each other: the launcher's side of PMI-1, the line protocol of MPICH and its relatives.

The judge speaks it itself, because mpiexec would start any program that a rank asked for, outside the sandbox.
"""

import socket

from hpcbench.judge.errors import JudgeError

MOST_BYTES = 4096
ANSWERS = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum appnum=0",
    "get_my_kvsname": "my_kvsname kvsname=ranks",
    "get_universe_size": "universe_size size=-1",
}


def first_entries(nodes: int, ranks_per_node: int) -> dict[str, str]:
    return {"PMI_process_mapping": f"(vector,(0,{nodes},{ranks_per_node}))"}


class PmiConnection:
    """To one rank. It is closed before the source is loaded, so only trusted code speaks on it."""

    def __init__(self) -> None:
        self.ours, self.theirs = socket.socketpair()
        self.at_barrier = False
        self.ended = False
        self._heard = b""

    def fileno(self) -> int:
        return self.ours.fileno()

    def close(self) -> None:
        self.ours.close()
        self.theirs.close()

    def release(self) -> None:
        if self.at_barrier:
            self.at_barrier = False
            self._say("barrier_out")

    def serve(self, entries: dict[str, str]) -> None:
        """Answers what has arrived. A rank asks one thing at a time."""
        data = self.ours.recv(MOST_BYTES)
        self.ended = not data
        *requests, self._heard = (self._heard + data).split(b"\n")
        for request in requests:
            fields = dict(word.partition("=")[::2] for word in request.decode(errors="replace").split())
            command = fields.get("cmd")
            if command == "barrier_in":
                self.at_barrier = True
            elif command == "put":
                entries[fields["key"]] = fields["value"]
                self._say("put_result rc=0 msg=success")
            elif command == "get":
                found = entries.get(fields["key"])
                self._say(f"get_result rc=0 msg=success value={found}" if found else "get_result rc=-1 msg=not_found")
            elif command in ANSWERS:
                self._say(ANSWERS[command])
            else:
                raise JudgeError("It gave up." if command == "abort" else f"It asked for {command}.")

    def _say(self, answer: str) -> None:
        self.ours.sendall(f"cmd={answer}\n".encode(), socket.MSG_NOSIGNAL)
