"""Small suites in the three formats. Their runners really compile, check and time, on a CPU."""

import hashlib
import json
from pathlib import Path

from hpcbench.core.paths import Workspace
from hpcbench.core.terms import SuiteFormat
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.adding import add_suite
from hpcbench.suites.common.interface import Adaptation

FILES = Path(__file__).with_name("files")
SLOW_C, SLOW_PY = (FILES / "scale.c").read_text(), (FILES / "scale.py").read_text()
FAST_C = "void scale(const double *x, double *y, long n) { for (long i = 0; i < n; i++) y[i] = 3 * x[i]; }\n"
FAST_PY = "def scale(x):\n    return 3 * x\n"
COMMANDS = "".join(
    f"{step}_command: [python3 scripts/task_runner.py {step}]\n" for step in ("compile", "correctness", "performance")
)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def row(task, source=SLOW_C, language="c", operator="scale", **changes):
    return {
        "schema_version": "geak_kernel_held_out_eval_v1",
        "task_id": task,
        "split": "held_out",
        "eval_only": True,
        "contract": {"kernel_contract": {"operator": operator, "architecture": "gfx950", "language": language}},
        "initial_source": {"path": f"artifacts/kernel/{task}/initial/kernel.c", "sha256": sha256(source)},
    } | changes


def held_out(root, rows, source=SLOW_C, runner=None):
    """A row that is text is written as it is."""
    files = {"tasks/kernel.jsonl": "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in rows)}
    for each in (each for each in rows if isinstance(each, dict)):
        folder = f"artifacts/kernel/{each['task_id']}/initial"
        files[f"{folder}/kernel.c"] = source
        files[f"{folder}/config.yaml"] = "timeout: 60\neval_mode: full\n"
        files[f"{folder}/scripts/task_runner.py"] = runner or (FILES / "held_out_runner.py").read_text()
    return write(root, files | {"checksums.sha256": "".join(f"{sha256(t)}  {name}\n" for name, t in files.items())})


def arena(root, task="scale", source=SLOW_PY, task_type="python2python", config=""):
    config += f"task_type: {task_type}\nsource_file_path: [source/scale.py]\nprompt: {{instructions: Triple x.}}\n"
    files = {
        f"tasks/cpu/{task}/config.yaml": config + COMMANDS,
        f"tasks/cpu/{task}/source/scale.py": source,
        f"tasks/cpu/{task}/scripts/task_runner.py": (FILES / "arena_runner.py").read_text(),
        "src/tools/perf/vllm_cuda_graph_block.py": (FILES / "timer.py").read_text(),
    }
    return write(root, files)


def geak(root, task="scale"):
    names = {"COMMANDMENT.md": "COMMANDMENT.md", "runner.py": "geak_runner.py", "bench.c": "bench.c"}
    files = {f"{task}/{name}": (FILES / file).read_text() for name, file in names.items()}
    return write(root, files | {f"{task}/kernel.c": SLOW_C})


def add(home, suite_format, path, name="s", **choices):
    """The suite's index, and its kernels."""
    workspace = Workspace.find(home)
    index = add_suite(workspace, SuiteFormat(suite_format), Adaptation(suite=name, path=path, **choices), replace=True)
    return index, Catalog(workspace).tag(name) if index.kernels else []
