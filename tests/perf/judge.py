"""The judge's own speed and memory, beside their targets: python -m tests.perf.judge [latency|overhead|load|memory]"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Language
from hpcbench.judge.build.languages import LANGUAGES
from tests.judge.support import changed_kernel, kernel, reference, running_judge, service_config, wrong
from tests.perf.report import exit_code, seconds, show, sized

MIB = 2**20
LARGE = sized("L", "S")  # the preset whose arguments take 256 MiB
CLIENTS, REQUESTS = sized((64, 2000), (2, 10))


def new_source(name="axpy"):
    return reference(name, f"int unique = {random.getrandbits(30)};\n")


def correct(client, route, source, **fields):
    grade = client.grade(route, source, **fields)
    assert grade["correct"], grade
    return grade


def latency(scratch):
    """In units of one gcc call with the judge's flags on the same source, measured in turn with the requests."""

    def gcc():
        (scratch / "bare.c").write_text(new_source().source)
        command = ["gcc", *LANGUAGES[Language.C].build_flags, "bare.c", "-o", "bare.so"]
        return seconds(lambda: subprocess.run(command, cwd=scratch, check=True))

    bare, first, score, submit = [], [], [], []
    for index in range(sized(5, 1)):
        with running_judge(service_config(scratch / str(index), grading=Grading(preset="S"))) as client:
            first.append(seconds(correct, client, "/score", new_source()))
            for _ in range(sized(6, 1)):
                bare.append(gcc())
                score.append(seconds(correct, client, "/score", new_source()))
                submit.append(seconds(correct, client, "/submit", new_source()))
    unit = median(bare)
    print(f"one bare gcc call: {unit * 1e3:.0f} ms")
    for what, times, target in (("/score", score, 1.5), ("/submit", submit, 4), ("first /score", first, 10)):
        show(f"{what}, 512 elements, in gcc calls", median(times) / unit, target, f"{median(times) * 1e3:.0f} ms")


def orbit_of(scratch, milliseconds):
    """The compute-bound kernel, sized so that a hidden input takes about this long here."""
    with running_judge(service_config(scratch / "sizing", kernels=(kernel("orbit"),))) as client:
        ns = correct(client, "/submit", reference("orbit"), kernel="orbit")["baseline_ns"]
    return changed_kernel(scratch, "orbit", manifest_yaml=("4000", str(round(4000 * milliseconds * 1e6 / ns))))


def overhead(scratch):
    cases = (
        ("compute-bound", orbit_of(scratch, sized(50, 1)), "M", 1.25),
        ("streaming, 256 MiB", kernel("axpy"), LARGE, 5),
    )
    for what, chosen, preset, target in cases:
        config = service_config(scratch / preset, kernels=(chosen,), grading=Grading(preset=preset))
        with running_judge(config) as client:
            grades = [correct(client, "/submit", new_source(chosen.id), kernel=chosen.id) for _ in range(sized(5, 1))]
        ratios = [each["total"] / (each["build"] + each["kernels"]) for each in (g["phases_ns"] for g in grades)]
        call = median(grade["baseline_ns"] for grade in grades) / 1e6
        show(f"total / (build + kernels), {what}", median(ratios), target, f"a call takes {call:.0f} ms")


def load(scratch, clients=CLIENTS, requests=REQUESTS):
    broken = reference(suffix="not C")
    answered, samples, lock = {}, [], threading.Lock()

    def one(agent, index):
        route, source, status = random.choice(
            [("/score", new_source(), "ok")] * 3
            + [("/submit", new_source(), "ok"), ("/score", wrong(), "wrong"), ("/submit", broken, "build_error")]
        )
        if index % 10 == 0:
            assert agent.post("/score", content=b"{").status_code == 400
        elif index % 10 == 1:
            agent.get("/kernels/axpy").raise_for_status()
        else:
            fields = {"request_id": str(index), "wait": index % 2 == 0}
            grade = agent.grade(route, source, **fields)
            assert index % 10 > 3 or agent.grade(route, source, **fields)["id"] == grade["id"]
            while "status" not in grade:
                grade = agent.get(f"/grades/{grade['id']}?wait=5").raise_for_status().json()
            assert grade["status"] == status, grade
            answered[grade["id"]] = status
        with lock:
            samples.append((judge.memory_info().rss / MIB, judge.num_fds()))

    def agent_of(number):
        with client.episode(f"e{number}") as agent:
            for index in range(number, requests, clients):
                one(agent, index)

    with running_judge(service_config(scratch, grading=Grading(preset="S"))) as client:
        judge = psutil.Process(client.process.pid)
        with ThreadPoolExecutor(clients) as pool:
            took = seconds(lambda: list(pool.map(agent_of, range(clients))))
    with closing(sqlite3.connect(client.shard)) as shard:
        saved = dict(shard.execute("SELECT id, status FROM grades"))
    lost = len(answered.items() ^ saved.items())
    show(
        f"grades lost or doubled, {clients} clients, {requests} requests", lost, 0, f"of {len(saved)}, in {took:.0f} s"
    )
    early, late = (samples[requests * tenth // 10 : requests * (tenth + 2) // 10] for tenth in (2, 7))
    for column, what, target in ((0, "memory, MiB", 5), (1, "open files", 10)):
        before, after = (median(sample[column] for sample in part) for part in (early, late))
        show(f"growth of {what}, from 30% to 80% of them", after - before, target, f"{before:.0f} to {after:.0f}")


def memory(scratch):
    """Proportional set sizes of the judge and its workers, so that shared pages count once."""

    def total():
        used = 0
        for process in (judge, *judge.children(recursive=True)):
            with suppress(psutil.Error):
                used += process.memory_full_info().pss
        return used / MIB

    config = service_config(scratch, kernels=(kernel("axpy"),), grading=Grading(preset=LARGE))
    with running_judge(config) as client, ThreadPoolExecutor(4) as pool:
        judge = psutil.Process(client.process.pid)
        idle = peak = total()
        grades = [pool.submit(correct, client, "/submit", new_source()) for _ in range(sized(4, 1))]
        while not all(grade.done() for grade in grades):
            peak = max(peak, total())
            time.sleep(0.05)
        for grade in grades:
            grade.result()
    note = f"{peak:.0f} MiB; idle {idle:.0f} MiB"
    show("peak memory over idle, in arguments of 256 MiB, 4 grades", (peak - idle) / 256, 4, note)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, overhead, load, memory)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
    sys.exit(exit_code())
