"""What a job asks of the file system that its nodes share. It is a part of the bench `launch`, and needs strace.

An operation is a system call that names a path in the runs' folder, or reads, writes, lists or syncs a file there.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import psutil

from hpcbench.core.files import publish
from hpcbench.core.paths import JobPaths, Workspace
from hpcbench.core.record import now_ms
from hpcbench.core.terms import Role
from hpcbench.launch.control.freeze import freeze, new_folder
from hpcbench.launch.control.waves.launching import launch
from hpcbench.launch.control.waves.next_jobs import wave_spec
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.runtime.state import NodeRecord, latest_state
from hpcbench.store.jobs import Placement
from hpcbench.store.rows import EndRow, EpisodeRow, GradeOwner
from hpcbench.store.shard import Shard
from tests.judge.support import reference, running_judge, service_config
from tests.lab import Lab
from tests.perf.report import seconds, show, sized
from tests.store.runs import add_grade
from tests.support import ROOT, wait_for

LOADING, REPLYING = "while the model loads", "while the model replies"
CASES = sized([(LOADING, 2), (LOADING, 256), (REPLYING, 1), (REPLYING, 256)], [(LOADING, 4)])
SETTLING_S, WINDOW_S = sized((10, 30), (0, 1))  # the window holds two heartbeats
ON_OPEN_FILES = ("close", "fstat", "lseek", "ioctl", "fcntl")  # these are counted apart
CALL = re.compile(r"^\d+ +[\d.]+ (\w+)\((.*)")
ENDS, GRADES_OF_EPISODE = sized(20, 2), 50


def start_node(folder, state, nodes):
    """Start a real node 0, with a supervisor, a judge and an agent. The job's other nodes are only their records."""
    lab = Lab(folder)
    lab.script(lambda _: [{"say": "done", "after": "1h"}])
    lab.experiment(models="scripted", budget={"time": "2h"}, agents=8, repeats=3)
    proposal = propose(lab.workspace, LaunchRequest("x", system="local"))
    run = new_folder(lab.workspace.runs, "x")
    freeze(run, proposal)
    publish(run.plan, proposal.plan)
    (setup,) = proposal.plan.setups
    seats = [Placement(role=role, rank=node, node=node, workers=8) for node in range(nodes) for role in Role]
    if state == LOADING:
        seats = [each for each in seats if (each.role, each.node) != (Role.INFERENCE, 0)]
    spec = wave_spec(proposal.plan, setup, setup.slots, [], None).model_copy(update={"seats": tuple(seats)})
    job = run.job(spec.job)
    for node in range(1, nodes):
        publish(job.start(0).node(node), NodeRecord(node=f"n{node}", pid=0, started_ms=now_ms(), seen_ms=now_ms()))
    launch(job, spec, scheduler_for(setup.operations))
    wait_for(lambda: len(job.transcripts()) == 8 if state == REPLYING else latest_state(job).addresses(Role.JUDGE), 240)


def trace_node(folder, state, nodes):
    """Becomes strace, since Linux may let only an ancestor trace a process. The job ends when that does."""
    start_node(Path(folder), state, int(nodes))
    time.sleep(SETTLING_S)
    processes = [word for each in psutil.Process().children(recursive=True) for word in ("-p", str(each.pid))]
    print("tracing", flush=True)
    os.execvp(
        "strace", ["strace", "-f", "-qq", "-y", "-ttt", "-e", "trace=%file,%desc", "-o", f"{folder}/trace", *processes]
    )


def count_calls(trace, runs):
    """Return the operations, and all system calls, on files below `runs`."""
    operations = calls = 0
    for line in trace.read_text(errors="replace").splitlines():
        match = CALL.match(line)
        if match and str(runs) in re.sub(r'AT_FDCWD<[^>]*>, "/', '"/', match[2]):
            calls += 1
            operations += match[1] not in ON_OPEN_FILES and "AT_EMPTY_PATH" not in match[2]
    return operations, calls


def idle_nodes(folder):
    for state, nodes in CASES:
        here = folder / f"idle-{state.split()[-1]}-{nodes}"
        command = [sys.executable, "-m", "tests.perf.traffic", here, state, str(nodes)]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as tracer:
            assert tracer.stdout.readline() == "tracing\n"
            processes = psutil.Process(tracer.pid).children(recursive=True)
            wait_for(lambda here=here: (here / "trace").exists() and "/runs/" in (here / "trace").read_text())
            (job,) = Workspace(here, here).find_run("x").jobs()
            time.sleep(WINDOW_S)
            assert not latest_state(job).nodes()[0].ended
            tracer.kill()  # on a gentler signal, strace can hang as it lets go of a process that is starting another
        wait_for(lambda job=job: latest_state(job).nodes()[0].ended)
        operations, calls = count_calls(here / "trace", here / "runs")
        note = f"{calls / WINDOW_S:.1f} system calls; {len(processes)} processes"
        show(f"file operations a second, {nodes} node(s), {state}", operations / WINDOW_S, 5, note)


def fill_shard(job, grades):
    """Another judge's shard, whose episodes have ended."""
    with closing(Shard(job.shard(1, "other"))) as shard:
        shard._connection.execute("PRAGMA synchronous = off")
        for number in range(grades // GRADES_OF_EPISODE):
            shard.add_episode(EpisodeRow(episode_id=f"other{number}", kernel="axpy", slot=1))
            for _ in range(GRADES_OF_EPISODE):
                add_grade(shard, "axpy", owner=GradeOwner(episode_id=f"other{number}"))
            shard.add_end(EndRow(episode_id=f"other{number}", stop="finished"))


def cost_of_end(client, episode_id):
    """Return the seconds that it takes, and the bytes that the judge reads meanwhile."""
    with client.episode(episode_id) as agent:
        assert agent.grade("/submit", reference())["correct"]
    judge = psutil.Process(client.process.pid)
    before = judge.io_counters().read_chars
    took = seconds(client.end, episode_id)
    return took, judge.io_counters().read_chars - before


def episode_ends(folder):
    """Two real judges, each beside a shard of its size. They take turns, so that a busy machine slows both."""
    sizes, clients = sized((100, 10_000), (100, 200)), []
    with ExitStack() as stack:
        for grades in sizes:
            job = JobPaths(folder / f"ends-{grades}" / "runs" / "x" / "job")
            fill_shard(job, grades)
            judge_config = {"job": job, "shard": job.shard(0, "own")}
            clients.append(
                stack.enter_context(running_judge(service_config(folder / f"s{grades}", judge=judge_config)))
            )
        costs = [[cost_of_end(client, f"e{number}") for client in clients] for number in range(ENDS)]
    what = f"an episode's end at {sizes[1]:,} grades over {sizes[0]}"
    few, many = (median(turn[index][1] for turn in costs) / 1024 for index in (0, 1))
    show(f"{what}, bytes read", many / few, 1.5, f"{few:.0f} and {many:.0f} KiB")
    few, many = (median(turn[index][0] for turn in costs) * 1000 for index in (0, 1))
    show(f"{what}, time", many / few, 1.5, f"{few:.1f} and {many:.1f} ms")


if __name__ == "__main__":
    trace_node(*sys.argv[1:])
