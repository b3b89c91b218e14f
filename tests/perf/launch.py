"""The launcher's own speed, beside its targets: python -m tests.perf.launch. Needs Slurm's packages."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import submitit

from tests.cluster.cluster import SYSTEMS, Cluster
from tests.lab import Lab
from tests.perf.commands import show_prompt
from tests.perf.report import missed, seconds, show


def matrix(lab, models, variants, **keys):
    for number in range(models):
        shutil.copy(lab.root / "layers/model-scripted.env", lab.root / f"layers/model-m{number}.env")
    temperatures = {f"t{number}": {"temperature": number / 10} for number in range(variants)}
    lab.experiment(models=[f"m{number}" for number in range(models)], variants=temperatures, **keys)


def planning(lab):
    matrix(
        lab,
        25,
        5,
        languages="c cpp fortran python",
        packets="none perf-playbook",
        pairs={"vary": "packet", "control": "none"},
    )
    assert len(lab.json("plan", "x")["setups"]) == 1000
    show(
        "plan 1,000 setups with job scripts (s)",
        median(seconds(lab.command, "plan", "x", "--json") for _ in range(3)),
        2,
    )


def submitting(lab, cluster):
    matrix(lab, 20, 5)
    cluster.hold()
    ours = seconds(lab.submit)
    assert len(cluster.queue()) == 101
    for arguments in (["status", "x"], ["status", "x", "--json"]):
        show_prompt(f"{' '.join(arguments)}, 100 jobs queued", *arguments, cwd=lab.root, env=os.environ | lab.env)
    lab.command("cancel", "x")
    os.environ.update(cluster.env)
    executor = submitit.SlurmExecutor(lab.root / "plain")
    plain = seconds(lambda: [executor.submit(abs, number) for number in range(100)])
    cluster.slurm("scancel", "--partition=main")
    cluster.release()
    note = f"{ours:.1f} s for all of submit.sh, {plain:.1f} s for the loop"
    show("submit 100 setups, times faster than a submitit loop", plain / ours, 5, note, at_least=True)


def starting(lab, cluster):
    lab.experiment(models="scripted", closing=False)
    waits = []
    for _ in range(3):
        lab.submit("NEW=1")
        cluster.drain()
        job = lab.jobs()["x-scripted-c.wave1"]
        os.environ["SLURM_TIME_FORMAT"] = "%s"
        start = int(cluster.slurm("sacct", "--noheader", "--allocations", "--format=Start", "-j", job.ticket.job_id))
        waits.append(min(each.ts_ms for each in lab.history(job.spec.job).episodes.values()) / 1000 - start)
    show(
        "job start to first episode, three nodes (s)",
        median(waits),
        5,
        "from Slurm's start time, which is rounded down",
    )


def main():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        cluster = Cluster(Path(folder, "slurm"), True, 16910)
        cluster.control("up")
        try:
            lab = Lab(Path(folder, "lab"), cluster.env)
            lab.write("systems.yaml", SYSTEMS)
            planning(lab)
            starting(lab, cluster)
            shutil.rmtree(lab.workspace.runs)
            submitting(lab, cluster)
        finally:
            cluster.control("down")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
