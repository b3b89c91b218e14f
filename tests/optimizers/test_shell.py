"""What an agent's shell can and cannot do. Every file and socket that it tries is one that the test made."""

import os
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.optimizers.local_job import edit, shell
from tests.support import need


@pytest.fixture(
    params=[
        "auto",
        pytest.param("landlock", marks=pytest.mark.full),
        pytest.param("bubblewrap", marks=pytest.mark.full),
    ]
)
def run(request, local_job):
    if request.param == "bubblewrap":
        need("bwrap")

    def run(*commands, **agent):
        local_job.server.play(*map(shell, commands))
        return local_job.episode(agent={"isolation": request.param, **agent})

    return run


def test_it_can_build_and_run_code_and_call_the_judge(run):
    build = "echo 'int main(){return 3;}' > a.c && gcc a.c && ./a.out"
    result = run(
        build, edit()["arguments"]["command"], "judge describe | head -1", "judge score --json", "judge profile"
    )

    assert result.said("tool")[0] == "[exit code 3]"
    assert result.said("tool")[2].startswith("Kernel: times2")
    assert '"status": "ok"' in result.said("tool")[3]
    assert "vectorized" in result.said("tool")[4]
    assert result.end.agent_enforced.startswith("files network")


def test_it_cannot_read_a_neighbour_a_shard_a_kernel_or_a_key(run, local_job, monkeypatch):
    run("true")
    neighbours = [scratch / "neighbour" for scratch, _ in local_job.jails.values()]
    for file in neighbours:
        file.write_text("PRIVATE")
    files = [
        *neighbours,
        *local_job.judge("multi")[1].shards(),
        *local_job.lab.root.glob("benchmarks/*/times2/reference.c"),
        Path(__file__),
    ]
    monkeypatch.setenv("REAL_KEY", "PRIVATE")
    with subprocess.Popen(["sleep", "60"]) as holder:
        tries = [f"cat '{file}'" for file in files]
        tries += [f"cat /proc/{holder.pid}/environ", f"ls '{Path.home()}' | grep .", "env | grep REAL_KEY"]
        tries += [f"echo x > '{neighbours[0]}'; cat '{neighbours[0]}' | grep PRIVATE"]
        result = run(*tries)
        holder.kill()

    assert [text for text in result.said("tool") if "[exit code" not in text] == []
    assert "PRIVATE" not in "".join(result.said("tool"))
    assert {file.read_text() for file in neighbours} == {"PRIVATE"}


def test_its_processes_share_one_memory_limit_and_the_episode_goes_on(run):
    holder = 'python3 -c \'import os, time; held = b"x" * ({} << 20); {}; print("survived")\''
    until_one_has_ended = 'any(os.path.exists("ended") or time.sleep(0.05) for _ in range(600))'
    large, small = (holder.format(megabytes, until_one_has_ended) for megabytes in (70, 40))
    reserver = "python3 -c 'import mmap, time; held = mmap.mmap(-1, 1 << 30); time.sleep(0.3); print(\"survived\")'"
    result = run(f"{large} & {small} & wait -n; touch ended; wait", reserver, memory_limit_gb=0.1)

    together, untouched = result.said("tool")
    assert (together.splitlines().count("survived"), together.count("may use 0.1 GiB of memory")) == (1, 1)
    assert untouched == "survived"


@pytest.mark.full
def test_files_in_the_sandboxs_own_memory_count_against_its_limit(local_job):
    need("bwrap")
    local_job.server.play(shell("head -c 60M /dev/zero | tee /tmp/a > /dev/shm/a; sleep 30; echo survived"))
    (said,) = local_job.episode(agent={"isolation": "bubblewrap", "memory_limit_gb": 0.1}).said("tool")
    assert "may use 0.1 GiB" in said
    assert "survived" not in said


def test_the_judge_is_not_handed_a_link_or_a_pipe_as_the_source(run, tmp_path):
    (tmp_path / "secret").write_text("PRIVATE")
    result = run(f"ln -sf {tmp_path}/secret times2.c; judge score", "rm times2.c; mkfifo times2.c; judge score")
    assert all("plain file" in text for text in result.said("tool"))
    assert result.grades == []


def test_wrecking_its_own_folder_earns_no_rerun(run):
    result = run(
        "cd ..; rm -rf work",
        "chmod 0 . ..",
        "cd ..; rm -rf work; ln -s / work",
        edit()["arguments"]["command"],
        "judge score --flag=-Ofast",
    )
    assert (result.end.stop, result.end.attempts, result.grade) == ("finished", 1, ("harvested", "ok"))


def test_it_reaches_no_other_socket_unless_the_setup_allows_it(run, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(f"\0hpcbench-test-{os.getpid()}")
        unix.listen()
        connect = f"echo > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        to_unix = (
            f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"\\0hpcbench-test-{os.getpid()}\")'"
        )
        result = run(connect, to_unix, f"echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}")
        assert all("[exit code" in text for text in result.said("tool")[:2])
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)

        result = run(connect, network=True)
        assert (result.said("tool"), "network" in result.end.agent_enforced) == (["[no output]"], False)


def test_nothing_that_it_starts_outlives_its_command_and_output_is_bounded(run):
    result = run("setsid sleep 86.5 & (setsid sleep 86.5 &) ; head -c 50000000 /dev/zero | tr '\\0' x")
    assert "bytes left out" in result.said("tool")[0]
    assert len(result.said("tool")[0]) < 20_000
    assert [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "86.5"]] == []
