"""A small workspace for end-to-end tests. Its kernels are tiny and its model is scripted; the rest is real."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil

from hpcbench.core.paths import Workspace
from hpcbench.launch.prepare.scaffold import copy_workspace
from hpcbench.runtime.state import latest_state
from hpcbench.store.history import read_history
from hpcbench.store.jobs import read_jobs
from tests.processes import descendants
from tests.support import ROOT, hpcbench, hpcbench_json, wait_for

KERNELS = {"times2": 2, "times3": 3, "times5": 5}
# Text that a shell, sbatch, a path or a spreadsheet could take for syntax.
AWKWARD = ["it's", 'a "b"', "$(touch made)", "`touch made`", "a #b; *", "%j", "../up", "--wrap=x", "=cmd", "été"]
AWKWARD_FOLDER = 'Zoë\'s "runs" #1 $(touch made) [a]'


def source(kernel, factor=None):
    return (
        f"#include <stdint.h>\nvoid {kernel}(const double *x, double *y, int64_t N) {{\n"
        f"    for (int64_t i = 0; i < N; i++) y[i] = {factor or KERNELS[kernel]} * x[i];\n}}\n"
    )


def write(kernel, factor=None, **more):
    return {"call": "write", "arguments": {"source": source(kernel, factor)}, **more}


def solves(kernel, after=None):
    return [
        write(kernel),
        {"call": "score"},
        {"call": "submit", **({"after": after} if after else {})},
        {"say": "done"},
    ]


class Lab:
    def __init__(self, folder, env=None):
        self.root = Path(folder)
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **(env or {})}
        self.workspace = Workspace(self.root, self.root)
        copy_workspace(None, self.root)
        for kernel, factor in KERNELS.items():
            folder = f"benchmarks/loop_level_reasoning/{kernel}"
            self.write(
                f"{folder}/manifest.yaml",
                f"level: 1\nsummary: y = {factor} x\nsizes: {{S: {{N: 2000}}, M: {{N: 4000}}}}\nargs:\n"
                "  x: {dtype: float64, shape: [N]}\n  y: {dtype: float64, shape: [N], intent: out}\n",
            )
            self.write(f"{folder}/reference.py", f"def {kernel}(x, y):\n    y[:] = {factor} * x\n")
            self.write(f"{folder}/reference.c", source(kernel))
        self.write("tags/tiny.txt", "\n".join(KERNELS))
        self.write("envs/studies.yaml", "tiny: {title: Tiny}")
        self.write("layers/common.env", "THREADS=1\nBUDGET_TIME=40s\nCHECK_KERNELS=false\n")
        self.script(solves)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def experiment(self, **keys):
        self.write("experiments/setups.yaml", json.dumps({"x": {"study": "tiny", **keys}}, indent=1))

    def script(self, replies_for, first=()):
        conversations = [*first, *({"when": f"Kernel: {k}\n", "replies": replies_for(k)} for k in KERNELS)]
        self.write("envs/scripted-replies.yaml", json.dumps({"conversations": conversations}))

    def start(self, *knobs, **options):
        """submit.sh, in a process group of its own as under a terminal."""
        return subprocess.Popen(
            [self.root / "submit.sh", "EXPERIMENT=x", *knobs],
            cwd=self.root,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **{"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)} | options,  # `pytest &` ignores it
        )

    def submit(self, *knobs, code=0):
        process = self.start(*knobs)
        try:
            output = process.communicate(timeout=840)[0]
        finally:
            process.terminate()
        assert process.returncode == code, output + self.logs()
        assert "Traceback" not in output, output
        return output

    def command(self, *arguments, code=0):
        return hpcbench(*arguments, cwd=self.root, env=self.env, code=code, timeout=840)

    def json(self, *arguments, code=0):
        return hpcbench_json(*arguments, cwd=self.root, env=self.env, code=code)

    def logs(self):
        return self.command("logs", "x").stdout if self.run else ""

    @property
    def run(self):
        return self.workspace.newest_run("x")

    def jobs(self):
        return {job.spec.job: job for job in read_jobs(self.run)} if self.run else {}

    def history(self, job):
        return read_history(self.run.job(job).shards())

    def await_halfway(self, job):
        """Until one of the job's episodes has ended, and another is open."""

        def halfway():
            history = self.history(job) if self.run else None
            return history and history.ends and len(history.episodes) > len(history.ends)

        wait_for(halfway, 90)

    def processes(self, job, role=None):
        """The job's supervisors and their descendants, or only one role's own processes."""
        supervisors = [psutil.Process(node.pid) for node in latest_state(self.run.job(job)).nodes()]
        if role:
            roles = [child for each in supervisors for child in descendants(each.pid, recursive=False)]
            return [each for each in roles if f'"role":"{role}"' in " ".join(each.info["cmdline"])]
        return supervisors + [child for each in supervisors for child in descendants(each.pid)]

    def answers(self):
        import hpcbench

        return hpcbench.load(str(self.run.root))

    def assert_complete(self, slots, closing=True):
        """Each planned slot is solved, by its own episode, and no settlement claims a slot that another has."""
        answers = self.answers()
        assert list(answers.outcome) == ["solved"] * slots, answers.to_string() + self.logs()
        assert len(answers.groupby(["setup", "kernel", "slot"])) == answers.episode_id.nunique() == slots
        assert set(answers["pass"]) == {"closing" if closing else "live"}
        waves = [job for job in self.jobs().values() if not job.spec.pass_ and not job.void]
        claims = Counter(
            (job.spec.setup.setup, job.spec.setup.revision, fill.kernel, fill.slot)
            for job in waves
            for fill in job.settlement.fills
        )
        assert set(claims.values()) == {1}


def copy_package(target):
    """A stand-in for a checkout, which a test may then edit."""
    from hpcbench.core.paths import PACKAGE

    shutil.copytree(PACKAGE, target / "hpcbench")
    return target


READY = [
    {"when": "17 + 25", "replies": [{"say": "42"}]},
    {"when": "`add`", "replies": [{"call": "add", "arguments": {"a": 17, "b": 25}}]},
]


def install_engine(lab, engine):
    """Adds the model `m`, served by engine_stand_in.py. Returns a function that lists that program's starts."""
    program = lab.root / "bin" / "vllm"
    lab.write("bin/vllm", f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/runtime/engine_stand_in.py "$@"\n')
    program.chmod(0o755)
    lab.env |= {"PATH": f"{program.parent}:{lab.env['PATH']}", "STAND_IN": str(lab.root)}
    layer = (
        f"ENGINE={engine}\nMODEL_ID={lab.root}\nINFERENCE_PYTHON={program}\nINFERENCE_IMAGE=none\nTOOL_PARSER=hermes\n"
    )
    lab.write("layers/model-m.env", layer)
    return lambda: [json.loads(file.read_text()) for file in sorted(lab.root.glob("started-*.json"))]
