"""What the judge needs to know of a kernel that has a runner."""

from pathlib import Path
from string import Template

from hpcbench.core.files import read_text
from hpcbench.core.wire import Description
from hpcbench.judge.backends.runner.spec import initial_source, read_spec, task_folder
from hpcbench.judge.protocol.backend import Backend
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel

BASELINE = "initial"
TEMPLATES = Path(__file__).with_name("templates")
RUNNER_CHARACTERS = 24_000  # of a prompt


def backend(seeds: Seeds) -> Backend:
    from hpcbench.judge.backends.runner.backend import RunnerBackend

    return RunnerBackend(seeds)


def describe(kernel: Kernel, plain: Description) -> Description:
    spec, statement = read_spec(kernel), plain.statement
    if spec.runner:
        text = read_text(task_folder(kernel) / spec.runner).strip()
        text = text if len(text) <= RUNNER_CHARACTERS else f"{text[:RUNNER_CHARACTERS]}\n# [the rest is left out]"
        statement = Template(read_text(TEMPLATES / "statement.md")).substitute(
            statement=statement, kernel=spec.kernel, runner=spec.runner, text=text
        )
    changes = {
        "statement": statement.strip(),
        "filename": Path(spec.kernel).name,
        "start": initial_source(kernel),
        "rules": read_text(TEMPLATES / "rules.md"),
    }
    return plain.model_copy(update=changes | dict.fromkeys(("build_flags", "allowed_flags", "allowed_libraries"), ()))
