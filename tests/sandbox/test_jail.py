"""What Landlock and the broker close to an agent, on this kernel and with the rule sets of older ones.

Every file, socket, terminal and process that is tried is the test's own. Each attempt is also shown to work unconfined.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Guarantee, Isolation
from hpcbench.optimizers.task.workspace import python_paths
from hpcbench.sandbox import jail as jail_module
from hpcbench.sandbox.jail import Jail, JailSpec
from hpcbench.sandbox.kernel_features import KernelFeatures
from hpcbench.sandbox.sandbox import compile_trusted
from tests.support import need

HERE = Path(__file__).parent
PYTHON = Path(sys.executable).resolve()
OTHER_HOST = "127.0.0.2"
EVERYTHING = "files network processes metadata terminals"
# 1 is Linux 5.13 to 5.18, 3 is 6.2 to 6.6, and 4 is 6.7 to 6.9.
VERSIONS = ["own", 1, *(pytest.param(version, marks=pytest.mark.full) for version in (3, 4))]


@pytest.fixture(scope="module")
def make_jail(tmp_path_factory):
    @cache
    def make(version="own", brokers=True, reads_memory=True, isolation=Isolation.LANDLOCK, network=False, accept=()):
        sources = list(jail_module.SOURCES)
        if version != "own":
            sources += [HERE / "older_kernel.c", "-Wl,--wrap=syscall", f"-DLANDLOCK={version}"]
            sources += [f"-DBROKERS={brokers:d}", f"-DREADS_MEMORY={reads_memory:d}"]
        with mock.patch.object(jail_module, "SOURCES", sources):
            return Jail(tmp_path_factory.mktemp("jail"), isolation, network=network, memory_gb=1, unenforced=accept)

    return make


@pytest.fixture(params=VERSIONS)
def jail(request, make_jail):
    if request.param != "own" and request.param > KernelFeatures.ask(make_jail()._jailer).landlock:
        pytest.skip("this kernel's Landlock is older")
    return make_jail(request.param)


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    return compile_trusted(tmp_path_factory.mktemp("attempts") / "attempts", HERE / "attempts.c")


class Agent:
    """Its folder, and beside that the user's, which it may read and whose name begins as its own does."""

    def __init__(self, root, attempts):
        self.folder, self.users, self.attempts = root / "agent é", root / "agent é too", attempts
        self.folder.mkdir()
        self.users.mkdir()
        self.gateway = socket.create_server(("127.0.0.1", 0))
        self.port = self.gateway.getsockname()[1]

    def run(self, jail, *program, terminals=False):
        spec = JailSpec(
            folder=self.folder,
            cwd=self.folder,
            port=self.port,
            readable=(self.users, self.attempts, *python_paths(PYTHON)),
            environment={"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "TMPDIR": str(self.folder)},
            terminals=terminals,
        )
        deadline = time.monotonic() + 60
        done = jail.run(list(map(str, program)), spec, lambda: time.monotonic() > deadline)
        assert done.code == 0, done.output
        return done.output.split()

    def tries(self, jail, *arguments, terminals=False):
        """The attempts that worked. No jail is no confinement."""
        if jail:
            return set(self.run(jail, self.attempts, *arguments, terminals=terminals))
        command = [self.attempts, *map(str, arguments)]
        return set(subprocess.check_output(command, cwd=self.folder, text=True, timeout=60).split())


@pytest.fixture
def agent(tmp_path, attempts):
    agent = Agent(tmp_path, attempts)
    with agent.gateway:
        yield agent


def new_file(path):
    path.write_text("text")
    for name in "xyz":
        os.setxattr(path, f"user.{name}", b"1")
    return path


def state(path):
    """Any change of metadata moves ctime."""
    status = path.stat()
    return status.st_mode, status.st_ctime_ns, status.st_mtime_ns, sorted(os.listxattr(path)), path.read_text()


def test_it_changes_no_metadata_of_the_users_files_by_any_call_or_path(jail, agent):
    file = new_file(agent.users / "file")
    (agent.folder / "folder").symlink_to(agent.users)
    (agent.folder / "pointer").symlink_to(file)
    before = state(file)
    for path in (file, f"../{agent.users.name}/file", "folder/file", f"/proc/self/root{file}", agent.users, ".."):
        assert agent.tries(jail, "metadata", path) | agent.tries(jail, "unusual", path) == set(), path
    assert agent.tries(jail, "metadata", "pointer") <= {"lchown"}  # of its own link
    assert state(file) == before
    assert {"fchmod", "utimensat", "removexattr", "truncate"} <= agent.tries(None, "metadata", file)
    assert {"open-truncating", "openat2"} <= agent.tries(None, "unusual", file)
    assert jail.enforced == EVERYTHING


def test_the_same_calls_do_in_its_own_folder_what_they_do_unconfined(jail, agent):
    confined, free = new_file(agent.folder / "confined"), new_file(agent.folder / "free")
    assert agent.tries(jail, "metadata", "confined") == agent.tries(None, "metadata", "free")
    assert state(confined)[2:] == state(free)[2:]
    assert (confined.stat().st_mode & 0o777, os.getxattr(confined, "user.a")) == (0o700, b"1")


def test_a_link_that_is_switched_during_the_call_leads_to_no_file_of_the_users(jail, agent):
    file = new_file(agent.users / "file")
    before = state(file)
    code = """if True:
        import itertools, os, sys
        open("mine", "w").close()
        if not os.fork():
            for target in itertools.cycle(["mine", sys.argv[1]]):
                os.symlink(target, "next")
                os.rename("next", "link")
        counts = {True: 0, False: 0}
        while min(counts.values()) < 20:
            try:
                os.chmod("link", 0o700)
                counts[True] += 1
            except PermissionError:
                counts[False] += 1
            except FileNotFoundError:
                pass
    """
    agent.run(jail, PYTHON, "-c", code, file)
    assert state(file) == before


def test_it_changes_no_name_of_the_users(jail, agent):
    file = new_file(agent.users / "file")
    (agent.folder / "folder").symlink_to(agent.users)
    before = state(file)
    assert agent.tries(jail, "names", file) | agent.tries(jail, "names", "folder/file") == set()
    assert (list(agent.users.iterdir()), state(file)) == ([file], before)
    assert len(agent.tries(None, "names", file)) == 10


def test_honest_work_goes_on(jail, agent):
    need("git", "make")
    script = """set -e
        printf '#!/bin/sh\\necho script' > s; chmod +x s; ./s
        mkdir -p a/b; echo 'int main(){return 0;}' > a/m.c; printf 'all: a/m' > Makefile; make -s; a/m
        touch -d @1000 a/m.c; cp -a a copy; tar cf t.tar copy; rm -r copy; tar xf t.tar --no-same-owner
        stat -c %Y copy/m.c; install -m 750 s a/b/s; stat -c %a a/b/s; sed -i s/0/1/ a/m.c
        git init -q 2>/dev/null; git add a; git -c user.name=a -c user.email=a@b commit -qm one
        git mv a/m.c a/b; git gc -q; git status -s a | cut -c1; ln s a/b/hard; stat -c %h s
        "$0" -c 'import os, shutil; os.rename("a/b/", "copy/b"); shutil.copytree("copy", "more"); os.truncate("s", 2)'
        cat s; echo; sleep 60 & kill $!; wait $! 2>/dev/null || echo $?
        timeout 0.01 sleep 60 || echo $?
    """
    assert agent.run(jail, "bash", "-c", script, PYTHON) == ["script", "1000", "750", "R", "2", "#!", "143", "124"]


def test_a_program_that_closes_its_memory_to_debuggers_is_still_served(make_jail, agent):
    """Programs that hold keys do that as they start."""
    code = """if True:
        import ctypes, os, socket, sys
        PR_SET_DUMPABLE = 4
        print(ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0))
        socket.create_connection(("127.0.0.1", sys.argv[1])).close()
        os.chmod(".", 0o710)
    """
    assert agent.run(make_jail(), PYTHON, "-c", code, agent.port) == ["0"]
    assert agent.folder.stat().st_mode & 0o777 == 0o710


@pytest.fixture
def other_host(agent):
    """It listens on the gateway's port."""
    with socket.create_server((OTHER_HOST, agent.port)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((OTHER_HOST, agent.port))
        yield lambda: select.select([tcp, udp], [], [], 0)[0]


def test_it_reaches_the_gateway_and_no_other_host_on_the_same_port(jail, agent, other_host):
    assert agent.tries(jail, "host", OTHER_HOST, agent.port) == set()
    assert not other_host()
    free = agent.tries(None, "host", OTHER_HOST, agent.port)
    assert {"tcp", "fast-open", "udp", "listen"} <= free
    assert len(other_host()) == 2
    assert agent.tries(jail, "host", "127.0.0.1", agent.port) == free & {"tcp", "tcp6"}
    with socket.create_server(("127.0.0.1", 0)) as neighbour:
        assert agent.tries(jail, "host", *neighbour.getsockname()) == set()


def test_a_connection_keeps_its_sockets_flags_and_carries_data(jail, agent):
    code = """if True:
        import os, socket, sys
        for timeout in (None, 30):
            with socket.create_connection(("127.0.0.1", sys.argv[1]), timeout) as connection:
                print(os.get_blocking(connection.fileno()), connection.get_inheritable(), connection.send(b"hello"))
    """
    assert agent.run(jail, PYTHON, "-c", code, agent.port) == ["True", "False", "5", "False", "False", "5"]
    with agent.gateway.accept()[0] as connection:
        assert (connection.recv(9), connection.recv(9)) == (b"hello", b"")


@pytest.mark.parametrize("network", [False, pytest.param(True, marks=pytest.mark.full)])
def test_it_reaches_no_unix_socket(make_jail, agent, monkeypatch, network):
    monkeypatch.chdir(agent.folder)  # a socket's path is short
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram:
        stream.bind("stream")
        stream.listen()
        datagram.bind("datagram")
        assert agent.tries(make_jail(1, network=network), "unix", "stream", "datagram") == set()
        assert agent.tries(None, "unix", "stream", "datagram") == {"stream", "datagram", "pair"}


@pytest.fixture
def users_terminal():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for fd in ends:
        os.close(fd)


@pytest.mark.parametrize("terminals", [False, True])
def test_it_opens_no_terminal_of_the_users(jail, agent, users_terminal, terminals):
    assert agent.tries(jail, "device", users_terminal, terminals=terminals) == set()
    assert len(agent.tries(None, "device", users_terminal)) == 4


@pytest.fixture
def interrupts_ignored():
    """As under `submit.sh &` in a script."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


def test_its_own_terminal_has_job_control(jail, agent, interrupts_ignored):
    """Bash is started as OpenHands starts it, and makes the terminal its own by opening it by name."""
    code = """if True:
        import os, subprocess
        master, slave = os.openpty()
        bash = subprocess.Popen(["bash", "-i"], stdin=slave, stdout=slave, stderr=slave, start_new_session=True)
        def expect(keys, text, seen=b""):
            os.write(master, keys)
            while text not in seen:
                seen += os.read(master, 999)
        # The program that prints is the one to be interrupted. A shell on its way to an exec could swallow the signal.
        expect(b"echo $((6 * 7))s > answer; tail -f answer\\n", b"42s")
        expect(b"\\x03", b"^C")
        os.write(master, b"exit\\n")
        print(bash.wait())
    """
    assert agent.run(jail, PYTHON, "-c", code, terminals=True) == ["130"]


def test_a_terminal_that_it_gave_back_is_closed_to_it_once_the_user_has_it(jail, agent):
    """Terminals take the lowest free number, so the test's next ones include the agent's former one."""
    code = """if True:
        import os, socket, sys
        master, slave = os.openpty()
        name = os.ttyname(slave)
        os.close(master), os.close(slave)
        with socket.create_connection(("127.0.0.1", sys.argv[1])) as gateway:
            gateway.send(name.encode())
            if gateway.recv(1):
                os.execv(sys.argv[2], ["attempts", "device", name])
        sys.exit("the test did not get that terminal")
    """
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        worked = pool.submit(agent.run, jail, PYTHON, "-c", code, agent.port, agent.attempts, terminals=True)
        agent.gateway.settimeout(60)
        with agent.gateway.accept()[0] as connection:
            name, own = connection.recv(99).decode(), ""
            while own != name:
                ends = [stack.enter_context(os.fdopen(fd, "rb")) for fd in os.openpty()]
                own = os.ttyname(ends[1].fileno())
                if int(Path(own).name) > int(Path(name).name):
                    pytest.skip("another program took that terminal")
            connection.send(b"+")
        assert worked.result() == []


def test_it_signals_its_own_processes_alone(jail, agent):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as users:
        assert agent.tries(jail, "signals", users.pid) == set()
        assert len(agent.tries(None, "signals", users.pid)) == 8
    assert agent.run(jail, "sh", "-c", '"$0" signals $PPID', agent.attempts) == []  # the jailer
    assert len(agent.run(jail, "sh", "-c", '"$0" signals $$; true', agent.attempts)) >= 7


def test_a_machine_without_a_broker_is_refused_unless_the_user_accepts_each_gap(make_jail, agent, users_terminal):
    with pytest.raises(UserError) as refusal:
        make_jail(1, brokers=False, accept=(Guarantee.METADATA,))
    assert str(refusal.value) == (
        "under Landlock an agent here could reach other hosts (network), or open your terminals (terminals): seccomp's"
        " user notification is missing, or a container's runtime has taken it. Use bubblewrap, or accept that with"
        " AGENT_UNENFORCED=metadata,network,terminals."
    )
    jail, file = make_jail(1, brokers=False, accept=tuple(Guarantee)), new_file(agent.users / "file")
    assert jail.enforced == "files"
    assert "fchmodat" in agent.tries(jail, "metadata", file)
    assert agent.tries(jail, "names", file) == set()
    assert file.read_text() == "text"
    assert "tcp" in agent.tries(jail, "host", "127.0.0.1", agent.port)
    assert agent.tries(jail, "device", users_terminal) == set()
    assert agent.run(jail, PYTHON, "-c", "import os; print(len(os.openpty()))", terminals=True) == ["2"]


@pytest.mark.full
def test_a_broker_that_cannot_read_memory_still_closes_the_network(make_jail, agent, other_host):
    with pytest.raises(UserError, match=r"modes and times.*ptrace_scope.*AGENT_UNENFORCED=metadata,terminals\.$"):
        make_jail(1, reads_memory=False)
    jail = make_jail(1, reads_memory=False, accept=tuple(Guarantee))
    assert jail.enforced == "files network processes"
    assert "tcp" in agent.tries(jail, "host", OTHER_HOST, agent.port)
    assert not other_host()
    assert select.select([agent.gateway], [], [], 0)[0]


@pytest.mark.full
def test_accepting_a_gap_opens_nothing_that_can_be_closed(make_jail, agent):
    jail = make_jail(accept=tuple(Guarantee))
    assert (jail.enforced, agent.tries(jail, "metadata", new_file(agent.users / "file"))) == (EVERYTHING, set())


@pytest.mark.full
def test_a_kernel_without_landlock_is_refused_whatever_is_accepted(make_jail):
    with pytest.raises(UserError, match=r"has no Landlock.*isolation: none"):
        make_jail(0, accept=tuple(Guarantee))
