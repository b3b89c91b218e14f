"""How starting ranks find each other: the launcher's side of PMI-1, the line protocol of MPICH and its relatives.

The judge speaks it itself, because mpiexec would start any program that a rank asked for, outside the sandbox.
"""

import socket

from hpcbench.judge.errors import JudgeError

MOST_BYTES = 4096
FIXED_ANSWERS = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum appnum=0",
    "get_my_kvsname": "my_kvsname kvsname=ranks",
    "get_universe_size": "universe_size size=-1",
}


def first_entries(nodes: int, ranks_per_node: int) -> dict[str, str]:
    """Return what PMI's key-value store holds before any rank has written to it."""
    return {"PMI_process_mapping": f"(vector,(0,{nodes},{ranks_per_node}))"}


class PmiConnection:
    """The connection to one rank. It is closed before the source is loaded, so only trusted code speaks on it."""

    def __init__(self) -> None:
        self._judge_end, self.rank_end = socket.socketpair()
        self.at_barrier = False
        self.ended = False
        self._unfinished_line = b""

    def fileno(self) -> int:
        return self._judge_end.fileno()

    def close(self) -> None:
        self._judge_end.close()
        self.rank_end.close()

    def release(self) -> None:
        """Let the rank go on, if it waits at a barrier."""
        if self.at_barrier:
            self.at_barrier = False
            self._send("barrier_out")

    def serve(self, entries: dict[str, str]) -> None:
        """Answer the requests that have arrived, from and into `entries`. A rank asks one thing at a time."""
        data = self._judge_end.recv(MOST_BYTES)
        self.ended = not data
        *requests, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for request in requests:
            self._answer(_fields(request), entries)

    def _answer(self, fields: dict[str, str], entries: dict[str, str]) -> None:
        command = fields.get("cmd")
        if command == "barrier_in":
            self.at_barrier = True
        elif command == "put":
            entries[fields["key"]] = fields["value"]
            self._send("put_result rc=0 msg=success")
        elif command == "get":
            value = entries.get(fields["key"])
            self._send(f"get_result rc=0 msg=success value={value}" if value else "get_result rc=-1 msg=not_found")
        elif command in FIXED_ANSWERS:
            self._send(FIXED_ANSWERS[command])
        elif command == "abort":
            raise JudgeError("It gave up.")
        else:
            raise JudgeError(f"It asked for {command}.")

    def _send(self, answer: str) -> None:
        self._judge_end.sendall(f"cmd={answer}\n".encode(), socket.MSG_NOSIGNAL)


def _fields(request: bytes) -> dict[str, str]:
    """Parse a line such as "cmd=put key=a value=b"."""
    fields = {}
    for word in request.decode(errors="replace").split():
        name, _, value = word.partition("=")
        fields[name] = value
    return fields
