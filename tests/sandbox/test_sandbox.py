import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Isolation
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import Event, SandboxError
from hpcbench.sandbox.sandbox import SOURCES, Sandbox, compile_trusted
from tests.support import need

CORES = sorted(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """shown/ is readable, but for shown/hidden/, but for shown/hidden/package/."""
    root = tmp_path_factory.mktemp("a sandbox é")
    for folder in ("scratch", "elsewhere", "shown", "shown/hidden", "shown/hidden/package"):
        (root / folder).mkdir()
        (root / folder / "file").write_text("text")
    (root / "shown" / "shortcut").symlink_to(root / "shown" / "hidden")
    compile_trusted(root / "shown" / "probe", Path(__file__).with_name("probe.c"))
    return root


@pytest.fixture(scope="module")
def sandbox(root):
    return Sandbox(root / "scratch", [root / "shown" / "hidden"])


@pytest.fixture(params=[Isolation.AUTO, pytest.param(Isolation.BUBBLEWRAP, marks=pytest.mark.full)])
def isolation(request, sandbox):
    if request.param is Isolation.BUBBLEWRAP:
        need("bwrap")
    return sandbox.choose(request.param)


@pytest.fixture
def policy(root, sandbox):
    with sandbox.folder() as folder:
        readable = (root / "shown", root / "shown/hidden/package")
        yield Policy(folder=folder, cores=(CORES[0],), memory_bytes=512 * MIB, readable=readable, may_fork=True)


@pytest.fixture
def works(root, sandbox, policy):
    def works_(isolation, what, target):
        with sandbox.start([str(root / "shown/probe"), what, str(target)], policy, isolation) as process:
            turn = process.turn(60)
            assert turn.event is Event.EXITED and turn.code in (0, 1), process.output()
        return turn.code == 0

    return works_


@pytest.mark.parametrize(
    ("what", "path", "allowed"),
    [
        ("read", "shown/file", True),
        ("read", "shown/hidden/package/file", True),
        ("read", "shown/hidden/file", False),
        ("read", "shown/shortcut/file", False),
        ("read", "elsewhere/file", False),
        ("read", "scratch/file", False),
        ("write", "shown/file", False),
        ("write", "shown/hidden/new", False),
        ("write", "scratch/new", False),
        ("truncate", "shown/file", False),
        ("chmod", "shown/file", False),
        ("link", "elsewhere/file", False),
    ],
)
def test_files(works, isolation, root, what, path, allowed):
    assert works(isolation, what, root / path) is allowed
    assert works(Isolation.NONE, what, root / path)


@pytest.mark.parametrize("what", ["tcp", "udp", "signal", "alarm", "signal-on-io", "drop-pages", "leave-lane"])
def test_system_calls(works, isolation, what):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        target = {"signal": os.getpid(), "leave-lane": 2}.get(what, listener.getsockname()[1])
        assert not works(isolation, what, target)
        assert works(Isolation.NONE, what, target) or (what == "leave-lane" and len(CORES) == 1)


def test_the_environment_is_not_inherited(sandbox, policy, isolation, monkeypatch):
    monkeypatch.setenv("A_KEY", "secret")
    with sandbox.start(["/bin/sh", "-c", "set"], policy, isolation) as process:
        process.turn(60)
        assert "HOME=" in process.output() and "A_KEY" not in process.output()


def test_a_program_runs_only_in_its_turns_and_its_children_end_with_it(sandbox, policy, isolation):
    script = "sleep 100 & : > started; kill -STOP $$; while :; do :; done"
    with sandbox.start(["/bin/sh", "-c", script], policy, isolation) as process:
        process.turn(0)
        assert not (policy.folder / "started").exists()
        assert process.turn(60).event is Event.STOPPED
        turn = process.turn(0.05)
        assert turn.event is Event.PAUSED and turn.ns >= 50_000_000
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    assert len(family) == 2 and not any(each.is_running() for each in family)


def test_a_thaw_from_outside_is_seen_and_a_schedulers_is_no_violation(sandbox, policy, isolation):
    program = ["/bin/sh", "-c", "while :; do kill -STOP $$; done"]
    with sandbox.start(program, policy, isolation) as process:
        process.turn(60)
        assert process.turn(0).event is Event.STOPPED
        os.kill(process.pid, signal.SIGCONT)
        assert process.turn(0).event is Event.WOKE
    with sandbox.start(program, policy, isolation) as process:
        for pid in (process.pid, psutil.Process(process.pid).ppid()):
            os.kill(pid, signal.SIGCONT)
        with pytest.raises(SandboxError, match="from outside"):
            process.turn(60)


def test_without_a_working_sandbox_nothing_runs_unless_the_user_says_so(tmp_path, monkeypatch):
    """A kernel without Landlock is played by a monitor whose Landlock call has a number that no kernel knows."""
    sources = [Path(shutil.copy(each, tmp_path)) for each in (*SOURCES, *SOURCES[0].parent.glob("*.h"))]
    sources[1].write_text(sources[1].read_text().replace("CREATE_RULESET = 444", "CREATE_RULESET = 9999"))
    monkeypatch.setattr("hpcbench.sandbox.sandbox.SOURCES", sources[:3])
    sandbox = Sandbox(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"Landlock: Function not implemented.*bwrap is not on PATH.*isolation: none"):
        sandbox.choose(Isolation.AUTO)
    assert sandbox.choose(Isolation.NONE) is Isolation.NONE


@pytest.mark.full
def test_a_scratch_folder_where_nothing_can_run_is_named(tmp_path):
    need("bwrap")
    noexec = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", tmp_path]  # it mounts every /proc so
    code = f"from hpcbench.sandbox.sandbox import Path, Sandbox; Sandbox(Path({str(tmp_path)!r}))"
    done = subprocess.run([*noexec, sys.executable, "-c", code], capture_output=True, text=True)
    assert f"UserError: no program can run in {tmp_path}, which is mounted noexec" in done.stderr


def test_removing_a_folder_changes_no_file_that_a_link_in_it_names(tmp_path):
    (file := tmp_path / "file").touch(0o644)
    before = file.stat()
    code = """if True:
        import ctypes, sys
        from hpcbench.sandbox.sandbox import Path, private_folder
        ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522), (ctypes.c_uint32 * 6)())  # root too obeys modes
        with private_folder(Path(sys.argv[1]).parent) as folder:
            (folder / "closed").mkdir()
            (folder / "closed/link").symlink_to(sys.argv[1])
            (folder / "closed").chmod(0o500)
    """
    subprocess.run([sys.executable, "-c", code, file], check=True, timeout=60)
    assert (list(tmp_path.iterdir()), file.stat()) == ([file], before)
