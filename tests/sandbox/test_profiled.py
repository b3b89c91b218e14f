"""A profiler may connect to its target. The target may connect to nothing."""

import errno
import os
import socket
from dataclasses import replace
from pathlib import Path

from hpcbench.core.terms import Isolation
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.sandbox.policy import MIB, Policy

PROFILER = """
import os, socket, subprocess, sys
os.mkfifo("pipe")
target = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
print(target.stdout.readline(), end="")
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect("target")
    print(connection.recv(9).decode())
"""
TARGET = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("target")
listener.listen()
print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]), bool(open("/proc/self/maps").read()), flush=True)
listener.accept()[0].send(b"reached")
"""


def test_only_the_profiler_can_connect(tmp_path):
    toolkit = Toolkit(tmp_path, [])
    sandbox, (python, _, readable) = toolkit.sandbox, toolkit.interpreter(())
    isolation, cores = sandbox.choose(Isolation.AUTO), tuple(os.sched_getaffinity(0))
    with sandbox.folder() as folder, socket.socket(socket.AF_UNIX) as outside:
        outside.bind(f"/proc/self/fd/{(fd := os.open(folder, os.O_PATH))}/outside")  # the folder's name may be too long
        os.close(fd)
        outside.listen()
        assert (folder / "outside").is_socket()
        policy = Policy(
            folder=folder, cores=cores, memory_bytes=1024 * MIB, readable=readable, may_fork=True, accelerated=True
        )
        target = sandbox.profiled([*python, "-c", TARGET, "outside"], policy, isolation)
        policy = replace(policy, readable=(*readable, Path(target[0])), profiler=True)
        with sandbox.start([*python, "-c", PROFILER, *target], policy, isolation) as process:
            process.turn(30)
            assert process.output().split() == [str(errno.ENOENT), "True", "reached"]
