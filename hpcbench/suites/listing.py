"""`suite list` and `suite show`: counting what the added suites hold."""

from collections import Counter

from hpcbench.core.paths import Workspace
from hpcbench.core.record import Record
from hpcbench.kernels.manifest import Manifest
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.adding import SuiteIndex, read_index
from hpcbench.suites.checking import read_checks


class SuiteSummary(Record):
    suite: str
    format: str
    kernels: int
    skipped: int
    ok: int
    commit: str | None
    path: str


def list_suites(workspace: Workspace) -> list[SuiteSummary]:
    summaries = []
    for suite in workspace.all_suites().values():
        index = read_index(suite)
        summary = SuiteSummary(
            suite=suite.name,
            format=index.format,
            kernels=len(index.kernels),
            skipped=len(index.skipped),
            ok=len(read_checks(suite).passed),
            commit=index.commit,
            path=index.path,
        )
        summaries.append(summary)
    return summaries


def describe_suite(workspace: Workspace, name: str) -> tuple[SuiteIndex, dict[str, Counter[str]]]:
    """Return a suite's index, and its kernels counted by language, operator, level and protocol."""
    index = read_index(workspace.find_suite(name))
    manifests = [kernel.manifest for kernel in Catalog(workspace).tag(name)]
    counts = {
        "language": Counter(str(language) for manifest in manifests for language in manifest.languages or ["any"]),
        "operator": Counter(manifest.operator or "none" for manifest in manifests),
        "level": Counter(str(manifest.level) for manifest in manifests),
        "protocol": Counter(map(_protocol, manifests)),
    }
    return index, counts


def _protocol(manifest: Manifest) -> str:
    if manifest.origin and manifest.origin.protocol:
        return str(manifest.origin.protocol)
    return "the judge's"
