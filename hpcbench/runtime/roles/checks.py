"""The checks of `doctor` that one process can make where it runs, in a job or on the login node."""

import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish_once
from hpcbench.core.grade import Grading
from hpcbench.core.locking import locked
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.terms import Language
from hpcbench.runtime.state import Facts
from hpcbench.sandbox.jail import Jail

Check = Callable[[], dict[str, str] | Facts]  # Facts, if it can find several problems

MIN_SCRATCH_GB = 2


def run_checks(checks: Iterable[tuple[str, Check]]) -> Facts:
    """Run every check. One that raises becomes a problem under its name, and the others still run."""
    facts: dict[str, str] = {}
    problems: list[str] = []
    for name, check in checks:
        try:
            found = check()
        except (UserError, OSError) as error:
            problems.append(f"{name}: {error}")
            continue
        if isinstance(found, Facts):
            facts |= found.facts
            problems += found.problems
        else:
            facts |= found
    return Facts(facts=facts, problems=tuple(problems))


def judging(grading: Grading) -> dict[str, str]:
    """Check that C and the sandbox work. Another language's missing compiler is only reported."""
    from hpcbench.judge.checks.machine import check_machine

    facts = check_machine([Language.C], grading)
    for language in Language.known():
        try:
            facts |= check_machine([language], grading)
        except UserError as error:
            facts[language] = f"not available: {error}"
    return facts


def agent_sandbox(conditions: Conditions, operations: Operations) -> dict[str, str]:
    """Start an agent's sandbox, and say what it enforces."""
    with tempfile.TemporaryDirectory() as scratch:
        jail = Jail(
            Path(scratch),
            conditions.agent_isolation,
            network=conditions.agent_network,
            memory_gb=conditions.agent_memory_limit_gb,
            unenforced=operations.agent_unenforced,
        )
    return {"agent_isolation": jail.isolation, "agent_enforced": jail.enforced or "nothing"}


def judging_on_gpus(grading: Grading, granted: int) -> Facts:
    """Grade on every GPU that this process sees. Where none was `granted`, a Python without torch is no problem."""
    from hpcbench.judge.checks.gpu_checkup import check_every_gpu
    from hpcbench.judge.checks.machine import check_gpus
    from hpcbench.judge.config import JudgeConfig
    from hpcbench.judge.host.gpus import check_device_files

    if not granted and find_spec("torch") is None:
        return Facts(facts={"gpu": "not checked, since this Python has no torch"})
    facts = check_gpus(Language.TRITON, granted)
    check_device_files(grading.isolation)
    with tempfile.TemporaryDirectory(prefix="hpcbench-", ignore_cleanup_errors=True) as scratch:
        found = check_every_gpu(JudgeConfig(secret=secrets.token_bytes(32), scratch=Path(scratch)), grading)
    return Facts(facts=facts | found.facts, problems=tuple(found.problems))


def locks(folder: Path, name: str) -> dict[str, str]:
    """Check that the file system has working hard links, on which both claims and locks rest."""
    claim = folder / f".{name}.claim"
    try:
        with locked(folder / ".checkup.lock"):
            won_first = publish_once(claim, "")
            won_again = publish_once(claim, "")
            if won_again or not won_first:
                raise UserError(f"{folder} let one file be claimed twice. Set HPCBENCH_RUNS to another file system.")
    finally:
        claim.unlink(missing_ok=True)
    return {"locks": "ok"}


def scratch_space(folder: Path) -> dict[str, str]:
    free = shutil.disk_usage(folder).free / 1e9
    if free < MIN_SCRATCH_GB:
        raise UserError(f"{folder} has {free:.1f} GB free. Set SCRATCH to a larger node-local folder.")
    return {"scratch": f"{free:.0f} GB free"}


def loopback() -> dict[str, str]:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname(), timeout=5):
        return {"ports": "ok"}
